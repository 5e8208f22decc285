"""Runs a transformers model in this process, batching concurrent calls as a server does."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import util
from typing import Any, ClassVar, Literal

from driftlab.core.errors import DriftlabError, needs_extra
from driftlab.core.records import RawResponse, Request, WireRequest
from driftlab.protocols.dialects import encode
from driftlab.providers._request_body import chat_fields, check_params
from driftlab.providers.base import Provider


@dataclass(kw_only=True)
class Local(Provider):
    revision: str | None = None
    dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16"
    device: str | None = None  # None: a GPU if there is one
    max_batch_size: int = 16

    reply_format: ClassVar[str] = "openai"

    def prepare(self, request: Request) -> WireRequest:
        check_params(self.params)
        for name, value in self.params.items():
            is_top_k = name == "top_k" and isinstance(value, int) and value >= 1
            if not is_top_k and not (name == "chat_template_kwargs" and isinstance(value, dict)):
                raise DriftlabError(
                    f"Provider {self.name} cannot take provider.params.{name}={value!r}. It takes "
                    "top_k (1 or more) and chat_template_kwargs (a mapping)."
                )
        fields = chat_fields(request, "max_tokens", self.params)
        return WireRequest("", encode({"model": self.model, **fields}))

    def check(self) -> None:
        if self.max_batch_size < 1:
            raise DriftlabError("provider.max_batch_size must be 1 or more.")
        with needs_extra("local", f"Provider {self.name}"):
            for module in ("torch", "transformers"):
                if util.find_spec(module) is None:
                    raise ModuleNotFoundError(name=module)

    def open(self) -> Mapping[str, Any]:
        self.check()
        with needs_extra("local", f"Provider {self.name}"):
            from driftlab.providers.local._batcher import Batcher
            from driftlab.providers.local._model import load

        model = load(self.model, self.revision, self.dtype, self.device)
        self._batcher = Batcher(model, self.max_batch_size)
        return model.facts

    def send(self, request: WireRequest) -> RawResponse:
        return RawResponse(encode(self._batcher.complete(json.loads(request.body))))

    def close(self) -> None:
        if hasattr(self, "_batcher"):
            self._batcher.close()
