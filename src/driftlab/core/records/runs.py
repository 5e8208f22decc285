"""A run: what is known of it, and each case with its results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from driftlab.core.records.cases import Case, Tool, WireRequest
from driftlab.core.records.prices import Price
from driftlab.core.records.readings import Judgement, Ruling, Variant
from driftlab.core.records.trials import Output, Trial


@dataclass(frozen=True)
class CaseResult:
    """A case with its trials, by repeat; once they are read, its variants and judgements."""

    case: Case
    request: WireRequest | None
    trials: tuple[Trial, ...]
    variants: Mapping[Output, Variant] = field(default_factory=dict)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)  # by the levels that apply
    rulings: tuple[Ruling, ...] = ()

    @cached_property
    def replies(self) -> tuple[Trial, ...]:
        """The trials that did not fail."""
        return tuple(trial for trial in self.trials if trial.reply is not None)

    @cached_property
    def ranked(self) -> tuple[tuple[Variant, int], ...]:
        """Each variant with its count, the most common first. Ties go by output, not by time."""
        counts = Counter(output for trial in self.trials if (output := trial.output) is not None)
        in_order = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple((self.variants[output], count) for output, count in in_order)

    @property
    def empty(self) -> int:
        return len(self.replies) - sum(count for _, count in self.ranked)

    def variant_of(self, trial: Trial) -> Variant | None:
        return None if (output := trial.output) is None else self.variants[output]


@dataclass(frozen=True, slots=True)
class SubjectInfo:
    """What was measured, and so which evidence there can be."""

    kind: str
    called: bool  # driftlab ran its trials: they are planned and timed, and its settings apply
    on_the_wire: bool  # each request and raw response is on record


MODEL_CALL = SubjectInfo("model", called=True, on_the_wire=True)
LOG = SubjectInfo("log", called=False, on_the_wire=False)


@dataclass(frozen=True, slots=True)
class DecisionSettings:
    """Where a reply's decision is, and what is no part of its answer. These are `task.` keys."""

    decision_field: str | None = None
    decision_pattern: str | None = None
    choices: tuple[str, ...] | None = None
    ignore_fields: tuple[str, ...] | None = None
    answer: Literal["auto", "number", "figures", "text", "writes"] = "auto"

    @property
    def declared(self) -> bool:
        return bool(self.decision_field or self.decision_pattern or self.choices)


@dataclass(frozen=True, slots=True)
class ReaderSettings:
    """All that it takes to read a run's replies again, without its task or its input files."""

    # A query cannot be run again, nor a plug-in imported, so their answers stay as recorded.
    kind: Literal["prompt", "rag", "summary", "sql", "plugin"] = "prompt"
    json_schema: str | None = None
    decisions: DecisionSettings = DecisionSettings()
    tools: tuple[Tool, ...] = ()  # with none, every call counts as one that writes
    locale: str | None = None

    @property
    def answer_mode(self) -> str:
        return self.decisions.answer


DEFAULT_READING = ReaderSettings()


@dataclass(frozen=True, slots=True)
class JudgeInfo:
    """The model that settles what the rules leave open."""

    name: str  # the models and their revisions or settings, as each of its rulings names them
    reply_format: str | None = None  # of a chat model, whose calls are recorded
    price: Price | None = None


@dataclass(frozen=True, slots=True)
class Parent:
    """The sweep or diagnosis that a run is part of."""

    id: str
    name: str
    kind: str
    jobs: tuple[str, ...] = ()  # the names of all that a sweep planned
    job: int | None = None  # this run's place among them


@dataclass(frozen=True, slots=True)
class Stopping:
    """How a run may end before its `repeats`."""

    rule: str
    look_every: int  # rounds
    rounds: int | None = None  # that were made, once it has ended


@dataclass(frozen=True)
class RunInfo:
    """What is known about a run before its first call."""

    id: str
    created: str
    # model, provider, task_type, temperature, seed, top_p, max_tokens, concurrency, repeats.
    # A sampling label is None unless it was sent.
    labels: Mapping[str, Any]
    config: Mapping[str, Any]
    planned: int
    reply_format: str
    tolerance_pct: float
    subject: SubjectInfo = MODEL_CALL
    reader: ReaderSettings = ReaderSettings()
    # The versions of the rules that read its `replies`, and that judged its `answers`.
    rules: Mapping[str, int] = field(default_factory=dict)
    not_sent: Mapping[str, Any] = field(default_factory=dict)  # set, but unsupported here
    inputs: Mapping[str, str] = field(default_factory=dict)  # dataset_hash, corpus_hash, ...
    backend: Mapping[str, Any] = field(default_factory=dict)  # server_version, model_digest, ...
    versions: Mapping[str, str] = field(default_factory=dict)
    resumes: tuple[Mapping[str, Any], ...] = ()  # one note for each break
    notes: tuple[str, ...] = ()  # warnings about its inputs
    parent: Parent | None = None
    parallel_jobs: int = 1  # jobs of its sweep that could load the endpoint at the same time
    max_steps: int | None = None  # of an agent, which runs the reader's tools
    recorded: str | None = None  # the time of a log's earliest row, in UTC
    stopping: Stopping | None = None
    price: Price | None = None
    # Each level and check by name, with the function behind it. No level is declared before
    # format 3.
    levels: Mapping[str, str] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    judge: JudgeInfo | None = None

    @property
    def rounds(self) -> int:
        """The repeats of each case that a run which calls is due to have."""
        return int((self.stopping and self.stopping.rounds) or self.labels["repeats"])

    @property
    def resumable(self) -> bool:
        """A function that was given as an object cannot be found again."""
        return self.settings.get("provider", {}).get("function", "") is not None

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that brought the replies about. A log's are unknown."""
        return self.config if self.subject.called else {}


@dataclass(frozen=True)
class Run:
    """A bundle in memory, without the raw responses. All analysis starts from this."""

    info: RunInfo
    cases: tuple[CaseResult, ...]
    warmups: tuple[Trial, ...] = ()  # never scored, but paid for
    judge_calls: tuple[Trial, ...] = ()

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(trial for result in self.cases for trial in result.trials)
