"""Finds the bundle folders that a user means by a folder, glob, zip or MLflow name."""

import glob
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from driftlab.bundle import layout, packs
from driftlab.bundle.approvals import approval_files
from driftlab.bundle.reader import read_info
from driftlab.bundle.storage import read_json
from driftlab.core.errors import DriftlabError

if TYPE_CHECKING:
    from driftlab.tracking.client import Tracker

_MLFLOW_ID = re.compile(r"[0-9a-f]{32}")
_IN_EXPERIMENT = re.compile(r"(mlflow|approved):(.*)", re.DOTALL)
# What `runs/*` matches beside the bundles.
_OUR_OTHER_FILES = re.compile(
    r"(approval|comparison|diagnosis|history|study|sweep|switch)_.*\.(json|html|csv)"
)
_DEEPEST = 4  # folders below the one named, as in mlruns/<experiment>/<run>/artifacts/bundle
_WHAT_TO_GIVE = "Give a bundle folder, a zip, an MLflow run id or mlflow:EXPERIMENT."

RunName = str | Path
T = TypeVar("T")


@dataclass(frozen=True)
class FoundBundle:
    folder: Path  # which may be temporary
    shown: str  # where the user knows it to be
    home: Path | None  # the folder for its approvals. None: only MLflow keeps it
    pack: Path | None = None  # the unzipped pack that it is the run of
    baseline: "FoundBundle | None" = None  # in that pack


@dataclass
class FoundBundles:
    bundles: list[FoundBundle] = field(default_factory=list)
    # An experiment's jobs that left no bundle: each one's start and params, by its id.
    unfinished: dict[str, tuple[float, Mapping[str, str]]] = field(default_factory=dict)


@contextmanager
def find_bundles(
    runs: Sequence[RunName],
    tracker: "Tracker | None" = None,
    *,
    approver: str | None = None,
    in_place: bool = False,
) -> Iterator[FoundBundles]:
    """Find the bundles of these runs. What is downloaded or unzipped lasts until the exit.

    `approved:` means by the key `approver`, if there is one. `in_place` prefers a run's original
    folder to MLflow's copy.
    """
    runs = [runs] if isinstance(runs, str | Path) else runs
    if not runs:
        raise DriftlabError(f"No run was given. {_WHAT_TO_GIVE}")
    runs = [run for run in runs if not _OUR_OTHER_FILES.fullmatch(Path(run).name)] or runs
    with ExitStack() as files:
        finder = _Finder(files, approver, in_place)
        with ExitStack() as asking:
            for run in runs:
                if is_mlflow_id(run) or _in_experiment(run):
                    tracker = tracker or asking.enter_context(new_tracker())
                    finder.fetch(run, tracker)
                else:
                    finder.find(run)
        try:
            yield finder.found
        except DriftlabError as error:
            message = str(error)
            for bundle in finder.found.bundles:
                for each in filter(None, (bundle, bundle.baseline)):
                    message = message.replace(str(each.folder), each.shown)
            error.args = (message,)
            raise


@contextmanager
def find_folders(runs: Sequence[RunName], *, approver: str | None = None) -> Iterator[list[Path]]:
    with find_bundles(runs, approver=approver) as found:
        yield [bundle.folder for bundle in found.bundles]


@contextmanager
def find_resumable(run: RunName) -> Iterator[FoundBundle]:
    """Find one run. Copy it to `runs/` if it is in MLflow, or unfinished in a zip."""
    with find_bundles([run], in_place=True) as found:
        bundle = only_one(found.bundles, run)
        folder = bundle.folder
        if bundle.shown != str(folder) and (
            not bundle.home
            or layout.is_open(folder)
            or read_json(folder / layout.MANIFEST)["trials"]["failed"]
        ):
            if not (target := Path("runs", folder.name).absolute()).exists():
                shutil.copytree(folder, target)
            elif read_info(target).id != read_info(folder).id:
                raise DriftlabError(f"{target} is another run. Move it away, and try again.")
            bundle = FoundBundle(target, str(target), target.parent)
        yield bundle


def is_mlflow_id(run: RunName) -> bool:
    return bool(_MLFLOW_ID.fullmatch(str(run))) and not Path(run).exists()


def only_one(bundles: list[T], run: RunName) -> T:
    if len(bundles) > 1:
        raise DriftlabError(
            f"{run} holds {len(bundles)} runs, and one is needed here. Name that one."
        )
    return bundles[0]


