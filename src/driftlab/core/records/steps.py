"""The steps of a trial (model calls, tool results and user turns) and their parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driftlab.core.records.cases import Span


@dataclass(frozen=True, slots=True)
class RawResponse:
    """A successful response, before parsing. `Provider.send` returns it.

    Args:
        body: The response text. With the default `reply_format`, "text", this is the reply.
        http_status: The status code, if the response came over HTTP.
        headers: The headers to record. Include only request ids and cache headers.
        first_token_ms: If it was streamed, the time from sending until its first text came.
        spans: The MLflow or OpenTelemetry spans of the call, as dicts.

    Example:
        RawResponse(response.text, http_status=response.status_code)
    """

    body: str
    http_status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    first_token_ms: float | None = None
    spans: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None = None  # included in `input_tokens`
    reasoning_tokens: int | None = None  # included in `output_tokens`
    cache_write_tokens: int | None = None  # included in `input_tokens`, but may cost more


# A tool that the vendor runs has no result step, so this among its arguments says that it failed.
HOSTED_FAILURE = "hosted_call", "failed"


class Action(NamedTuple):
    """A tool call, without its id."""

    name: str
    arguments: str  # RFC 8785 JSON, or the model's own text if that is not valid JSON

    @property
    def went_to_an_mcp_server(self) -> bool:
        """Whether the vendor made this call, by how OpenAI or Anthropic names a server."""
        return '"server_label":' in self.arguments or '"server_name":' in self.arguments

    @property
    def failed_at_the_vendor(self) -> bool:
        return '"{}":"{}"'.format(*HOSTED_FAILURE) in self.arguments


class Token(NamedTuple):
    """A generated token, with the likeliest tokens at its position, best first."""

    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """A parsed response, before any clean-up. None means unreported, so two Nones prove nothing."""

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
    """One attempt to send a request. A failed attempt keeps its error and response body."""

    started: float
    duration_ms: float
    waited_ms: float = 0.0  # back-off and rate-limit time before sending; not counted as latency
    http_status: int | None = None
    error: str | None = None
    body: str | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class WireRecord:
    """The request and response of one exchange in a multi-step trial.

    Each request repeats the history, so it is stored as an edit of the previous request: the first
    `head` characters of that request, then `text`, then its last `tail` characters.
    """

    request_hash: str
    head: int
    text: str
    tail: int
    raw_response: str | None


@dataclass(frozen=True, slots=True)
class AppSpan:
    """One span of the application's own trace. Its texts leave out the ids that vendors add."""

    path: tuple[str, ...]  # the names of the spans around it, and last its own
    input: str
    output: str  # or the error
    duration_ms: float | None = None
    # These are set on the innermost span of a model call, so that no call is counted twice.
    model: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Exchange:
    """A model call. `reply` is None if it failed, and `attempts` is empty if it came from a log."""

    reply: Reply | None
    attempts: tuple[Attempt, ...] = ()
    in_flight: int | None = None  # the run's peak concurrent calls during the last attempt
    endpoint: str | None = None
    wire: WireRecord | None = None
    trial_id: str | None = None  # if the user's function or service was given one
    first_token_ms: float | None = None
    spans: tuple[AppSpan, ...] = ()  # in the order in which they ended
    listed_cost_usd: float | None = None  # as genai-prices priced the response when it came


# The prefixes of the errors that `Toolbox` returns to the model when it rejects a tool call.
_REJECTION_PREFIXES = (
    "Error: unknown tool ",
    "Error: the arguments are not valid JSON.",
    "Error: the arguments must be a JSON object.",
    "Error: invalid arguments, ",
)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A step in which a tool's result is returned to the model."""

    name: str | None
    result: str
    arguments: str | None = None  # the call's arguments, as in `Action.arguments`
    failed: bool = False  # `result` is an error
    ran: Span | None = None

    @property
    def never_ran(self) -> bool:
        """Whether driftlab refused the call. After any other error, the tool may have acted."""
        return self.failed and self.result.startswith(_REJECTION_PREFIXES)


@dataclass(frozen=True, slots=True)
class UserTurn:
    """A follow-up message from the user."""

    said: str


Step = Exchange | ToolResult | UserTurn
