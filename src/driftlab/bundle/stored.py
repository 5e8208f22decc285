"""The typed records of a bundle's files. docs/schemas is written from these types.

A later field needs a default, so that every earlier bundle of this format still loads.
"""

from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from driftlab.core.records import (
    Action,
    Answer,
    Case,
    Judgement,
    Ruling,
    RunInfo,
    Span,
    Variant,
    Verdict,
    WireRequest,
)
from driftlab.stats.counting.compliance_metrics import ReferenceDifference

Json = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class RunFile(RunInfo):
    config: Json = field(default_factory=dict, kw_only=True)  # it has a file of its own
    format_version: int = field(kw_only=True)
    imported: bool = field(kw_only=True)


class StoredSnippet(TypedDict):
    id: str
    text: str
    metadata: Json


@dataclass(frozen=True, kw_only=True)
class CaseLine(Case):
    snippets: tuple[StoredSnippet, ...] = ()  # type: ignore[assignment]
    request_hash: str | None
    # Whether its messages stand in its request word for word. A plug-in may recast them.
    in_request: bool = False


@dataclass(frozen=True, kw_only=True)
class RequestLine(WireRequest):
    request_hash: str


@dataclass(frozen=True, slots=True)
class AnswerLine:
    case_id: str
    response_hash: str  # of its output
    answer: Answer
    validation: Span | None = None
    semantic_similarity: float | None = None
    writes: tuple[Action, ...] = ()
    declared: bool = False
    earlier: tuple[Answer, ...] = ()
    could_write: bool = False
    actions: tuple[Action, ...] = ()
    asides: Answer | None = None
    checks: dict[str, Verdict] | None = None


# All that a variant has but its output, which both it and its line hold in this order.
of_a_variant = attrgetter(*(each.name for each in fields(Variant)[1:]))


@dataclass(frozen=True, slots=True)
class JudgementLine:
    """Of one case. Its variants are numbered as their lines in answers.jsonl are ordered."""

    case_id: str
    rules: dict[str, Judgement]
    departures: list[ReferenceDifference]  # of each variant, and last of an empty reply
    rulings: tuple[Ruling, ...] = ()


@dataclass(frozen=True, slots=True)
class BaselineLine:
    case_id: str
    answer: Answer


class Manifest(TypedDict):
    format_version: int
    run_id: str
    sealed: str
    signer: str | None
    trials: dict[str, int]
    inputs: dict[str, str]
    versions: dict[str, str]
    files: dict[str, str]


def dump(record: Any, kind: Any = None) -> Any:
    # Not `dump_json`, which fails on the lone surrogates that servers do send.
    kind = kind or type(record)
    return adapter(kind).dump_python(record, warnings=False)


def load(kind: type[T], values: Any) -> T:
    """Raises ValueError for values of another shape. Fields that `kind` lacks are passed over."""
    record: T = adapter(kind).validate_python(values)  # type: ignore[arg-type]
    return record


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
