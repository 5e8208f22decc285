"""What a provider must do. Ours and a user's own plug in the same way, through `_target_`."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from driftlab.core.errors import DriftlabError
from driftlab.core.records import RawResponse, Request, WireRequest
from driftlab.protocols.dialects import present
from driftlab.providers._body import chat_messages, tool_fields

Parameter = Literal["temperature", "seed", "top_p", "max_tokens", "logprobs"]


@dataclass(kw_only=True)
class Provider(ABC):
    """A model endpoint. Its fields are its config keys, and are validated by their types.

    Building one must be cheap: import SDKs and load models in `prepare` or `open`.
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

    def prepare(self, request: Request) -> WireRequest:
        """The exact request that `send` will send. Needs no key and no network.

        Raises `DriftlabError` for a parameter that cannot be sent.
        """
        fields = present(**{f.name: getattr(request, f.name) for f in dataclasses.fields(Request)})
        fields["messages"] = chat_messages(request)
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

    def ready_thread(self) -> None:  # noqa: B027
        """Do a thread's own set-up before its first `send`, so that it is not timed."""

    def unload(self) -> None:
        """After `open`: make the next call a cold one, and return once the model is gone."""
        raise DriftlabError(f"Provider {self.name} cannot unload its model.")

    def close(self) -> None:  # noqa: B027
        """Release connections. Must not wait for calls in flight."""
