"""A run in memory: its metadata, and each case with its results."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from driftlab.core.records.cases import Case, Tool, WireRequest
from driftlab.core.records.labels import HumanLabel
from driftlab.core.records.prices import Price
from driftlab.core.records.scores import FieldJudgement, FormJudgement, Judgement, Ruling, Variant
from driftlab.core.records.trials import Output, Trial
from driftlab.core.source_code import GitState


@dataclass(frozen=True)
class CaseResult:
    """A case with its trials in repeat order and, after scoring, its variants and judgements."""

    case: Case
    request: WireRequest | None
    trials: tuple[Trial, ...]
    variants: Mapping[Output, Variant] = field(default_factory=dict)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)  # by level, if it applies
    rulings: tuple[Ruling, ...] = ()
    fields: Mapping[str, FieldJudgement] = field(default_factory=dict)  # by path
    against_original: FormJudgement | None = None  # if the case is a perturbed form

    @cached_property
    def replies(self) -> tuple[Trial, ...]:
        """The trials that did not fail."""
        return tuple(trial for trial in self.trials if trial.reply is not None)

    @cached_property
    def ranked(self) -> tuple[tuple[Variant, int], ...]:
        """Each variant with its count, most common first. Ties sort by output, not by time."""
        counts = Counter(output for trial in self.trials if (output := trial.output) is not None)
        in_order = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple((self.variants[output], count) for output, count in in_order)

    @property
    def empty(self) -> int:
        """The number of replies that were blank, refused or otherwise empty."""
        return len(self.replies) - sum(count for _, count in self.ranked)

    def variant_of(self, trial: Trial) -> Variant | None:
        return None if (output := trial.output) is None else self.variants[output]


@dataclass(frozen=True, slots=True)
class SubjectInfo:
    """What a run measured, which determines the evidence that its bundle can hold."""

    kind: str
    called: bool  # driftlab planned, ran and timed the trials, so the run's settings apply
    on_the_wire: bool  # every request and raw response is recorded


MODEL_CALL = SubjectInfo("model", called=True, on_the_wire=True)
LOG = SubjectInfo("log", called=False, on_the_wire=False)


@dataclass(frozen=True, slots=True)
class DecisionSettings:
    """The `task.` settings that locate a reply's decision and score, and say what else counts."""

    decision_field: str | None = None
    decision_pattern: str | None = None
    choices: tuple[str, ...] | None = None
    ignore_fields: tuple[str, ...] | None = None
    answer: Literal["auto", "number", "figures", "text", "writes"] = "auto"
    unordered: tuple[str, ...] | None = None
    score_field: str | None = None
    score_pattern: str | None = None
    thresholds: tuple[float, ...] | None = None

    @property
    def has_label(self) -> bool:
        """Whether the user has said where a reply states its decision."""
        return bool(self.decision_field or self.decision_pattern or self.choices)

    @property
    def has_score(self) -> bool:
        return bool(self.score_field or self.score_pattern)

    @property
    def declared(self) -> bool:
        """Whether replies have a decision: a label, the band of a score, or both."""
        return self.has_label or bool(self.thresholds)


@dataclass(frozen=True, slots=True)
class ReaderSettings:
    """Everything needed to parse a run's replies again without its task or input files."""

    # "sql" and "plugin" answers stay as recorded, because their queries cannot be rerun and their
    # plug-ins cannot be imported.
    kind: Literal["prompt", "rag", "summary", "sql", "plugin"] = "prompt"
    json_schema: str | None = None
    decisions: DecisionSettings = DecisionSettings()
    tools: tuple[Tool, ...] = ()  # if empty, every tool call is treated as a write
    locale: str | None = None

    @property
    def answer_mode(self) -> str:
        return self.decisions.answer


DEFAULT_READING = ReaderSettings()


