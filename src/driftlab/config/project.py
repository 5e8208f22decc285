"""The configs of the launch folder, as `driftlab init` writes them."""

from collections.abc import Callable, Sequence
from pathlib import Path

# Not `conf`, which may belong to another Hydra program.
PROJECT_CONF = Path("driftlab-conf")
_DEFAULT_EXPERIMENT = PROJECT_CONF / "experiment" / "default.yaml"


def with_project_defaults(
    overrides: Sequence[str], config_dir: str | Path | None, note: Callable[[str], None]
) -> tuple[Sequence[str], str | Path | None]:
    """A command's overrides and config folder, with the project's own where it names none."""
    if config_dir or isinstance(overrides, str) or not PROJECT_CONF.is_dir():
        return overrides, config_dir
    keys = {override.partition("=")[0].lstrip("+~") for override in overrides}
    # A report's command names its task and omits the shipped defaults, so it must keep them.
    if keys & {"experiment", "task"} or not _DEFAULT_EXPERIMENT.is_file():
        return overrides, PROJECT_CONF
    note(f"Using {_DEFAULT_EXPERIMENT}.")
    in_place_of_cases = ["task.cases=null"] if "task.prompt" in keys else []
    return ["experiment=default", *in_place_of_cases, *overrides], PROJECT_CONF


def project_configs() -> Path | None:
    """The launch folder's configs, where a command without `--config-dir` finds named endpoints."""
    return PROJECT_CONF if PROJECT_CONF.is_dir() else None
