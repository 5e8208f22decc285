"""Finds the project's configs, which `driftlab init` writes into the launch folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

# A folder named `conf` could belong to another Hydra program.
PROJECT_CONF = Path("driftlab-conf")
_DEFAULT_EXPERIMENT = PROJECT_CONF / "experiment" / "default.yaml"


def with_project_defaults(
    overrides: Sequence[str], config_dir: str | Path | None, note: Callable[[str], None]
) -> tuple[Sequence[str], str | Path | None]:
    """Return the overrides and config folder, using the project's where the command gives none."""
    if config_dir or isinstance(overrides, str) or not PROJECT_CONF.is_dir():
        return overrides, config_dir
    keys = {override.partition("=")[0].lstrip("+~") for override in overrides}
    # The command printed in a report names its task and relies on the shipped defaults, so the
    # project's default experiment must not apply to it.
    if keys & {"experiment", "task"} or not _DEFAULT_EXPERIMENT.is_file():
        return overrides, PROJECT_CONF
    note(f"Using {_DEFAULT_EXPERIMENT}.")
    without_cases = ["task.cases=null"] if "task.prompt" in keys else []
    return ["experiment=default", *without_cases, *overrides], PROJECT_CONF


def project_configs() -> Path | None:
    """Return the project's config folder, or None if the launch folder has none."""
    return PROJECT_CONF if PROJECT_CONF.is_dir() else None
