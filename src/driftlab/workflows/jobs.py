"""Settings into a job: everything that can be read, built and refused before the first call."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from driftlab import credentials
from driftlab.analysis.differences import flatten
from driftlab.config.validation import build_plugin, build_section
from driftlab.errors import DriftlabError
from driftlab.evidence import layout
from driftlab.files.text import encoding_notes
from driftlab.hashing import canonical_json, hash_json
from driftlab.providers.base import Provider
from driftlab.records import Case, Request, RunInfo, WireRequest
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.settings import MAX_TRIALS, SAMPLING, Settings
from driftlab.tasks.base import Task
from driftlab.version import __version__

_CREDENTIAL_NAME = re.compile(r"(api[_-]?key|authorization|password|secret|access_token)$", re.I)


@dataclass(frozen=True)
class Job:
    """One run, ready to send. It can be pickled, so its provider is built where it runs."""

    settings: Settings
    task: Task
    cases: tuple[Case, ...]
    inputs: Mapping[str, str]
    requests: Mapping[str, WireRequest]
    labels: Mapping[str, Any]
    not_sent: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    filler: frozenset[str] = frozenset()  # ids of cases that only add load, and are not the task's

    @property
    def calls(self) -> int:
        return len(self.cases) * (self.settings.repeats + self.settings.warmup)


def plan_job(settings: Settings) -> Job:
    credentials.register(os.environ.get(str(settings.provider.get("api_key_env"))))
    _refuse_secrets("A setting", canonical_json(recorded_config(settings)))
    for name, value in flatten(settings.provider):
        if isinstance(value, str) and _CREDENTIAL_NAME.search(name):
            raise DriftlabError(
                f"provider.{name} looks like a credential, which would be written to the bundle. "
                "Remove it: keys belong in the environment or .env."
            )
    build_provider(settings)  # a mistyped key should not wait for a corpus to be indexed
    task = build_plugin("task", settings.task, Task)
    with encoding_notes() as encodings:
        workload = task.prepare(build_section("retriever", settings.retriever, RetrieverSettings))
    paths = {f.name: getattr(task, f.name) for f in fields(task) if f.init}
    absolute = {name: str(path) for name, path in paths.items() if isinstance(path, Path)}
    settings = settings.model_copy(update={"task": settings.task | absolute})
    job = job_for(settings, task, workload.cases, workload.inputs)
    return replace(job, notes=(*encodings.values(), *workload.warnings))


def job_for(
    settings: Settings, task: Task, cases: Sequence[Case], inputs: Mapping[str, str]
) -> Job:
    if not cases or len({case.id for case in cases}) < len(cases):
        raise DriftlabError(f"Task {task.name} must give at least one case, each with its own id.")
    if len(cases) * (settings.repeats + settings.warmup) > MAX_TRIALS:
        raise DriftlabError(
            f"{len(cases):,} cases x {settings.repeats:,} repeats is over the limit of "
            f"{MAX_TRIALS:,} trials for one run. Lower repeats, or split the cases."
        )
    provider = build_provider(settings)
    asked = {name: getattr(settings, name) for name in SAMPLING}
    not_sent: dict[str, Any] = {
        k: v for k, v in asked.items() if v is not None and k in provider.unsupported
    }
    sent = asked | dict.fromkeys(not_sent)
    requests = {case.id: provider.prepare(Request(case.messages, **sent)) for case in cases}
    for case in cases:
        _refuse_secrets(f"Case {case.id}", requests[case.id].body + canonical_json(case.expected))
    labels = {
        "model": provider.model,
        "provider": provider.name,
        "task_type": task.name,
        **sent,
        "concurrency": settings.concurrency,
        "repeats": settings.repeats,
    }
    inputs = {**inputs, "dataset_hash": dataset_hash(cases)}
    return Job(settings, task, tuple(cases), inputs, requests, labels, not_sent)


def build_provider(settings: Settings) -> Provider:
    return build_plugin("provider", settings.provider, Provider)


def new_info(job: Job, reply_format: str) -> RunInfo:
    return RunInfo(
        id=layout.new_id("run"),
        created=layout.timestamp(),
        labels=job.labels,
        config=recorded_config(job.settings),
        planned=len(job.cases) * job.settings.repeats,
        reply_format=reply_format,
        tolerance_pct=job.settings.tolerance_pct,
        not_sent=job.not_sent,
        inputs=job.inputs,
        versions=versions(),
        notes=job.notes,
    )


def recorded_config(settings: Settings) -> dict[str, Any]:
    config = settings.model_dump()
    if isinstance(url := config["provider"].get("base_url"), str):
        config["provider"]["base_url"] = credentials.redact_urls(url)
    return config


def dataset_hash(cases: Sequence[Case]) -> str:
    ordered = sorted(cases, key=lambda case: case.id)
    return hash_json([[case.id, case.prompt, case.expected] for case in ordered])


def versions() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    return {"driftlab": __version__, "python": platform.python_version(), "system": system}


def spare_calls(planned: int, max_calls: int | None, shares: int) -> list[int | None]:
    """What `max_calls` leaves for retries, in equal shares, so jobs need not share a counter."""
    if max_calls is None:
        return [None] * shares
    if planned > max_calls:
        raise DriftlabError(
            f"This needs {planned:,} calls, over max_calls={max_calls}. Nothing was sent. "
            "Raise max_calls, or lower repeats or the number of cases."
        )
    each, left = divmod(max_calls - planned, shares)
    return [each + (share < left) for share in range(shares)]


def _refuse_secrets(what: str, text: str) -> None:
    if credentials.redact(text) != text:
        raise DriftlabError(
            f"{what} contains the value of an API key, which would be written to the bundle. "
            "Remove it: keys belong in the environment or .env."
        )
