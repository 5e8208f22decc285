"""Locates the shipped `conf/` and `data/` folders and the cache, and releases freed memory."""

import gc
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftlab.core.errors import source_checkout

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries both folders inside the package; a checkout keeps them at its top level.
_ROOT = source_checkout() or _PACKAGE

CONF = _ROOT / "conf"
DATA = _ROOT / "data"
STARTER = _PACKAGE / "starter"
SHARED_WITH_STARTER = (_ROOT / "MLproject", _ROOT / ".env.example")


def shipped_choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def shipped_config(name: str) -> Any:
    """Load one file under conf/ directly, because Hydra is slow."""
    import yaml

    return yaml.safe_load((CONF / f"{name}.yaml").read_text("utf-8"))


def shipped_defaults(choices: Mapping[str, str]) -> dict[str, Any]:
    """Return the default settings, with `choices` selecting the option of each config group."""
    values: dict[str, Any] = shipped_config("config")
    groups = {k: v for item in values.pop("defaults")[1:] for k, v in item.items() if v}
    for group, default in groups.items():
        choice = choices.get(group, default)
        values[group] = shipped_config(
            f"{group}/{choice if choice in shipped_choices(group) else default}"
        )
    return values


def mlflow_run_hint() -> str | None:
    """Under `mlflow run`, explain that relative paths start from the project's folder.

    MLflow changes to that folder and does not pass on the user's working directory.
    """
    if not (os.environ.get("MLFLOW_RUN_ID") and Path("MLproject").is_file()):
        return None
    return (
        f"Under `mlflow run`, relative paths and output_dir start from {Path.cwd()}. To use "
        "another folder, give absolute paths, or make it a project with `driftlab init`."
    )


def cache_dir() -> Path:
    """Return the folder for rebuildable data, such as search indexes. Replies are never cached."""
    if chosen := os.environ.get("DRIFTLAB_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "driftlab"


def release_memory() -> None:
    """Return freed memory to the operating system, which glibc does only when asked."""
    gc.collect()
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
