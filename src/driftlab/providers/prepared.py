"""Builds a run's requests before its first call, and labels the run by what they contain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftlab.core.records import MODEL_CALL, Case, DecisionSettings, Tool, WireRequest
from driftlab.core.records.runs import SubjectInfo
from driftlab.core.resources import shipped_config
from driftlab.core.settings import SAMPLING, Settings
from driftlab.protocols.request_labels import sent_labels
from driftlab.providers._attachments import require_files_sent, with_images
from driftlab.providers.base import Provider


@dataclass(frozen=True, kw_only=True)
class PreparedRequests:
    subject: SubjectInfo
    labels: Mapping[str, Any]  # the model, the provider, and the sampling settings that are sent
    reply_format: str
    requests: Mapping[str, WireRequest]  # by case id
    not_sent: Mapping[str, Any]  # settings that this provider cannot take
    notes: tuple[str, ...] = ()


def prepare_requests(
    provider: Provider,
    cases: Sequence[Case],
    settings: Settings,
    tools: tuple[Tool, ...],
    decisions: DecisionSettings,
) -> PreparedRequests:
    """Build each case's request. This needs no key and no network."""
    subject = SubjectInfo(provider.subject_kind, called=True, on_the_wire=True)
    asked = {name: getattr(settings, name) for name in SAMPLING}
    not_sent: dict[str, Any] = {
        k: v for k, v in asked.items() if v is not None and k in provider.unsupported
    }
    sampling = asked | dict.fromkeys(not_sent)
    labels = {"model": provider.model, "provider": provider.name} | sampling
    requests = {}
    for case in cases:
        requests[case.id] = provider.request_for_case(with_images(case, provider), sampling, tools)
        require_files_sent(case, requests[case.id], provider)
    overruled = {k: v for k, v in sent_labels(requests.values()).items() if v != labels[k]}
    notes = []
    if subject == MODEL_CALL:
        notes = [
            f"The request has {'no single ' + name if value is None else f'{name}={value}'}, "
            f"though the setting is {labels[name]}. The run is labelled by the request."
            for name, value in overruled.items()
        ]
    else:  # a function or service is not expected to take the default settings
        defaults = shipped_config("config")
        not_sent = {name: value for name, value in not_sent.items() if value != defaults[name]}
    if not provider.receives_history() and any(len(case.messages) > 1 for case in cases):
        notes.append(
            f"Only the last message of each case reaches your {subject.kind}, without any system "
            "prompt, examples or history. To get them, have it take `messages`."
        )
    return PreparedRequests(
        subject=subject,
        labels=labels | overruled,
        reply_format=provider.recorded_format(decisions),
        requests=requests,
        not_sent=not_sent,
        notes=(*notes, *provider.setting_warnings()),
    )
