"""The results of scoring: the answer parsed from each output, and which outputs agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from driftlab.core.records.cases import Span
from driftlab.core.records.steps import Action
from driftlab.core.records.trials import Output

Cell = str | int | float | None
# How an answer was parsed. An "exact" answer comes from a task and is compared by value alone.
AnswerKind = Literal["exact", "json", "choice", "marked", "number", "text"]


class Verdict(NamedTuple):
    """Whether two outputs are the same, or whether one passes a check."""

    value: bool | None  # None means undecided
    reason: str = ""


@dataclass(frozen=True, slots=True)
class SqlResult:
    """A query's rows. Blobs and non-finite numbers are held as text."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    ordered: bool = False  # whether the case asks for this order of rows


@dataclass(frozen=True, slots=True)
class Answer:
    """The answer that a task parsed from a reply.

    Bundles store answers, so metrics can be recomputed without the task. Only `value` is required.
    The fields that are not listed here are filled in by the built-in parsers.

    Args:
        value: The answer, normalized so that equal answers are equal strings. None means that
            the reply has no usable answer, as with a failed query, and agrees with nothing.
        result: A query's rows. If set, answers are compared by these rows instead of `value`.
        figures: The reply's numbers, normalized so that equal tuples mean the same numbers.
        citations: The cited sources, sorted.
        decides: Whether the task expects a decision. If so, a reply with neither `decision` nor
            `result` failed to give one.
        decision: The reply's decision, such as "approve".
        schema_valid: Whether the reply matches the task's JSON Schema, if it has one.
        citation_accuracy: The share of the citations that name a known source.
        correct: Whether the answer matches the case's `expected`. None if the case has no
            expected answer, or if the rules could not decide.
        details: JSON values to show in reports, such as a query and its error.

    Example:
        label = reply.strip().lower()
        Answer(label, decides=True, decision=label, correct=label == case.expected)
    """

    value: str | None
    result: SqlResult | None = None
    figures: tuple[str, ...] = ()
    citations: tuple[str, ...] = ()
    decides: bool = False
    decision: str | None = None
    schema_valid: bool | None = None
    citation_accuracy: float | None = None
    correct: bool | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    exact: bool | None = None  # whether it is `correct` with no tolerance
    unproven: bool = False  # the rules could not decide `correct`, so a judge may
    kind: AnswerKind = "exact"
    amounts: tuple[str, ...] = ()  # a "number" answer's final amounts, as written; usually one
    # The opening amount of a "number" answer in which no marker or calculation identifies the
    # result.
    opening_amount: str | None = None
    only_amount: str | None = None  # normalized; set if the reply has exactly one amount
    # Hashes of the reply with typography normalized. `words_hash` also leaves out its numbers.
    words_hash: str = ""
    text_hash: str = ""
    # The alternative parse of an ambiguous number, such as 250.000, when no `locale` is set.
    other_reading: "Answer | None" = None

    @property
    def is_undecided(self) -> bool:
        return self.correct is None and self.unproven


@dataclass(frozen=True, slots=True)
class Variant:
    """One distinct output of a case, with its parsed answer and scores."""

    output: Output
    answer: Answer
    validation: Span | None = None
    # The mean cosine similarity between its embedding and those of the case's other replies.
    semantic_similarity: float | None = None
    writes: tuple[Action, ...] = ()  # tool calls that may change state, without ignored fields
    # The user configured where the decision is, which takes precedence over a query's rows.
    declared: bool = False
    # The answers to a conversation's earlier turns, as far as most trials had the same user turns.
    earlier: tuple[Answer, ...] = ()
    # The tools file offered a tool that writes, so not calling it is also a decision.
    could_write: bool = False
    actions: tuple[Action, ...] = ()  # all tool calls, without ignored arguments
    asides: Answer | None = None  # the intermediate messages, parsed as one text
    checks: Mapping[str, Verdict] | None = None  # the results of the user's checks, by name
    score: float | None = None  # the number at `task.score_field` or `task.score_pattern`
    label: bool | None = None  # whether a person found it correct. It outranks `answer.correct`

    @property
    def text(self) -> str:
        return self.output.text


@dataclass(frozen=True, slots=True)
class Sample:
    """Equivalence classes too numerous to compare in full, with verdicts on sampled pairs."""

    classes: tuple[int, ...]
    pairs: tuple[tuple[int, int, bool | None], ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """Which of a case's variants are the same at one level, and which are undecided."""

    # The equivalence class of each variant, in `CaseResult.ranked` order. Variants in one class
    # agree, and None agrees with nothing.
    classes: tuple[int | None, ...]
    # Pairs of different classes that also agree, since agreement is not transitive.
    exceptions: tuple[tuple[int, int], ...] = ()
    samples: tuple[Sample, ...] = ()
    judge: str = ""  # the judge model or user function that was consulted, if any
    # With `gate.stop_early`: whether repeats 0 and 1 agree, whether 2 and 3 do, and so on.
    in_pairs: tuple[bool | None, ...] = ()
    undecided: tuple[tuple[int, int], ...] = ()  # pairs of classes; any pair not listed differs
    # Variants that the level could not parse. Each is undecided against every reply that has a
    # class, against the other unread variants, and against itself.
    unread: tuple[int, ...] = ()
    # Pairs of variants that a person labelled. Each outranks what the fields above say of it.
    labelled: tuple[tuple[int, int, bool], ...] = ()


@dataclass(frozen=True, slots=True)
class FieldJudgement:
    """Which of a case's variants have the same value in one field, and which have the right one.

    Each tuple has an item for each variant, in `CaseResult.ranked` order.
    """

    # Variants of one class have equal values, and None is a reply that is not JSON. It is empty if
    # all have one value.
    classes: tuple[int | None, ...] = ()
    # Variants of one group but different classes are undecided. It is empty if none are.
    groups: tuple[int | None, ...] = ()
    # For a list, the classes that it would have were its order not to count. Empty if no other.
    unordered: tuple[int | None, ...] = ()
    marks: tuple[bool | None, ...] = ()  # against `expected`, if it has the field
    is_present: bool = True  # False if only `expected` has the field
    is_argument: bool = False  # of a write or an earlier turn, and not in the last reply


@dataclass(frozen=True, slots=True)
class FormJudgement:
    """Which replies to a case and to one of its perturbed forms are the same.

    It numbers the original's variants and then the form's, each in `CaseResult.ranked` order.
    """

    level: str  # "decision" or "answer"
    pairs: Judgement
    labels: tuple[str, ...]  # what each variant comes to, in the original's terms


@dataclass(frozen=True, slots=True)
class Ruling:
    """The verdict of a judge or a user-defined level on one reply or a pair of replies."""

    question: str  # "same", "correct", or the name of the user's level
    outputs: tuple[str, ...]  # the hashes of the judged outputs
    verdict: str
    reason: str
    judge: str
    swapped: str | None = None  # the verdict when asked again with the two replies swapped
    asked: str = ""  # the hash of the prompt and `expected` that the judge saw


VariantCounts = Sequence[tuple[Variant, int]]
