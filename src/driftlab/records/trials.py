"""What happened: responses, attempts, and the steps and output of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from driftlab.hashing import hash_json, hash_text

Status = Literal["ok", "empty", "failed"]
# Among a reply's notices: the log that it was imported from says that a cache gave it.
CACHE_HIT = "the log marks replies as cache hits"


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
class Exchange:
    """A step in which the model is asked. A failed one has no reply; a logged one, no attempts."""

    reply: Reply | None
    attempts: tuple[Attempt, ...] = ()
    in_flight: int | None = None  # the most calls of this run open at once during the last attempt
    endpoint: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A step in which a tool answers the model."""

    name: str | None
    result: str


Step = Exchange | ToolResult


class Output(NamedTuple):
    """What a trial said last, and all that it did."""

    text: str
    actions: tuple[Action, ...] = ()

    @property
    def hash(self) -> str:
        return hash_json([self.text, self.actions]) if self.actions else hash_text(self.text)

    @property
    def shown(self) -> str:
        """For people: the text, and then a line for each action."""
        if not self.actions:
            return self.text
        calls = (f"→ {name}({arguments})" for name, arguments in self.actions)
        return "\n".join(filter(None, (self.text, *calls)))


@dataclass(frozen=True, slots=True)
class Trial:
    """One repeat of one case. A plain call is a trial of one step."""

    case_id: str
    repeat: int
    steps: tuple[Step, ...]
    error: str | None = None
    correct: bool | None = None  # as a log marks it, which outranks our own reading
    # The last exchange, which decides how the trial ended, and its reply. Scoring reads them often.
    exchange: Exchange = field(init=False, repr=False, compare=False)
    reply: Reply | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(last := self.steps[-1], Exchange):
            last = [step for step in self.steps if isinstance(step, Exchange)][-1]
        object.__setattr__(self, "exchange", last)
        object.__setattr__(self, "reply", last.reply)

    @property
    def status(self) -> Status:
        if (reply := self.reply) is None:
            return "failed"
        return "empty" if reply.empty_reason else "ok"

    @property
    def output(self) -> Output | None:
        """None for an empty or failed trial, which can agree with no other."""
        if (reply := self.reply) is None or reply.empty_reason:
            return None
        if len(self.steps) == 1:
            return Output(reply.text, reply.actions)
        replies = (step.reply for step in self.steps if isinstance(step, Exchange) and step.reply)
        return Output(reply.text, tuple(action for each in replies for action in each.actions))

    @property
    def truncated(self) -> bool:
        if len(self.steps) == 1:
            return bool(self.reply and self.reply.truncated)
        return any(isinstance(s, Exchange) and s.reply and s.reply.truncated for s in self.steps)

    @property
    def response_hash(self) -> str | None:
        return None if (reply := self.reply) is None else hash_text(reply.text)

    @property
    def started(self) -> float | None:
        return attempts[-1].started if (attempts := self.exchange.attempts) else None

    @property
    def latency_ms(self) -> float | None:
        return attempts[-1].duration_ms if (attempts := self.exchange.attempts) else None

    @property
    def backend(self) -> str:
        """All that is known of what served it, as one name."""
        if (reply := self.reply) is None:
            return ""
        known = (reply.fingerprint, reply.served_model, reply.upstream, self.exchange.endpoint)
        return " / ".join(filter(None, known))
