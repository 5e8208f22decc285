"""`driftlab resume`: finish a run, or a whole sweep, and repeat no recorded call."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from driftlab.bundle.lock import exclusive_lock
from driftlab.bundle.reading_rules import with_current_settings
from driftlab.config.compose import with_overrides
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of
from driftlab.core.records import Run
from driftlab.core.settings import Settings
from driftlab.runner.budget import Budget
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.workflows.run.costs import budgets, spent_in
from driftlab.workflows.run.execute import execute
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.finish_sweep import finish_sweep
from driftlab.workflows.run.jobs import Job, spare_calls
from driftlab.workflows.run.outcome import Observer, Outcome, all_verdicts
from driftlab.workflows.run.outputs import clearing_gate_files, write_gate_files
from driftlab.workflows.run.planning import plan_job
from driftlab.workflows.run.session import Session
from driftlab.workflows.run.sweep_plans import SweepPlan, bundles_of, find_sweep
from driftlab.workflows.stored import resume_run
from driftlab.workflows.stored.baseline import load_baseline
from driftlab.workflows.stored.find import RunName, find_resumable
from driftlab.workflows.stored.resume_run import PendingResume

_Prepare = Callable[[Path], tuple[PendingResume | Outcome, Settings]]


def resume(
    run: RunName,
    overrides: Sequence[str] = (),
    *,
    replace_cut_off: bool = False,
    observer: Observer | None = None,
) -> Outcome:
    """Finish an interrupted run or sweep, making only its missing and failed calls.

    Args:
        run: A bundle folder, a zip, an MLflow run id, or a sweep's id or output folder.
        overrides: Settings that leave the requests alone, such as "max_calls=500".
        replace_cut_off: Whether a new trial takes the place of each that was cut off inside a tool
            that writes. That tool may then act a second time. The bundle keeps both trials.
        observer: Receives notes and progress.

    Returns:
        Its `Outcome`. A sweep's has the worst verdict, and each job's outcome under `jobs`.

    Example:
        driftlab.resume("runs/run_20261225T093000123Z_4f9a1c").verdict
    """
    with Session(observer) as session, clearing_gate_files(overrides):
        prepare = partial(
            resume_run.prepare_resume,
            overrides=overrides,
            session=session,
            replace_cut_off=replace_cut_off,
        )
        if sweep := find_sweep(run, session.tracker):
            return _resume_sweep(sweep, overrides, prepare, session)
        return resume_one(run, prepare, session)


def resume_one(run: RunName, prepare: _Prepare, session: Session) -> Outcome:
    """Find a run's bundle, and finish it. `prepare` says what is left to do."""
    with find_resumable(run) as bundle, exclusive_lock(bundle.folder):
        outcome = _resume_run(bundle.folder, prepare, session)
        return session.with_mlflow_ids([replace(outcome, bundle=Path(bundle.shown))])[0]


def _resume_run(folder: Path, prepare: _Prepare, session: Session) -> Outcome:
    work, settings = prepare(folder)
    if isinstance(work, Outcome):
        session.observer.note("This run is complete already, so no call was made.")
        outcome = work
    else:
        parent = work.stored.info.parent  # whose cap it shares
        family = bundles_of(parent.id, [folder.parent]).values() if parent else [folder]
        (budget,) = budgets([work.job], spent=_spent(settings, list(family)))
        outcome = work.execute(spare_calls(work.calls, settings.max_calls, 1)[0], budget)
    write_gate_files(settings.gate, [outcome])
    return outcome


def _resume_sweep(
    plan: SweepPlan, overrides: Sequence[str], prepare: _Prepare, session: Session
) -> Outcome:
    with ExitStack() as held:
        if plan.file.exists():
            held.enter_context(exclusive_lock(plan.file))
        folders = plan.bundles()
        steps: dict[int, Outcome | PendingResume | Job] = {}
        for number in range(len(plan.names)):
            if folder := folders.get(number):
                held.enter_context(exclusive_lock(folder))
                steps[number], settings = prepare(folder)
            elif plan.configs:
                steps[number] = job = _plan_unstarted_job(plan, number, overrides)
                settings = job.settings
        write_gate_files(settings.gate, None)

        todo = {n: step for n, step in steps.items() if not isinstance(step, Outcome)}
        jobs = [step if isinstance(step, Job) else step.job for step in todo.values()]
        calls = sum(step.calls for step in todo.values())
        spares = spare_calls(calls, settings.max_calls, max(len(jobs), 1))
        job_budgets = budgets(jobs, spent=_spent(settings, list(folders.values())))
        baselines = {
            n: _checked_baseline(step) for n, step in todo.items() if isinstance(step, Job)
        }
        done = f"{len(steps) - len(todo)} of {count_of(len(plan.names), 'job')}"
        session.observer.note(f"Complete already: {done}. To make: {count_of(calls, 'call')}.")

        with session.parent(settings.tracking, plan.id, plan.name, "sweep", is_new=False) as (
            parent,
            ref,
        ):
            for (number, step), spare, budget in zip(
                todo.items(), spares, job_budgets, strict=False
            ):
                place = plan.place(number, parent)
                if isinstance(step, Job):
                    place = replace(
                        place, baseline=baselines[number], spare_calls=spare, budget=budget
                    )
                    steps[number] = execute(step, place, session)
                else:
                    steps[number] = _resume_job(step, spare, budget, session)
        finished = {n: step for n, step in steps.items() if isinstance(step, Outcome)}
        outcomes = finish_sweep(plan, finished, ref, session)
    write_gate_files(settings.gate, outcomes)
    lost = ["incomplete"] * (len(outcomes) < len(plan.names))
    verdict = worst_verdict([*all_verdicts(outcomes), *lost])
    whole = Outcome(plan.id, {}, verdict, None, jobs=tuple(session.with_mlflow_ids(outcomes)))
    return session.with_mlflow_ids([whole])[0]


def _plan_unstarted_job(plan: SweepPlan, number: int, overrides: Sequence[str]) -> Job:
    config = {**plan.configs[number], "output_dir": str(plan.output_dir(number))}
    resume_run.require_changeable(config, overrides)
    settings = with_overrides(with_current_settings(config), overrides)
    resume_run.require_credentials(config, settings)
    job = plan_job(settings)
    if moved := [
        name for name, digest in plan.inputs[number].items() if job.inputs.get(name) != digest
    ]:
        raise DriftlabError(
            f"Cannot resume, as {moved[0]} of the job {plan.names[number]} has changed since the "
            "sweep began. Restore its inputs, or start a new sweep."
        )
    return job


def _checked_baseline(job: Job) -> Run | None:
    """Raise for anything that would stop the job, and load its baseline."""
    job.require_ready()
    return RunFinisher.of(job.settings, load_baseline(job.settings, job.cases, job.reader)).baseline


def _resume_job(
    work: PendingResume, spare: int | None, budget: Budget | None, session: Session
) -> Outcome:
    """Resume one job of a sweep. If it cannot go on, the others still do."""
    try:
        return work.execute(spare, budget)
    except DriftlabError as error:
        info = work.stored.info
        outcome = Outcome(info.id, info.labels, "error", work.folder, error=redact_urls(str(error)))
        session.observer.finished(outcome)
        return outcome


def _spent(settings: Settings, folders: Sequence[Path]) -> float:
    return 0.0 if settings.max_cost_usd is None else sum(map(spent_in, folders))