def require_outside_bundles(output: Path) -> None:
    for folder in (path := output.resolve(), *path.parents):
        if (folder / layout.RUN).exists() and (folder / layout.TRACE).exists():
            raise DriftlabError(
                f"{path} is inside a bundle, which never changes. Choose another --output."
            )


def new_tracker() -> "Tracker":
    from driftlab.core import credentials
    from driftlab.tracking.client import Tracker

    credentials.load_environment()
    return Tracker()


class _Finder:
    def __init__(self, files: ExitStack, approver: str | None, in_place: bool) -> None:
        self.found = FoundBundles()
        self._files, self._approver, self._in_place = files, approver, in_place

    def find(self, run: RunName) -> None:
        self.found.bundles += _some(run, [b for path in _matches(run) for b in self._local(path)])

    def fetch(self, run: RunName, tracker: "Tracker") -> None:
        named, into = _in_experiment(run), self._scratch()
        tracker.require_store(f"there is no run {run}")
        if not named:
            folders = tracker.fetch(str(run), into, in_place=self._in_place)
        elif named[1] == "approved":
            run_id = tracker.ask("bundles:latest_approved", named[2], self._approver)
            folders = tracker.fetch(run_id, into, in_place=self._in_place)
        else:
            folders, unfinished = tracker.ask(
                "bundles:fetch_experiment", named[2], into, self._in_place
            )
            self.found.unfinished |= unfinished
        self.found.bundles += [
            FoundBundle(folder, f"{run}/{folder.name}", None)
            if folder.is_relative_to(into)
            else FoundBundle(folder, str(folder), folder.parent)
            for folder in folders
        ]

    def _local(self, path: Path) -> list[FoundBundle]:
        if not path.is_file() or not (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
            bundles = [FoundBundle(f, str(f), f.parent) for f in _bundles_in(path)]
            return bundles if layout.is_bundle(path) else _as_packed(bundles)
        path, root = path.absolute(), self._scratch() / "zip"
        packs.unpack(path, root)
        folders = list(_bundles_in(root))
        for folder in folders:  # those given after it was zipped
            for file in approval_files(folder, path.parent):
                if not (folder.parent / file.name).exists():
                    shutil.copyfile(file, folder.parent / file.name)
        return _as_packed(
            [FoundBundle(f, str(path / f.relative_to(root)), path.parent) for f in folders]
        )

    def _scratch(self) -> Path:
        return Path(self._files.enter_context(tempfile.TemporaryDirectory(prefix="driftlab-")))


def _in_experiment(run: RunName) -> re.Match[str] | None:
    return None if Path(run).exists() else _IN_EXPERIMENT.fullmatch(str(run))


def _as_packed(bundles: list[FoundBundle]) -> list[FoundBundle]:
    """Attach each pack's baseline to its run, so that a pack counts as one run."""
    runs = [bundle for bundle in bundles if packs.is_pack(bundle.folder.parent)]
    found = {bundle.folder: bundle for bundle in bundles}
    for run in runs:
        root = run.folder.parent
        within = [folder for folder in found if folder.parent == root / packs.BASELINE]
        found[run.folder] = replace(
            run, pack=root, baseline=found.pop(within[0]) if within else None
        )
    return list(found.values())


def _matches(run: RunName) -> list[Path]:
    if not str(run).strip():  # an unset shell variable, which would mean the launch folder
        raise DriftlabError(f"A run's name is blank. {_WHAT_TO_GIVE}")
    path = Path(run).expanduser()
    matches = [path] if path.exists() else [Path(found) for found in sorted(glob.glob(str(path)))]  # noqa: PTH207
    if not matches:
        raise DriftlabError(f"{run} does not exist. {_WHAT_TO_GIVE}")
    return matches


def _some(run: RunName, bundles: list[T]) -> list[T]:
    if not bundles:
        raise DriftlabError(
            f"{run} holds no bundle (no {layout.MANIFEST} or {layout.TRACE}). Give a run_* folder."
        )
    return bundles


def _bundles_in(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if not folder.is_dir():
        return
    if layout.is_bundle(folder):
        yield folder.absolute()
    elif depth:
        for child in sorted(folder.iterdir()):
            if not (child.is_symlink() or child.name.startswith(".")):
                yield from _bundles_in(child, depth - 1)
