"""Rebuilds the job of a bundle that is to be resumed, from its stored requests and cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from driftlab.bundle.reader import Plan
from driftlab.bundle.reading_rules import READING_RULES, with_current_reader
from driftlab.config.validation import with_changes
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import some_of
from driftlab.core.settings import SAMPLING, Settings
from driftlab.core.version import __version__
from driftlab.protocols.request_labels import sent_labels
from driftlab.providers.prepared import PreparedRequests
from driftlab.tasks.reader import checker_from_settings
from driftlab.workflows.run.jobs import Job
from driftlab.workflows.run.perturbing import unperturbed
from driftlab.workflows.run.planning import plan_job
from driftlab.workflows.run.provider_setup import build_provider


def rebuild_job(plan: Plan, settings: Settings, overrides: Sequence[str], given: Job | None) -> Job:
    """`given` is the job that `driftlab.measure` planned again, with its function and cases."""
    info, check = with_current_reader(plan.info), None
    new_provider = given.new_provider if given else partial(build_provider, settings)
    new_provider().case_columns()  # a function that is gone is refused before the bundle is opened
    moved = any(override.startswith("task.") for override in overrides)
    if given:
        _require_same_inputs(plan, given, requests=info.rules == READING_RULES)
        check = given.check
    # Another release may word a task's instructions otherwise, so only our own can be held to them.
    elif moved or (info.rules == READING_RULES and info.versions["driftlab"] == __version__):
        planned = None
        with suppress(*([] if moved else [DriftlabError])):  # its input files may be gone
            planned = plan_job(unperturbed(settings))
        if planned:
            _require_same_inputs(plan, planned, requests=info.rules == READING_RULES)
            check = planned.check
    if check is None and checker_from_settings(info.reader) is None:
        # Replies are checked against the database, or by a plug-in, which must be here too.
        no_cases = {"task.cases": None, "task.prompt": "?"} if info.reader.kind == "sql" else {}
        planned = plan_job(
            with_changes(unperturbed(settings), no_cases | {"swap": {}} if no_cases else {})
        )
        _require_same_inputs(plan, planned, requests=False, only=("database_hash", "schema_hash"))
        check = planned.check

    labels = {name: info.labels[name] for name in ("model", "provider", *SAMPLING)}
    prepared = PreparedRequests(
        subject=info.subject,
        labels=labels | sent_labels(plan.requests.values()),
        reply_format=info.reply_format,
        requests=plan.requests,
        not_sent=info.not_sent,
    )
    cases, task_name = tuple(plan.cases.values()), info.labels["task_type"]
    job = Job(settings, new_provider, prepared, cases, info.inputs, task_name, info.reader, check)
    return replace(job, max_steps=info.max_steps, price=info.price)


def _require_same_inputs(
    plan: Plan, job: Job, *, requests: bool, only: Sequence[str] | None = None
) -> None:
    causes = [
        f"{name} differs"
        for name, digest in plan.info.inputs.items()
        if job.inputs.get(name) != digest and (only is None or name in only)
    ]
    before, now = (plan.requests, job.prepared.requests) if requests else ({}, {})
    before = {id_: each for id_, each in before.items() if id_ in now or not plan.cases[id_].form}
    if ids := sorted(before.keys() ^ now.keys()):
        causes.append(f"cases were added or removed ({some_of(ids)})")
    if ids := [id_ for id_ in before if id_ in now and before[id_].hash != now[id_].hash]:
        causes.append(f"the request for {some_of(ids)} differs")
    if causes:
        raise DriftlabError(
            f"Cannot resume, as its inputs have changed: {'; '.join(causes)}. "
            "Restore them, or start a new run."
        )
