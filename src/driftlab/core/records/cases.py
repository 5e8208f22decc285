"""What is asked: a case, and the request that is made of it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from driftlab.core.hashing import hash_json, tag_non_finite


class Snippet(NamedTuple):
    """A retrieved passage. Its id is `<source>#p<n>`."""

    id: str
    text: str
    metadata: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Message:
    role: str  # "system", "user" or "assistant"
    content: Any  # text; a plug-in may give its provider a list of blocks


# Plug-ins turn a `Message` or a `Request` into JSON field by field, so neither may gain one.
@dataclass(frozen=True, slots=True)
class RichMessage(Message):
    fields: Mapping[str, Any]  # the rest of one in OpenAI's form, such as `tool_calls`


def as_sent(message: Message) -> dict[str, Any]:
    """In OpenAI's form."""
    rest = message.fields if isinstance(message, RichMessage) else {}
    return {"role": message.role, "content": message.content, **rest}


@dataclass(frozen=True, slots=True)
class Tool:
    """An entry of a tools file."""

    name: str
    description: str | None = None
    parameters: Mapping[str, Any] | None = None  # a JSON Schema
    strict: bool | None = None  # OpenAI's switch, which Anthropic has too
    result: str | None = None
    function: str | None = None  # as module:name
    writes: bool | None = False  # None: its file does not say of any tool whether it writes
    ignore_arguments: tuple[str, ...] = ()

    @property
    def may_write(self) -> bool:
        return self.writes is not False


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
    messages: tuple[RichMessage | Message, ...] = ()
    expected: Any = None
    snippets: tuple[Snippet, ...] = ()
    retrieval: Span | None = None
    # Whatever else the task needs to check a reply, as JSON values.
    details: Mapping[str, Any] = field(default_factory=dict)
    turns: tuple[str, ...] = ()  # what the user goes on to say, each after the model's reply
    fields: Mapping[str, Any] = field(default_factory=dict)  # its other columns, as JSON values


def dataset_hash(cases: Iterable[Case]) -> str:
    ordered = sorted(cases, key=lambda case: case.id)
    return hash_json([[c.id, c.prompt, tag_non_finite(c.expected), *c.turns] for c in ordered])


@dataclass(frozen=True, slots=True)
class Request:
    """What to ask a model. A provider leaves out each field that is None."""

    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    logprobs: int | None = None  # how many top tokens to return at each position


@dataclass(frozen=True, slots=True)
class ToolRequest(Request):
    tools: tuple[Tool, ...] = ()


@dataclass(frozen=True)
class WireRequest:
    """A request exactly as it is sent: `body` is the JSON text whose UTF-8 the server receives."""

    path: str
    body: str
    model_in_path: bool = False
    # The case's values that fill the placeholders of a service's URL and headers.
    slots: Mapping[str, str] = field(default_factory=dict, hash=False)

    @cached_property
    def hash(self) -> str:
        body = json.loads(self.body)
        whole = {"path": self.path, "body": body} | ({"slots": self.slots} if self.slots else {})
        return hash_json(whole if self.model_in_path else body)
