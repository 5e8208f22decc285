"""Plans every job of a run or sweep, refuses the whole if any is bad, and then runs them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.lock import exclusive_lock
from driftlab.config.compose import Composition, refuse_oversized_sweep
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of
from driftlab.core.resources import mlflow_run_hint
from driftlab.reports.terminal import dry_run_text
from driftlab.reports.wording.run_names import full_names, naming_settings
from driftlab.tasks.forms import Rewordings
from driftlab.tracking.prompt_registry import fetch_prompt
from driftlab.workflows.run.costs import budgets, describe_cost, max_judge_calls
from driftlab.workflows.run.execute import JobContext, execute
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.finish_sweep import finish_sweep
from driftlab.workflows.run.jobs import Job, recorded_config, spare_calls
from driftlab.workflows.run.outcome import Outcome
from driftlab.workflows.run.outputs import write_gate_files
from driftlab.workflows.run.planning import plan_job
from driftlab.workflows.run.session import Session
from driftlab.workflows.run.sweep_plans import SweepPlan
from driftlab.workflows.stored.baseline import load_baseline


def run_composition(
    composition: Composition,
    session: Session,
    plan: Callable[..., Job] = plan_job,
) -> list[Outcome]:
    registry = cache(partial(fetch_prompt, tracker=session.tracker))
    first = composition.jobs[0]
    dry = any(settings.dry_run for settings in composition.jobs)
    if not dry:
        write_gate_files(first.gate, None)
    cap = min((s.max_calls for s in composition.jobs if s.max_calls is not None), default=None)
    jobs, calls, rewordings = [], 0, Rewordings()
    for settings in composition.jobs:
        try:
            jobs.append(plan(settings, registry=registry, rewordings=rewordings))
        except DriftlabError as error:
            if not dry:
                write_gate_files(first.gate, None, redact_urls(str(error)))
            raise
        calls += jobs[-1].calls
        refuse_oversized_sweep(calls, cap, len(composition.jobs) - len(jobs))
    spares = spare_calls(calls, cap, len(jobs))
    baselines = [load_baseline(job.settings, job.cases, job.reader) for job in jobs]
    job_budgets = budgets(jobs, apart=bool(composition.launcher))
    if dry:
        session.observer.show(
            dry_run_text(
                [(job.labels, job.prepared.not_sent, job.prepared.requests) for job in jobs]
            )
        )
        for note in dict.fromkeys(note for job in jobs for note in job.notes + job.prepared.notes):
            session.observer.note(f"Warning: {note}")
        session.observer.note(f"Dry run: {_size(jobs)}. Nothing was sent. {describe_cost(jobs)}")
        return []

    places = []
    for job, spare, baseline, budget in zip(jobs, spares, baselines, job_budgets, strict=True):
        places.append(JobContext(baseline=baseline, spare_calls=spare, budget=budget))
        if composition.launcher is None or composition.launcher.name == "joblib":
            job.require_ready()  # a cluster's workers have keys of their own
            RunFinisher.of(job.settings, baseline)
    if hint := mlflow_run_hint():
        session.observer.note(hint)
    session.observer.note(f"About to make {_size(jobs)}.")
    if composition.is_sweep:
        outcomes = _sweep(composition, jobs, places, session)
    else:
        outcomes = [execute(jobs[0], places[0], session)]
    write_gate_files(first.gate, outcomes)
    return session.with_mlflow_ids(outcomes)


def _size(jobs: list[Job]) -> str:
    most = sum(map(max_judge_calls, jobs))
    judge = f", and at most {most:,} to the judge (usually about three for each distinct reply)"
    return _own_calls(jobs) + (judge if most else "")


def _own_calls(jobs: list[Job]) -> str:
    calls = count_of(sum(job.calls for job in jobs), "call")
    most = sum(job.most_calls for job in jobs)
    if any(job.settings.gate.stop_early for job in jobs):
        calls = f"at most {most:,} calls"
    elif any(job.max_steps for job in jobs):
        calls = f"from {calls.partition(' ')[0]} to {most:,} calls"
    if len(jobs) > 1:
        return f"{calls} in {len(jobs)} jobs"
    settings = jobs[0].settings
    warmup = f" after {count_of(settings.warmup, 'warm-up')}" if settings.warmup else ""
    forms = sum(bool(case.form) for case in jobs[0].cases)
    cases = count_of(len(jobs[0].cases) - forms, "case")
    cases += f" and {count_of(forms, 'perturbed form')}," * bool(forms)
    return f"{calls} ({cases} x {settings.repeats} repeats{warmup})"


def _sweep(
    composition: Composition, jobs: list[Job], places: list[JobContext], session: Session
) -> list[Outcome]:
    settings, sweep_id = jobs[0].settings, layout.new_id("sweep")
    varied = [
        key for key, value in jobs[0].labels.items() if any(j.labels[key] != value for j in jobs)
    ]
    name = f"sweep · {composition.preset or ' x '.join(varied) or count_of(len(jobs), 'job')}"
    configs = [recorded_config(job.settings) for job in jobs]
    names = full_names(
        [naming_settings(job.labels, c) for job, c in zip(jobs, configs, strict=True)]
    )
    folder = Path(settings.output_dir)
    plan = SweepPlan(sweep_id, name, folder, names, configs, [job.inputs for job in jobs])
    plan.save()
    with exclusive_lock(plan.file):
        with session.parent(settings.tracking, sweep_id, name, "sweep", folder=folder) as (
            parent,
            ref,
        ):
            places = [
                replace(place, parent=parent, name=names[number], jobs=tuple(names), job=number)
                for number, place in enumerate(places)
            ]
            if composition.launcher:
                from driftlab.workflows.run.parallel import launch_jobs

                outcomes = launch_jobs(composition.launcher, jobs, places, session)
            else:
                outcomes = [execute(job, p, session) for job, p in zip(jobs, places, strict=True)]
        return finish_sweep(plan, dict(enumerate(outcomes)), ref, session)
