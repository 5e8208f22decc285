"""What was made of an output: its answer, and which others it is the same as."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from driftlab.core.records.cases import Span
from driftlab.core.records.steps import Action
from driftlab.core.records.trials import Output

Cell = str | int | float | None
# How an answer was read. An "exact" one is a task's own, and is compared by its value alone.
AnswerKind = Literal["exact", "json", "choice", "marked", "number", "text"]


class Verdict(NamedTuple):
    """Whether two outputs are the same, or whether one passes a check."""

    value: bool | None  # None: undecided
    reason: str = ""


@dataclass(frozen=True, slots=True)
class SqlResult:
    """A query's rows. Blobs and non-finite numbers are held as text."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    ordered: bool = False  # whether the case asks for this order of rows


@dataclass(frozen=True, slots=True)
class Answer:
    """A reply as its task read it. Bundles keep these, so metrics need no task to recompute."""

    # What the reply says, in a form that is equal for equal answers. None: it holds no usable
    # answer, as with a failed query, and agrees with nothing.
    value: str | None
    # Where set, answers are compared by these rows, and `value` only describes them.
    result: SqlResult | None = None
    figures: tuple[str, ...] = ()  # canonical, so equal tuples mean the same figures
    citations: tuple[str, ...] = ()  # sources, sorted
    # Whether the task has decisions at all. With neither `decision` nor `result`, this reply
    # failed to give one.
    decides: bool = False
    decision: str | None = None
    schema_valid: bool | None = None
    citation_accuracy: float | None = None
    correct: bool | None = None  # None: the case has no `expected`, or it is `unproven`
    # For people, as JSON values: the query, its error, unknown citations and the like.
    details: Mapping[str, Any] = field(default_factory=dict)
    exact: bool | None = None  # whether it is `correct` with no tolerance
    unproven: bool = False  # the rules could not prove `correct`, so a judge may decide it
    kind: AnswerKind = "exact"
    amounts: tuple[str, ...] = ()  # that a "number" concludes with, as written. Mostly just one
    opening_amount: str | None = None  # of a "number" that no marker or calculation singles out
    only_amount: str | None = None  # canonical, if the reply has just one amount
    # Hashes of the reply less its typography: without its figures, and with them.
    words_hash: str = ""
    text_hash: str = ""
    # With no `locale`, a number such as 250.000 can be read in a second way.
    other_reading: "Answer | None" = None

    @property
    def is_undecided(self) -> bool:
        return self.correct is None and self.unproven


@dataclass(frozen=True, slots=True)
class Variant:
    """One distinct output for a case, and what was made of it."""

    output: Output
    answer: Answer
    validation: Span | None = None
    # Mean cosine between its embedding and those of the case's other replies.
    semantic_similarity: float | None = None
    writes: tuple[Action, ...] = ()  # the actions that may change something, less ignored fields
    declared: bool = False  # the user said where the decision is, and that outranks a query's rows
    earlier: tuple[Answer, ...] = ()  # to the turns before the last, where most trials had the same
    could_write: bool = False  # a tools file offered a write, so making none is a decision too
    actions: tuple[Action, ...] = ()  # all of them, less ignored arguments
    asides: Answer | None = None  # what it said on the way, read as one text
    checks: Mapping[str, Verdict] | None = None  # the user's own, by name

    @property
    def text(self) -> str:
        return self.output.text


@dataclass(frozen=True, slots=True)
class Sample:
    """Classes too many to compare all, and the pairs of them that were drawn and judged."""

    classes: tuple[int, ...]
    pairs: tuple[tuple[int, int, bool | None], ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """Which of a case's variants are the same at one level, and which are undecided."""

    # For each variant, as ranked. Those of one class are the same; None agrees with nothing.
    classes: tuple[int | None, ...]
    # Sameness is not transitive, so these pairs of classes are the same too.
    exceptions: tuple[tuple[int, int], ...] = ()
    samples: tuple[Sample, ...] = ()
    judge: str = ""  # the model or the user's function that took part, where one did
    # With `gate.stop_early`: whether repeats 0 and 1 are the same, 2 and 3, and so on.
    in_pairs: tuple[bool | None, ...] = ()
    undecided: tuple[tuple[int, int], ...] = ()  # pairs of classes. All other pairs differ
    # Variants that the level could not read. Each is undecided against every reply that has a
    # class, and against each other and itself.
    unread: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Ruling:
    """What a judge, or the user's own level, said of a pair or of one reply."""

    question: str  # "same", "correct", or the name of the user's level
    outputs: tuple[str, ...]  # their hashes
    verdict: str
    reason: str
    judge: str
    swapped: str | None = None  # its verdict when asked again with the sides swapped
    asked: str = ""  # the hash of the prompt and `expected` that the judge saw


Counted = Sequence[tuple[Variant, int]]
