"""One request to a provider, sent again for each repeat."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from driftlab.credentials import redact_value
from driftlab.errors import DriftlabError, FatalProviderError, ProviderError
from driftlab.providers.base import Provider
from driftlab.records import MODEL_CALL, Case, RawResponse, Reply, Request, WireRequest
from driftlab.replies import read_reply
from driftlab.request_facts import sent_labels
from driftlab.settings import SAMPLING, Settings
from driftlab.subjects.base import Connection, LiveSubject


@dataclass(frozen=True, kw_only=True)
class ModelCall(LiveSubject):
    new_provider: Callable[[], Provider]  # built where it runs, since it may hold a connection
    unload: bool

    @classmethod
    def of(
        cls, new_provider: Callable[[], Provider], cases: Sequence[Case], settings: Settings
    ) -> Self:
        provider = new_provider()
        asked = {name: getattr(settings, name) for name in SAMPLING}
        not_sent: dict[str, Any] = {
            k: v for k, v in asked.items() if v is not None and k in provider.unsupported
        }
        given = asked | dict.fromkeys(not_sent)
        requests = {case.id: provider.prepare(Request(case.messages, **given)) for case in cases}
        labels = {"model": provider.model, "provider": provider.name} | given
        overruled = {k: v for k, v in sent_labels(requests.values()).items() if v != labels[k]}
        notes = [
            f"The request has {'no single ' + name if value is None else f'{name}={value}'}, "
            f"though the setting is {labels[name]}. The run is labelled by the request."
            for name, value in overruled.items()
        ]
        return cls(
            info=MODEL_CALL,
            labels=labels | overruled,
            reply_format=provider.reply_format,
            requests=requests,
            not_sent=not_sent,
            notes=tuple(notes),
            new_provider=new_provider,
            unload=settings.unload,
        )

    def check(self) -> None:
        self.new_provider().check()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with closing(self.new_provider()) as provider:
            provider.check()
            yield _Open(provider, self.requests, self.unload, redact_value(provider.open()))


@dataclass
class _Open(Connection):
    provider: Provider
    requests: Mapping[str, WireRequest]
    unload: bool
    facts: Mapping[str, Any]

    def ready_thread(self) -> None:
        self.provider.ready_thread()

    def ready_call(self) -> None:
        if self.unload:
            self.provider.unload()

    def send(self, case_id: str) -> RawResponse | ProviderError:
        try:
            return self.provider.send(self.requests[case_id])
        except ProviderError as error:
            return error
        except DriftlabError as error:
            return FatalProviderError(str(error))
        except (Exception, SystemExit) as error:
            return FatalProviderError(
                f"The {self.provider.name} provider raised {type(error).__name__}: {error}"
            )

    def read(self, raw: RawResponse) -> Reply:
        return read_reply(self.provider.reply_format, raw)
