"""What was made of an output: its answer, and which others it is the same as."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from driftlab.records.cases import Span
from driftlab.records.steps import Action
from driftlab.records.trials import Output

Cell = str | int | float | None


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
    stances: tuple[str, ...] = ()  # verdicts and directions, such as "approve" or "down"
    # Whether the task has decisions at all. With neither `decision` nor `result`, this reply
    # failed to give one.
    decides: bool = False
    decision: str | None = None
    schema_valid: bool | None = None
    citation_accuracy: float | None = None
    correct: bool | None = None  # None: the case has no `expected`
    # For people, as JSON values: the query, its error, unknown citations and the like.
    details: Mapping[str, Any] = field(default_factory=dict)
    wording: str = ""  # the names and terms around the figures of `value`, which must not clash
    exact: bool | None = None  # whether it is `correct` with no tolerance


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
    earlier: tuple[Answer, ...] = ()  # to the turns before the last, where all trials had the same
    could_write: bool = False  # a tools file offered a write, so making none is a decision too
    actions: tuple[Action, ...] = ()  # all of them, less ignored arguments
    asides: Answer | None = None  # what it said on the way, read as one text

    @property
    def text(self) -> str:
        return self.output.text


@dataclass(frozen=True, slots=True)
class Sample:
    """Classes too many to compare all, and the pairs of them that were drawn and judged."""

    classes: tuple[int, ...]
    pairs: tuple[tuple[int, int, bool], ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """Which of a case's variants are the same, under one rule."""

    # For each variant, as ranked. Those of one class are the same; None agrees with nothing.
    classes: tuple[int | None, ...]
    # Sameness is not transitive, so these pairs of classes are the same too.
    exceptions: tuple[tuple[int, int], ...] = ()
    samples: tuple[Sample, ...] = ()
    judge: str = ""  # the model that judged, as name@revision, where one did
    # With `gate.stop_early`: whether repeats 0 and 1 are the same, 2 and 3, and so on.
    in_pairs: tuple[bool, ...] = ()
