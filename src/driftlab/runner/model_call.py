"""Calls to a provider: a model, or the user's own function or service."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from driftlab.core.credentials import redact_value
from driftlab.core.errors import (
    DriftlabError,
    FatalProviderError,
    NoReplyThereError,
    ProviderError,
    RejectedRequestError,
)
from driftlab.core.records import (
    MODEL_CALL,
    Case,
    DecisionSettings,
    RawResponse,
    Request,
    Step,
    SubjectInfo,
    Tool,
    ToolRequest,
    WireRequest,
)
from driftlab.core.resources import shipped_config
from driftlab.core.settings import SAMPLING, Settings
from driftlab.protocols.dialects import DIALECTS
from driftlab.protocols.request_labels import sent_labels, strings_in
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.protocols.steps import read_steps
from driftlab.providers.base import Provider
from driftlab.providers.own_system import OwnSystem
from driftlab.runner.connection import Connection, LiveSubject
from driftlab.runner.toolbox import Toolbox


@dataclass(frozen=True, kw_only=True)
class ModelCall(LiveSubject):
    # Each is built where it runs, since it may hold a connection.
    new_provider: Callable[[], Provider]
    new_toolbox: Callable[[], Toolbox] = Toolbox
    unload: bool

    @classmethod
    def of(
        cls,
        new_provider: Callable[[], Provider],
        cases: Sequence[Case],
        settings: Settings,
        tools: tuple[Tool, ...],
        decisions: DecisionSettings,
    ) -> Self:
        provider = new_provider()
        asked = {name: getattr(settings, name) for name in SAMPLING}
        not_sent: dict[str, Any] = {
            k: v for k, v in asked.items() if v is not None and k in provider.unsupported
        }
        given = asked | dict.fromkeys(not_sent)
        labels = {"model": provider.model, "provider": provider.name} | given
        if isinstance(provider, OwnSystem):
            info = SubjectInfo(provider.kind, True, True)
            reply_format = str(ReturnedFormat.of(provider.reply_field, decisions))
            requests = {case.id: provider.request_for(case) for case in cases}
            defaults = shipped_config("config")  # which no one asked to be sent
            not_sent = {name: value for name, value in not_sent.items() if value != defaults[name]}
            notes = list(_unheard(provider, cases))
        else:
            info, reply_format = MODEL_CALL, provider.reply_format
            requests = {case.id: _prepared(provider, case, given, tools) for case in cases}
            notes = []
        overruled = {k: v for k, v in sent_labels(requests.values()).items() if v != labels[k]}
        notes += [
            f"The request has {'no single ' + name if value is None else f'{name}={value}'}, "
            f"though the setting is {labels[name]}. The run is labelled by the request."
            for name, value in overruled.items()
            if info is MODEL_CALL
        ]
        return cls(
            info=info,
            labels=labels | overruled,
            reply_format=reply_format,
            requests=requests,
            not_sent=not_sent,
            notes=tuple(notes),
            new_provider=new_provider,
            unload=settings.unload,
        )

    def check(self) -> None:
        self.new_provider().check()
        self.new_toolbox()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with closing(self.new_provider()) as provider:
            provider.check()
            yield _Open(provider, self, self.new_toolbox(), redact_value(provider.open()))


def _prepared(
    provider: Provider, case: Case, sampling: dict[str, Any], tools: tuple[Tool, ...]
) -> WireRequest:
    """Refuses a plug-in that would drop the tools, or whose requests cannot be carried on."""
    if not tools and not case.turns:
        return provider.prepare(Request(case.messages, **sampling))
    kind: Any = ToolRequest if tools else Request
    request = provider.prepare(kind(case.messages, **sampling, **{"tools": tools} if tools else {}))
    body, dialect = json.loads(request.body), DIALECTS.get(provider.reply_format)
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
    return request


def _unheard(provider: OwnSystem, cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if case.turns:
            raise DriftlabError(
                f"Case {case.id} has `turns`, which only a model can be sent. Give your "
                f"{provider.kind} a history as `messages`, or hold the conversation inside it."
            )
    if not provider.takes_history and any(len(case.messages) > 1 for case in cases):
        yield (
            f"Only the last message of each case reaches your {provider.kind}, without any system "
            "prompt, examples or history. To get them, have it take `messages`."
        )


@dataclass
class _Open(Connection):
    provider: Provider
    subject: ModelCall
    toolbox: Toolbox
    facts: Mapping[str, Any]
    _has_replied: bool = False

    @property
    def runs_in_place(self) -> bool:
        return self.subject.info.kind == "function"

    def ready_thread(self) -> None:
        self.provider.ready_thread()

    def ready_call(self) -> None:
        if self.subject.unload:
            self.provider.unload()

    def send(self, request: WireRequest) -> RawResponse | ProviderError:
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
        try:
            steps = read_steps(self.subject.reply_format, raw)
        except NoReplyThereError as error:
            if self._has_replied:
                raise
            raise RejectedRequestError(
                str(error), http_status=raw.http_status, body=raw.body
            ) from None
        self._has_replied = True
        return steps
