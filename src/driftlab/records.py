"""The frozen values that every layer speaks in."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from driftlab.hashing import hash_json, hash_text

Status = Literal["ok", "empty", "failed"]
# Among a reply's notices: the log that it was imported from says that a cache gave it.
CACHE_HIT = "the log marks replies as cache hits"
Cell = str | int | float | None


class Snippet(NamedTuple):
    """A retrieved passage. Its id is `<source>#p<n>`."""

    id: str
    text: str
    metadata: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Span:
    """When a piece of work really ran."""

    started: float  # seconds since the epoch
    duration_ms: float


@dataclass(frozen=True, slots=True)
class Case:
    """One question, with the messages that a task built for it."""

    id: str
    prompt: str
    messages: tuple[Message, ...] = ()
    expected: Any = None
    snippets: tuple[Snippet, ...] = ()
    retrieval: Span | None = None
    # Whatever else the task needs to check a reply, as JSON values.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Request:
    """What to ask a model. A provider leaves out each field that is None."""

    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    logprobs: int | None = None  # how many top tokens to return at each position


@dataclass(frozen=True)
class WireRequest:
    """A request exactly as it is sent: `body` is the JSON text whose UTF-8 the server receives."""

    path: str
    body: str
    model_in_path: bool = False

    @cached_property
    def hash(self) -> str:
        body = json.loads(self.body)
        return hash_json({"path": self.path, "body": body} if self.model_in_path else body)


@dataclass(frozen=True, slots=True)
class RawResponse:
    """A successful response, unparsed. `headers` holds only request ids and cache signs."""

    body: str
    http_status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None = None  # among the input tokens
    reasoning_tokens: int | None = None  # among the output tokens


class Action(NamedTuple):
    """A call of a tool, without the call's id."""

    name: str
    arguments: str  # in RFC 8785 form; as the model wrote them, if they are not JSON


class Token(NamedTuple):
    """A generated token, with the likeliest tokens at its position, best first."""

    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """What a response says, before any clean-up. None means unreported, never "the same"."""

    text: str
    # Set when the reply is blank, refused or blocked: such a reply agrees with nothing.
    empty_reason: str | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    upstream: str | None = None  # the host or provider that a gateway says it routed to
    response_id: str | None = None
    created: str | None = None  # the server's own time stamp, as text
    finish_reason: str | None = None
    truncated: bool = False
    usage: Usage | None = None
    tokens: tuple[Token, ...] | None = None
    notices: tuple[str, ...] = ()  # warnings from the server
    actions: tuple[Action, ...] = ()  # sorted, since the calls of one message have no order

    @property
    def backend(self) -> str:
        """All that the response says about what served it, as one name."""
        return " / ".join(filter(None, (self.fingerprint, self.served_model, self.upstream)))


@dataclass(frozen=True, slots=True)
class Attempt:
    """One send. A failed one keeps its error and the body that came with it."""

    started: float
    duration_ms: float
    waited_ms: float = 0.0  # back-off and rate limiting before it: never latency
    http_status: int | None = None
    error: str | None = None
    body: str | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    """One repeat of one case. A failed trial has no reply; an imported one has no attempts."""

    case_id: str
    repeat: int
    reply: Reply | None
    attempts: tuple[Attempt, ...] = ()
    error: str | None = None
    in_flight: int | None = None  # the most calls of this run open at once during the last attempt

    @property
    def status(self) -> Status:
        if self.reply is None:
            return "failed"
        return "empty" if self.reply.empty_reason else "ok"

    @property
    def text(self) -> str | None:
        """The reply's text if it can agree with another, so None for empty and failed trials."""
        return None if self.reply is None or self.reply.empty_reason else self.reply.text

    @property
    def response_hash(self) -> str | None:
        return None if self.reply is None else hash_text(self.reply.text)

    @property
    def started(self) -> float | None:
        return self.attempts[-1].started if self.attempts else None

    @property
    def latency_ms(self) -> float | None:
        return self.attempts[-1].duration_ms if self.attempts else None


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


@dataclass(frozen=True, slots=True)
class Variant:
    """One distinct reply to a case, and what was made of it."""

    text: str
    answer: Answer
    validation: Span | None = None
    # Mean cosine between its embedding and those of the case's other replies.
    semantic_similarity: float | None = None


@dataclass(frozen=True)
class CaseResult:
    """A case with its trials, by repeat, and its variants, by text."""

    case: Case
    request: WireRequest | None
    trials: tuple[Trial, ...]
    variants: Mapping[str, Variant]

    @cached_property
    def texts(self) -> tuple[str | None, ...]:
        """One entry per reply: failed trials are left out, and an empty reply is None."""
        return tuple(trial.text for trial in self.trials if trial.reply is not None)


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
    imported: bool = False
    not_sent: Mapping[str, Any] = field(default_factory=dict)  # set, but unsupported here
    inputs: Mapping[str, str] = field(default_factory=dict)  # dataset_hash, corpus_hash, ...
    backend: Mapping[str, Any] = field(default_factory=dict)  # server_version, model_digest, ...
    versions: Mapping[str, str] = field(default_factory=dict)
    resumes: tuple[Mapping[str, Any], ...] = ()  # one note for each break
    notes: tuple[str, ...] = ()  # warnings about its inputs
    parent: Mapping[str, str] | None = None  # id, name and kind of its sweep or diagnosis
    parallel_jobs: int = 1  # jobs of its sweep that could load the endpoint at the same time


@dataclass(frozen=True)
class Run:
    """A bundle in memory, without the raw responses. All analysis starts from this."""

    info: RunInfo
    cases: tuple[CaseResult, ...]

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(trial for result in self.cases for trial in result.trials)
