"""`driftlab run`: one job, or a sweep of them under one parent."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from driftlab.analysis.names import facets, full_names
from driftlab.analysis.sweep import sweep_rows, sweep_verdict
from driftlab.config.compose import Composition, compose
from driftlab.errors import DriftlabError
from driftlab.evidence import layout
from driftlab.evidence.storage import write_text
from driftlab.phrases import count_of, shell_path
from driftlab.tracking.entries import halted_entry, sweep_entry
from driftlab.tracking.messages import RunRef
from driftlab.views.junit import junit_xml
from driftlab.views.report import sweep_report
from driftlab.views.terminal import dry_run_text
from driftlab.workflows.execute import Placement, execute
from driftlab.workflows.finish import Finisher, load_baseline
from driftlab.workflows.jobs import Job, build_provider, plan_job, recorded_config, spare_calls
from driftlab.workflows.outcome import Observer, Outcome
from driftlab.workflows.session import Session, top_ref


def run(
    overrides: Sequence[str] = (),
    *,
    sweep: bool = False,
    config_dir: str | Path | None = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """Run with Hydra overrides such as "task=sql", and return an outcome for each job.

    Bad input raises `DriftlabError` before any call. After that, a job that stops has the
    verdict "error", and the other jobs go on. A dry run returns no outcomes.
    """
    with Session(observer) as session:
        composition = compose(overrides, sweep=sweep, config_dir=config_dir)
        return run_composition(composition, session)


def run_composition(composition: Composition, session: Session) -> list[Outcome]:
    first = composition.jobs[0]
    dry = any(settings.dry_run for settings in composition.jobs)
    if not dry:
        write_junit(first.gate.junit, None)
    if first.tracking.enabled and not dry:
        session.tracker.start()
    jobs = [plan_job(settings) for settings in composition.jobs]
    calls = sum(job.calls for job in jobs)
    caps = [job.settings.max_calls for job in jobs if job.settings.max_calls is not None]
    spares = spare_calls(calls, min(caps, default=None), len(jobs))
    if dry:
        session.observer.show(
            dry_run_text([(job.labels, job.not_sent, job.requests) for job in jobs])
        )
        session.observer.note(f"Dry run: {_size(jobs)}. Nothing was sent.")
        return []

    places = []
    for job, spare in zip(jobs, spares, strict=True):
        baseline = load_baseline(job.settings.baseline, job.cases)
        places.append(Placement(baseline=baseline, spare_calls=spare))
        if composition.launcher is None or composition.launcher.name == "joblib":
            build_provider(job.settings).check()  # a cluster's workers have keys of their own
            Finisher.of(job.settings, baseline)
    session.observer.note(f"About to make {_size(jobs)}.")
    if composition.is_sweep:
        outcomes = _sweep(composition, jobs, places, session)
    else:
        outcomes = [execute(jobs[0], places[0], session)[0]]
    write_junit(first.gate.junit, outcomes)
    return session.with_mlflow_ids(outcomes)


def write_junit(path: str | None, outcomes: Sequence[Outcome] | None) -> None:
    """With no outcomes yet, it proves the path and replaces any earlier, green result."""
    if not path:
        return
    jobs = [(o.labels, o.summary, o.error) for o in outcomes or ()]
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(
            Path(path), junit_xml(jobs or [({"model": "driftlab"}, None, "It did not finish.")])
        )
    except OSError as error:
        raise DriftlabError(f"Cannot write gate.junit={path}: {error.strerror}.") from None


def _size(jobs: list[Job]) -> str:
    calls = count_of(sum(job.calls for job in jobs), "call")
    if len(jobs) > 1:
        return f"{calls} in {len(jobs)} jobs"
    settings = jobs[0].settings
    warmup = f" after {count_of(settings.warmup, 'warm-up')}" if settings.warmup else ""
    return f"{calls} ({count_of(len(jobs[0].cases), 'case')} x {settings.repeats} repeats{warmup})"


def _sweep(
    composition: Composition, jobs: list[Job], places: list[Placement], session: Session
) -> list[Outcome]:
    settings, sweep_id = jobs[0].settings, layout.new_id("sweep")
    varied = [
        key for key, value in jobs[0].labels.items() if any(j.labels[key] != value for j in jobs)
    ]
    name = f"sweep · {composition.preset or ' x '.join(varied) or count_of(len(jobs), 'job')}"
    ref = top_ref(settings.tracking, sweep_id, name, "sweep")
    parent = ref or RunRef(sweep_id, name, "sweep", settings.tracking.experiment)
    names = full_names([facets(job.labels, recorded_config(job.settings)) for job in jobs])
    places = [replace(p, parent=parent, name=n) for p, n in zip(places, names, strict=True)]
    session.open(ref)
    try:
        if composition.launcher:
            from driftlab.workflows.parallel import launch_jobs

            outcomes = launch_jobs(composition.launcher, jobs, places, session)
        else:
            outcomes = [execute(job, p, session)[0] for job, p in zip(jobs, places, strict=True)]
    except BaseException as error:
        verdict = "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
        session.log(ref, lambda: halted_entry(verdict))
        raise

    rows = sweep_rows([outcome.summary for outcome in outcomes if outcome.summary])
    stopped = [
        {"name": name, **outcome.labels, "verdict": outcome.verdict, "error": outcome.error}
        for name, outcome in zip(names, outcomes, strict=True)
        if outcome.summary is None
    ]
    verdict = sweep_verdict(rows, stopped)
    report = sweep_report(rows, stopped, verdict)
    session.log(ref, lambda: sweep_entry(rows, stopped, verdict, report))
    if rows:
        path = save_report(settings.output_dir, sweep_id, report)
        session.observer.note(f"Sweep report: {shell_path(path)}")
    return outcomes


def save_report(output_dir: str, id_: str, report: str) -> Path:
    """A report that belongs to no one bundle."""
    path = Path(output_dir, f"{id_}.html")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, report)
    return path
