"""The plan of a sweep, which is kept beside its bundles until every job is complete."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from driftlab.bundle import layout
from driftlab.bundle.storage import read_json, reporting_damage, write_json
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.phrases import some_of
from driftlab.tracking.client import Tracker
from driftlab.tracking.environment import local_store
from driftlab.tracking.messages import RunRef
from driftlab.workflows.run.execute import JobContext
from driftlab.workflows.stored.find import RunName, is_mlflow_id

_SWEEP_ID = re.compile(r"\.?(sweep_\d{8}T\d{9}Z_[0-9a-f]{6})(?:\.html|\.json)?")


@dataclass(frozen=True)
class SweepPlan:
    id: str
    name: str
    folder: Path
    names: Sequence[str]  # of its jobs
    # Of each job. Empty once the file is gone, when only the jobs that have bundles are known.
    configs: Sequence[Mapping[str, Any]] = ()
    inputs: Sequence[Mapping[str, str]] = ()

    @property
    def file(self) -> Path:
        return self.folder / f".{self.id}.json"

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.file, {k: v for k, v in vars(self).items() if k != "folder"})

    @classmethod
    def load(cls, folder: Path, id_: str) -> Self:
        if (file := folder / f".{id_}.json").exists():
            with reporting_damage(file.name):
                return cls(folder=folder, **read_json(file))
        if not (found := bundles_of(id_, [folder])):
            raise DriftlabError(
                f"{folder} holds nothing of {id_}. Give the sweep's output folder, or FOLDER/{id_}."
            )
        if not (parent := _parent(next(iter(found.values())))).get("jobs"):
            raise DriftlabError(
                f"An earlier release began {id_}, and kept no list of its jobs. Resume each open "
                "bundle by its own folder, and run anew any job that never started."
            )
        return cls(id_, parent["name"], folder, parent["jobs"])

    def bundles(self) -> dict[int, Path]:
        return bundles_of(self.id, {self.folder, *map(self.output_dir, range(len(self.configs)))})

    def output_dir(self, number: int) -> Path:
        """Return a job's output folder, which follows the plan if that has been moved."""
        planned = self.configs[number]["output_dir"]
        return self.folder if planned == self.configs[0]["output_dir"] else Path(planned)

    def place(self, number: int, parent: RunRef) -> JobContext:
        return JobContext(parent, self.names[number], tuple(self.names), number)


def bundles_of(sweep_id: str, folders: Iterable[Path]) -> dict[int, Path]:
    """Return a sweep's bundles by job number. If a job ran twice, the sealed one counts."""
    found = sorted(path for folder in folders for path in folder.glob("run_*"))
    members = [(path, parent) for path in found if (parent := _parent(path)).get("id") == sweep_id]
    numbered = [(parent.get("job"), place, path) for place, (path, parent) in enumerate(members)]
    numbered.sort(key=lambda member: not layout.is_open(member[2]))
    return {place if job is None else job: path for job, place, path in numbered}


def find_sweep(run: RunName, tracker: Tracker) -> SweepPlan | None:
    """Find a sweep by its id, MLflow parent or output folder. None if `run` names no sweep."""
    path = Path(run).expanduser()
    if named := _SWEEP_ID.fullmatch(path.name):
        folder = Path("runs") if path.parent == Path() and not path.exists() else path.parent
        return SweepPlan.load(folder.absolute(), named[1])
    if is_mlflow_id(run):
        absent = (store := local_store(tracker.uri)) and not store.exists()
        found = None if absent else tracker.ask("bundles:sweep_id_and_folder", str(run))
        return SweepPlan.load(Path(found[1] or "runs").absolute(), found[0]) if found else None
    if not str(run).strip() or not path.is_dir() or layout.is_bundle(path):
        return None
    ids = sorted(
        found[1] for f in path.glob(".sweep_*.json") if (found := _SWEEP_ID.fullmatch(f.name))
    )
    if len(ids) > 1:
        names = some_of([str(path / id_) for id_ in ids])
        raise DriftlabError(f"{run} holds {len(ids)} unfinished sweeps. Name one: {names}.")
    parents = [_parent(bundle) for bundle in path.glob("run_*")]
    if not ids and len(parents) > 1 and all(parent.get("kind") == "sweep" for parent in parents):
        ids = list({parent["id"] for parent in parents})
    return SweepPlan.load(path.absolute(), ids[0]) if len(ids) == 1 else None


def _parent(bundle: Path) -> dict[str, Any]:
    with suppress(BundleError):
        return dict(read_json(bundle / layout.RUN).get("parent") or {})
    return {}
