"""What happens in a trial: responses, attempts, and each kind of step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from driftlab.core.records.cases import Span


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
    cache_write_tokens: int | None = None  # among the input tokens, where they cost more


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
class WireRecord:
    """The request and response of one exchange among several.

    Each request repeats the history, so it is held as an edit of the one before: that one's first
    `head` characters, then `text`, then its last `tail`.
    """

    request_hash: str
    head: int
    text: str
    tail: int
    raw_response: str | None


@dataclass(frozen=True, slots=True)
class Exchange:
    """A step in which the model is asked. A failed one has no reply; a logged one, no attempts."""

    reply: Reply | None
    attempts: tuple[Attempt, ...] = ()
    in_flight: int | None = None  # the most calls of this run open at once during the last attempt
    endpoint: str | None = None
    wire: WireRecord | None = None


# How the errors begin that `Toolbox` gives the model for a call that it does not make.
_REFUSALS = (
    "Error: unknown tool ",
    "Error: the arguments are not valid JSON.",
    "Error: the arguments must be a JSON object.",
    "Error: invalid arguments, ",
)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A step in which a tool answers the model."""

    name: str | None
    result: str
    arguments: str | None = None  # of the call that it answers, as in its `Action`
    failed: bool = False  # `result` is an error
    ran: Span | None = None

    @property
    def never_ran(self) -> bool:
        """Whether driftlab refused the call. After any other error, the tool may have acted."""
        return self.failed and self.result.startswith(_REFUSALS)


@dataclass(frozen=True, slots=True)
class UserTurn:
    """A step in which the user speaks again."""

    said: str


Step = Exchange | ToolResult | UserTurn
