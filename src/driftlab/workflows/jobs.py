"""Settings into a job: everything that can be read, built and refused before the first call."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from driftlab import credentials
from driftlab.analysis.differences import flatten
from driftlab.config.decisions import split_task
from driftlab.config.validation import build_plugin, build_section
from driftlab.errors import DriftlabError
from driftlab.evidence import layout
from driftlab.files.text import encoding_notes
from driftlab.hashing import canonical_json
from driftlab.providers.base import Provider
from driftlab.records import Case, ReaderSettings, RunInfo, dataset_hash
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.settings import MAX_TRIALS, Settings
from driftlab.subjects.base import LiveSubject, Subject
from driftlab.subjects.model_call import ModelCall
from driftlab.tasks.base import Task
from driftlab.tasks.reader import Check, reader_settings
from driftlab.version import __version__

PLUG_INS = ("provider", "task")
_CREDENTIAL_NAME = re.compile(r"(api[_-]?key|authorization|password|secret|access_token)$", re.I)


@dataclass(frozen=True)
class Job:
    """One run, ready to send. It can be pickled, to reach the worker of a cluster."""

    settings: Settings
    subject: LiveSubject
    cases: tuple[Case, ...]
    inputs: Mapping[str, str]
    task_name: str
    reader: ReaderSettings
    check: Check | None  # the task's own, where `reader` is not enough
    notes: tuple[str, ...] = ()
    filler: frozenset[str] = frozenset()  # ids of cases that only add load, and are not the task's

    @property
    def calls(self) -> int:
        return len(self.cases) * (self.settings.repeats + self.settings.warmup)

    @property
    def labels(self) -> dict[str, Any]:
        first = {name: self.subject.labels[name] for name in ("model", "provider")}
        load = {"concurrency": self.settings.concurrency, "repeats": self.settings.repeats}
        return {**first, "task_type": self.task_name, **self.subject.labels, **load}


def plan_job(settings: Settings) -> Job:
    credentials.register(os.environ.get(str(settings.provider.get("api_key_env"))))
    for name, value in flatten(settings.provider):
        if isinstance(value, str) and _CREDENTIAL_NAME.search(name):
            raise DriftlabError(
                f"provider.{name} looks like a credential, which would be written to the bundle. "
                "Remove it: keys belong in the environment or .env."
            )
    _refuse_secrets("A setting", canonical_json(recorded_config(settings)))
    build_provider(settings)  # a mistyped key should not wait for a corpus to be indexed
    own, decisions = split_task(settings.task)
    task = build_plugin("task", own, Task)
    with encoding_notes() as encodings:
        workload = task.prepare(build_section("retriever", settings.retriever, RetrieverSettings))
    paths = {f.name: getattr(task, f.name) for f in fields(task) if f.init}
    absolute = {name: str(path) for name, path in paths.items() if isinstance(path, Path)}
    settings = settings.model_copy(update={"task": settings.task | absolute})
    subject = _subject(settings, workload.cases, task.name)
    inputs = {name: str(digest) for name, digest in workload.inputs.items()}
    inputs["dataset_hash"] = dataset_hash(workload.cases)
    reader, cases = reader_settings(task, decisions), tuple(workload.cases)
    notes = (*encodings.values(), *workload.warnings)
    return Job(settings, subject, cases, inputs, task.name, reader, task.check, notes)


def varied(job: Job, settings: Settings, cases: Sequence[Case]) -> Job:
    """The same task, with other settings and cases."""
    return replace(
        job,
        settings=settings,
        subject=_subject(settings, cases, job.task_name),
        cases=tuple(cases),
        inputs={**job.inputs, "dataset_hash": dataset_hash(cases)},
        notes=(),
    )


def _subject(settings: Settings, cases: Sequence[Case], task_name: str) -> LiveSubject:
    if not cases or len({case.id for case in cases}) < len(cases):
        raise DriftlabError(f"Task {task_name} must give at least one case, each with its own id.")
    if len(cases) * (settings.repeats + settings.warmup) > MAX_TRIALS:
        raise DriftlabError(
            f"{len(cases):,} cases x {settings.repeats:,} repeats is over the limit of "
            f"{MAX_TRIALS:,} trials for one run. Lower repeats, or split the cases."
        )
    subject = ModelCall.of(partial(build_provider, settings), cases, settings)
    for case in cases:
        sent = subject.requests[case.id].body
        _refuse_secrets(f"Case {case.id}", sent + canonical_json(case.expected))
    return subject


def build_provider(settings: Settings) -> Provider:
    return build_plugin("provider", settings.provider, Provider)


def new_info(
    subject: Subject,
    settings: Settings,
    reader: ReaderSettings,
    inputs: Mapping[str, str],
    planned: int,
) -> RunInfo:
    return RunInfo(
        id=layout.new_id("run"),
        created=layout.timestamp(),
        labels=subject.labels,
        config=recorded_config(settings),
        planned=planned,
        reply_format=subject.reply_format,
        tolerance_pct=settings.tolerance_pct,
        subject=subject.info,
        reader=reader,
        rules=layout.RULES,
        not_sent=subject.not_sent,
        inputs=inputs,
        versions=versions(),
        notes=subject.notes,
    )


def job_info(job: Job) -> RunInfo:
    planned = len(job.cases) * job.settings.repeats
    info = new_info(job.subject, job.settings, job.reader, job.inputs, planned)
    return replace(info, labels=job.labels, notes=job.notes + info.notes)


def recorded_config(settings: Settings) -> dict[str, Any]:
    config = settings.model_dump()
    return config | {name: credentials.redact_settings(config[name]) for name in PLUG_INS}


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
