"""The base class of all providers. A user's own plugs in as ours do, through `_target_`."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from driftlab.core.errors import DriftlabError
from driftlab.core.records import (
    Case,
    DecisionSettings,
    RawResponse,
    Request,
    Tool,
    ToolRequest,
    WireRequest,
)
from driftlab.files.cases import Columns
from driftlab.protocols.dialects import DIALECTS, without_none
from driftlab.protocols.request_labels import strings_in
from driftlab.providers._request_body import openai_messages, tool_fields

Parameter = Literal["temperature", "seed", "top_p", "max_tokens", "logprobs"]


@dataclass(kw_only=True)
class Provider(ABC):
    """What a run calls: a model, a Python function or an HTTP service.

    Subclass it as a keyword-only dataclass. Its fields are its settings under `provider.`, and are
    validated by their types. Only `send` must be written. Building one must be cheap, so import
    SDKs and load models in `prepare` or `open`.

    Example:
        @dataclass(kw_only=True)
        class InHouse(Provider):
            def send(self, request):
                return RawResponse(my_model(json.loads(request.body)))
    """

    name: str
    model: str
    # Further request fields, passed through and recorded.
    params: dict[str, Any] = field(default_factory=dict)
    # Settings that this endpoint cannot take. They reach `prepare` as None, and the run
    # shows them as not sent.
    unsupported: tuple[Parameter, ...] = ()

    # How `driftlab.protocols.replies` reads a response body. With "text", the body is the reply.
    reply_format: ClassVar[str] = "text"
    can_unload: ClassVar[bool] = False
    takes_images: ClassVar[bool] = False  # as `image_url` parts of a message, in OpenAI's form
    # What bundles and messages call it: "model", "function" or "service".
    subject_kind: ClassVar[str] = "model"

    def case_columns(self) -> Columns:
        """Return the columns that this provider needs from each case, besides the messages."""
        return Columns()

    def receives_history(self) -> bool:
        """Return whether all of a case's messages are sent, and not only the last."""
        return True

    def setting_warnings(self) -> list[str]:
        """Return warnings about its settings, for the run to show."""
        return []

    def billed_at(self) -> tuple[str | None, Mapping[str, Any]]:
        """Return the address that is called, and the further request fields. They set the price."""
        return getattr(self, "base_url", None), self.params

    def recorded_format(self, decisions: DecisionSettings) -> str:
        """Return the format that the bundle records, by which its responses are always read."""
        return self.reply_format

    def request_for_case(
        self, case: Case, sampling: Mapping[str, Any], tools: tuple[Tool, ...]
    ) -> WireRequest:
        """Build a trial's first request. Raise `DriftlabError` if tools or turns would be lost."""
        if tools:
            request = self.prepare(ToolRequest(case.messages, **sampling, tools=tools))
        else:
            request = self.prepare(Request(case.messages, **sampling))
        if tools or case.turns:
            _require_multi_step(self, json.loads(request.body), tools)
        return request

    def prepare(self, request: Request) -> WireRequest:
        """Build the exact request that `send` will send. This needs no key and no network.

        Raises `DriftlabError` for a parameter that cannot be sent.
        """
        fields = without_none(
            **{f.name: getattr(request, f.name) for f in dataclasses.fields(Request)}
        )
        fields["messages"] = openai_messages(request)
        fields |= tool_fields(request, "openai", self.params)
        return WireRequest("", json.dumps({"model": self.model, **fields, **self.params}))

    def check(self) -> None:  # noqa: B027
        """Raise `DriftlabError` for a missing key or extra. Uses no network."""

    def open(self) -> Mapping[str, Any]:
        """Get ready to send, and return facts to record, such as the server's version."""
        return {}

    @abstractmethod
    def send(self, request: WireRequest) -> RawResponse:
        """Send once, with no retry, or raise `ProviderError`. Called from many threads."""

    def prepare_thread(self) -> None:  # noqa: B027
        """Do a thread's own set-up before its first `send`, so that it is not timed."""

    def unload(self) -> None:
        """Unload the model and wait until it is gone, so that the next call is a cold start."""
        raise DriftlabError(f"Provider {self.name} cannot unload its model.")

    def close(self) -> None:  # noqa: B027
        """Release connections. Must not wait for calls in flight."""


def _require_multi_step(provider: Provider, body: Any, tools: tuple[Tool, ...]) -> None:
    """Refuse a plug-in that would drop the tools, or whose request cannot take a further turn."""
    dialect = DIALECTS.get(provider.reply_format)
    if not (dialect and isinstance(body, dict) and isinstance(body.get(dialect.history), list)):
        raise DriftlabError(
            f"Provider {provider.name} cannot carry a conversation or tools: its request must hold "
            "the history as a list named `messages`."
        )
    offered = set(strings_in(body)).issuperset(tool.name for tool in tools)
    if tools and (provider.reply_format == "text" or not offered):
        raise DriftlabError(
            f"Provider {provider.name} cannot call tools. Its `prepare` must send the request's "
            '`tools`, and its reply_format must be a vendor\'s, such as "openai".'
        )
