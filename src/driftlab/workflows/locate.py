"""From a RUN, as users give it, to bundle folders."""

import glob
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from driftlab.errors import DriftlabError
from driftlab.evidence import layout

_MLFLOW_ID = re.compile(r"[0-9a-f]{32}")
_DEEPEST = 4  # folders below the one named, as in mlruns/<experiment>/<run>/artifacts/bundle

RunName = str | Path


@contextmanager
def located(runs: Sequence[RunName]) -> Iterator[list[Path]]:
    """The bundles of these folders, globs and MLflow run ids. Downloads last until the exit."""
    if isinstance(runs, str | Path):
        runs = [runs]
    if not runs:
        raise DriftlabError("No run was given. Give a bundle folder or an MLflow run id.")
    if not any(map(is_mlflow_id, runs)):
        yield [folder for run in runs for folder in local_bundles(run)]
        return
    from driftlab import credentials
    from driftlab.tracking.client import Tracker

    credentials.load_environment()
    with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
        with Tracker() as tracker:
            found = [
                tracker.fetch(str(run), Path(scratch, str(run)))
                if is_mlflow_id(run)
                else local_bundles(run)
                for run in runs
            ]
        yield [folder for folders in found for folder in folders]


def is_mlflow_id(run: RunName) -> bool:
    return bool(_MLFLOW_ID.fullmatch(str(run))) and not Path(run).exists()


def local_bundles(run: RunName) -> list[Path]:
    if not str(run).strip():  # an unset shell variable, which would mean the launch folder
        raise DriftlabError("A run's name is blank. Give a bundle folder or an MLflow run id.")
    path = Path(run).expanduser()
    matches = [path] if path.exists() else [Path(found) for found in sorted(glob.glob(str(path)))]  # noqa: PTH207
    if not matches:
        raise DriftlabError(f"{run} does not exist. Give a bundle folder or an MLflow run id.")
    if not (bundles := [folder for match in matches for folder in _bundles_in(match, _DEEPEST)]):
        raise DriftlabError(
            f"{run} holds no bundle (no {layout.MANIFEST} or {layout.TRACE}). Give a run_* folder."
        )
    return bundles


def only(bundles: list[Path], run: RunName) -> Path:
    if len(bundles) > 1:
        raise DriftlabError(
            f"{run} holds {len(bundles)} runs, and one is needed here. Name that one."
        )
    return bundles[0]


def _bundles_in(folder: Path, depth: int) -> Iterator[Path]:
    if not folder.is_dir():
        return
    if layout.is_bundle(folder):
        yield folder.absolute()
    elif depth:
        for child in sorted(folder.iterdir()):
            if not (child.is_symlink() or child.name.startswith(".")):
                yield from _bundles_in(child, depth - 1)
