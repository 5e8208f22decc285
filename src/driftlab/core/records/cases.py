"""The inputs of a trial: cases, messages, tools and requests."""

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
    """One message of a chat.

    Args:
        role: "system", "user" or "assistant".
        content: The text. A plug-in may give its provider a list of content blocks instead.

    Example:
        Message("user", "Is this transaction suspicious?")
    """

    role: str
    content: Any


# Plug-ins serialize `Message` and `Request` field by field, so new fields go in subclasses.
@dataclass(frozen=True, slots=True)
class RichMessage(Message):
    fields: Mapping[str, Any]  # the other fields of an OpenAI message, such as `tool_calls`


def as_openai_message(message: Message) -> dict[str, Any]:
    """Return the message as a dict in OpenAI's chat format."""
    rest = message.fields if isinstance(message, RichMessage) else {}
    return {"role": message.role, "content": message.content, **rest}


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that the model may call, as declared in a tools file."""

    name: str
    description: str | None = None
    parameters: Mapping[str, Any] | None = None  # a JSON Schema
    strict: bool | None = None  # OpenAI's and Anthropic's flag for enforcing the schema
    result: str | None = None
    function: str | None = None  # as module:name
    writes: bool | None = False  # None if no tool in the file declares `writes`
    ignore_arguments: tuple[str, ...] = ()
    timeout_s: float | None = None  # for its function

    @property
    def may_write(self) -> bool:
        return self.writes is not False


@dataclass(frozen=True, slots=True)
class Span:
    """The measured start time and duration of an operation."""

    started: float  # seconds since the epoch
    duration_ms: float


@dataclass(frozen=True, slots=True)
class CaseFile:
    """A file that a case names in one of the columns of `task.files`."""

    path: str  # absolute, on the machine that planned the run
    hash: str


ORIGINAL = "original"  # the usual name of the form that the others are compared with


@dataclass(frozen=True, slots=True)
class Form:
    """Marks a case as a perturbed form of another, with which its replies are compared."""

    original: str  # that case's id
    perturbation: str
    name: str  # which of the perturbation's forms it is, such as a swapped value
    reference: str = ORIGINAL  # what the original is called beside it
    column: str | None = None  # the one that holds `name`, if any does

    @property
    def label(self) -> str:
        return f"{self.column}={self.name}" if self.column else self.name

    @property
    def case_id(self) -> str:
        return f"{self.original} [{self.label}]"


@dataclass(frozen=True, slots=True)
class Case:
    """One test input, with the messages that a task built for it.

    Args:
        id: The name that identifies the case within a run and across runs.
        prompt: The question, as reports show it.
        messages: The messages to send.
        expected: The correct answer, or None if it is unknown.
        snippets: The passages that were retrieved for the prompt.
        retrieval: When retrieval ran, and for how long.
        details: Anything else that the task needs to check a reply, as JSON values.
        turns: Follow-up user messages, each sent after the model's previous reply.
        fields: The case's other columns, as JSON values.
        files: The files that the case names, by column.
        form: Set by driftlab, if the case is a perturbed form of another.

    Example:
        question = "What is 2 + 2?"
        Case("sum", question, messages=(Message("user", question),), expected="4")
    """

    id: str
    prompt: str
    messages: tuple[RichMessage | Message, ...] = ()
    expected: Any = None
    snippets: tuple[Snippet, ...] = ()
    retrieval: Span | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    turns: tuple[str, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, CaseFile] = field(default_factory=dict)
    form: Form | None = None


def dataset_hash(cases: Iterable[Case]) -> str:
    """Hash the cases without their perturbed forms, so that perturbing them changes no hash."""
    ordered = sorted((case for case in cases if not case.form), key=lambda case: case.id)
    return hash_json([[c.id, c.prompt, tag_non_finite(c.expected), *c.turns] for c in ordered])


@dataclass(frozen=True, slots=True)
class Request:
    """A provider-independent request to a model. Providers omit the fields that are None.

    Args:
        messages: The conversation so far.
        temperature: The sampling temperature.
        seed: The sampling seed.
        top_p: The nucleus sampling threshold.
        max_tokens: The limit on generated tokens.
        logprobs: How many of the likeliest tokens to return at each position.

    Example:
        Request((Message("user", "What is 2 + 2?"),), temperature=0.0, seed=42)
    """

    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    logprobs: int | None = None


@dataclass(frozen=True, slots=True)
class ToolRequest(Request):
    tools: tuple[Tool, ...] = ()


@dataclass(frozen=True)
class WireRequest:
    """A request exactly as it is sent. `Provider.prepare` builds it for `Provider.send`.

    Args:
        path: The URL path, or "" if there is none.
        body: The JSON text that the server receives, encoded as UTF-8.
        model_in_path: Whether the request's hash covers `path` and `slots` as well as the body,
            as it must when only the path names the model.
        slots: The case's values for the placeholders in a service's URL and headers.
        follow_up: For a function or service, the request of a later turn, with a blank for it.

    Example:
        WireRequest("/generate", json.dumps({"model": "in-house", "prompt": "Hello"}))
    """

    path: str
    body: str
    model_in_path: bool = False
    slots: Mapping[str, str] = field(default_factory=dict, hash=False)
    follow_up: "WireRequest | None" = None

    @cached_property
    def hash(self) -> str:
        body = json.loads(self.body)
        whole = {"path": self.path, "body": body} | ({"slots": self.slots} if self.slots else {})
        return hash_json(whole if self.model_in_path else body)
