"""The records that driftlab and its MLflow worker process send to each other."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

RunStatus = Literal["FINISHED", "FAILED", "KILLED"]


@dataclass(frozen=True)
class RunRef:
    """Identifies an MLflow run by driftlab's own id, which the run carries as a tag."""

    id: str
    name: str
    kind: str  # run, sweep, comparison, diagnosis or history
    experiment: str | None  # None leaves it to the environment, or else to the default
    parent: "RunRef | None" = None
    mlflow_run_id: str | None = None  # a run that exists already, as under `mlflow run`
    is_new: bool = True  # if False, every experiment is searched for the run
    tags: tuple[tuple[str, str], ...] = ()  # the user's own

    @property
    def started_ms(self) -> int | None:
        """The start time, read from the id. A job's bundle has no other record of its sweep's."""
        with suppress(IndexError, ValueError):
            started = datetime.strptime(self.id.split("_")[1], "%Y%m%dT%H%M%S%f%z")
            return round(started.timestamp() * 1000)
        return None


@dataclass(frozen=True)
class LoggedRun:
    run_id: str
    experiment_id: str


@dataclass(frozen=True)
class ApprovalEntry:
    file: str
    key: str
    time: str
    note: str


@dataclass(frozen=True)
class SpanEntry:
    name: str
    span_type: str
    start_ns: int
    end_ns: int
    inputs: Any
    outputs: Any
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TraceEntry:
    root: SpanEntry
    children: tuple[SpanEntry, ...]
    tags: dict[str, str]
    checks: dict[str, bool | float]  # logged as feedback
    expected: Any  # logged as an expectation, unless None


@dataclass(frozen=True)
class DatasetEntry:
    name: str
    digest: str
    uri: str
    rows: int


@dataclass(frozen=True)
class Entry:
    """Everything to log to one run."""

    status: RunStatus
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    # For each metric's name, its points as (time in ms, step, value).
    series: dict[str, list[tuple[int, int, float]]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by artifact path
    texts: dict[str, str] = field(default_factory=dict)  # by artifact path
    bundle: str | None = None
    traces: tuple[TraceEntry, ...] = ()
    dataset: DatasetEntry | None = None
    prompts: tuple[str, ...] = ()  # registered prompts to link, as prompts:/name/version
    ended_ms: int | None = None  # None means now
    note: str = ""  # Markdown
    links: tuple[str, ...] = ()  # driftlab ids of runs to link to from the note
    # The same content always has the same digest, so logging it again does nothing.
    digest: str | None = None
