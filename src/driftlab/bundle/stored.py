"""The typed records of a bundle's files. docs/schemas is generated from these types.

A new field needs a default, so that existing bundles of the same format still load.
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
    FieldJudgement,
    FormJudgement,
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
    config: Json = field(default_factory=dict, kw_only=True)  # stored in config.json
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
    # Whether the case's messages appear verbatim in its request. A plug-in may rewrite them.
    in_request: bool = False


@dataclass(frozen=True, kw_only=True)
class RequestLine(WireRequest):
    request_hash: str


@dataclass(frozen=True, slots=True)
class AnswerLine:
    case_id: str
    response_hash: str  # the hash of the variant's output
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
    score: float | None = None
    label: bool | None = None


# Returns every `Variant` field except `output`. `AnswerLine` has them in the same order.
variant_fields = attrgetter(*(each.name for each in fields(Variant)[1:]))


@dataclass(frozen=True, slots=True)
class JudgementLine:
    """The judgements of one case. Variants are numbered by their order in answers.jsonl."""

    case_id: str
    rules: dict[str, Judgement]
    departures: list[ReferenceDifference]  # one per variant, then one for an empty reply
    rulings: tuple[Ruling, ...] = ()
    fields: dict[str, FieldJudgement] = field(default_factory=dict)  # by path
    against_original: FormJudgement | None = None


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
    # `dump_json` would fail on the lone surrogates that some servers send.
    kind = kind or type(record)
    return adapter(kind).dump_python(record, warnings=False)


def load(kind: type[T], values: Any) -> T:
    """Build a `kind` from JSON, ignoring unknown fields. Raise ValueError if it does not fit."""
    record: T = adapter(kind).validate_python(values)  # type: ignore[arg-type]
    return record


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
