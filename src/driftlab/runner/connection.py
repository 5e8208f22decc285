"""An open provider, with the parser and the tools that the runner's threads use with it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from driftlab.core.credentials import redact_value
from driftlab.core.errors import (
    DriftlabError,
    FatalProviderError,
    ProviderError,
    RejectedRequestError,
    ReplyNotFoundError,
)
from driftlab.core.records import Exchange, Price, RawResponse, Step, WireRequest
from driftlab.protocols.prices import listed_cost
from driftlab.protocols.steps import read_steps
from driftlab.providers.base import Provider
from driftlab.runner.toolbox import Toolbox


@dataclass
class Connection:
    provider: Provider
    reply_format: str
    facts: Mapping[str, Any]  # metadata for the bundle, such as `endpoint` and server version
    toolbox: Toolbox
    unload_before_attempt: bool  # whether the model is unloaded before each attempt
    price: Price | None = None
    has_replied: bool = False

    @property
    def runs_in_caller_thread(self) -> bool:
        """Whether sequential calls must run in the caller's thread, as test fixtures expect."""
        return self.provider.subject_kind == "function"

    def send(self, request: WireRequest) -> RawResponse | ProviderError:
        """Make one attempt. Errors are returned, not raised, so that each one is recorded."""
        try:
            return self.provider.send(request)
        except ProviderError as error:
            return error
        except DriftlabError as error:
            return FatalProviderError(str(error))
        except (Exception, SystemExit) as error:
            return FatalProviderError(
                f"The {self.provider.name} provider raised {type(error).__name__}: {error}"
            )

    def read(self, raw: RawResponse) -> tuple[Step, ...]:
        """Parse a response into steps. Raise `ProviderError` if it holds no reply."""
        try:
            steps = read_steps(self.reply_format, raw)
        except ReplyNotFoundError as error:
            if self.has_replied:
                raise
            # No response has had a reply where the settings say, so the settings are wrong.
            raise RejectedRequestError(
                str(error), http_status=raw.http_status, body=raw.body
            ) from None
        self.has_replied = True
        return steps

    def listed_cost(self, raw: RawResponse, exchange: Exchange) -> float | None:
        price, usage = self.price, exchange.reply and exchange.reply.usage
        if not (price and price.listing and usage and usage.input_tokens):
            return None
        return listed_cost(price.listing, self.reply_format, raw.body, usage)


@contextmanager
def connect(
    provider: Provider,
    reply_format: str,
    toolbox: Toolbox,
    price: Price | None,
    *,
    unload_before_attempt: bool = False,
) -> Iterator[Connection]:
    with closing(provider):
        provider.check()
        yield Connection(
            provider,
            reply_format,
            redact_value(provider.open()),
            toolbox,
            unload_before_attempt,
            price,
        )