@dataclass(frozen=True, slots=True)
class JudgeInfo:
    """The judge model, which decides the comparisons that the rules leave undecided."""

    name: str  # the models with their revisions or settings, as in `Ruling.judge`
    reply_format: str | None = None  # set for a chat model, whose calls are recorded
    price: Price | None = None


@dataclass(frozen=True, slots=True)
class Parent:
    """The sweep or diagnosis that a run is part of."""

    id: str
    name: str
    kind: str
    jobs: tuple[str, ...] = ()  # the names of all the jobs that the sweep planned
    job: int | None = None  # this run's index in `jobs`


@dataclass(frozen=True, slots=True)
class Stopping:
    """The early-stopping rule, which may end a run before all its `repeats`."""

    rule: str
    look_every: int  # the number of rounds between checks
    rounds: int | None = None  # the number of rounds completed, set when the run ends


@dataclass(frozen=True, slots=True)
class Rescoring:
    """Names the bundle whose trials a run has scored again."""

    run_id: str
    manifest_hash: str
    first_run_id: str  # of the run that made the trials, which may itself have been rescored


@dataclass(frozen=True)
class RunInfo:
    """A run's metadata, as known before its first call."""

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
    # The versions of the rules that parsed the responses ("replies") and scored them ("answers").
    rules: Mapping[str, int] = field(default_factory=dict)
    not_sent: Mapping[str, Any] = field(default_factory=dict)  # set, but unsupported
    inputs: Mapping[str, str] = field(default_factory=dict)  # dataset_hash, corpus_hash, ...
    backend: Mapping[str, Any] = field(default_factory=dict)  # server_version, model_digest, ...
    versions: Mapping[str, str] = field(default_factory=dict)
    resumes: tuple[Mapping[str, Any], ...] = ()  # one entry for each time the run was resumed
    notes: tuple[str, ...] = ()  # warnings about its inputs
    parent: Parent | None = None
    parallel_jobs: int = 1  # how many jobs of the sweep could call the endpoint at once
    max_steps: int | None = None  # the step limit of an agent, which runs `reader.tools`
    recorded: str | None = None  # the time of a log's earliest row, in UTC
    stopping: Stopping | None = None
    price: Price | None = None
    # Each level's and check's name, mapped to its function. Bundles before format 3 list no levels.
    levels: Mapping[str, str] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    judge: JudgeInfo | None = None
    git: GitState | None = None  # of the launch folder
    rescored: Rescoring | None = None

    @property
    def first_id(self) -> str:
        """The id of the run that made its trials."""
        return self.rescored.first_run_id if self.rescored else self.id

    @property
    def rounds(self) -> int:
        """How many repeats each case should have, allowing for an early stop. Not for logs."""
        return int((self.stopping and self.stopping.rounds) or self.labels["repeats"])

    @property
    def is_from_measure(self) -> bool:
        """Whether its function was passed as an object, so that only `measure` can resume it."""
        return self.settings.get("provider", {}).get("function", "") is None

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that produced the replies. Empty for a log, where they are unknown."""
        return self.config if self.subject.called else {}


@dataclass(frozen=True)
class Run:
    """A bundle in memory, without the raw responses. All analysis starts from this."""

    info: RunInfo
    cases: tuple[CaseResult, ...]
    unscored: tuple[Trial, ...] = ()  # warm-ups and replaced trials, which count only in the cost
    judge_calls: tuple[Trial, ...] = ()
    forms: tuple[CaseResult, ...] = ()  # perturbed forms of `cases`, which have no metrics
    human_labels: tuple[HumanLabel, ...] = ()

    @property
    def cases_and_forms(self) -> tuple[CaseResult, ...]:
        return self.cases + self.forms

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(trial for result in self.cases_and_forms for trial in result.trials)

    def with_results(self, results: Iterable[CaseResult]) -> "Run":
        """Return the run with these as its cases and forms."""
        found = list(results)
        cases = tuple(result for result in found if not result.case.form)
        return replace(self, cases=cases, forms=tuple(r for r in found if r.case.form))
