"""Ends a sweep: compares its jobs in a report, in CSV and in its MLflow parent run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from driftlab.core.phrases import shell_path
from driftlab.core.records import Run
from driftlab.reports.report import sweep_report
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.tables import sweep_tables
from driftlab.reports.wording.run_names import distinct_names
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.counting.summary_types import Summary, SwitchRow
from driftlab.stats.counting.upper_limits import gates_accuracy_drop
from driftlab.stats.matching import paired_cases
from driftlab.stats.sweep import JobDigest, Jobs
from driftlab.tracking.entries import sweep_entry
from driftlab.tracking.messages import RunRef
from driftlab.workflows.run.outcome import Outcome, reporting_view_errors, sealed_jobs
from driftlab.workflows.run.outputs import save_report, save_tables
from driftlab.workflows.run.session import Session
from driftlab.workflows.run.sweep_plans import SweepPlan
from driftlab.workflows.stored.baseline import rescore_together
from driftlab.workflows.stored.sealed import load_for_rescoring


def finish_sweep(
    plan: SweepPlan, by_job: Mapping[int, Outcome], ref: RunRef | None, session: Session
) -> list[Outcome]:
    outcomes = list(by_job.values())
    with reporting_view_errors("the table of switches", session.observer):
        outcomes = with_switches(outcomes)
    stopped = [
        {
            "name": plan.names[job],
            **outcome.labels,
            "verdict": outcome.verdict,
            "error": outcome.error,
        }
        for job, outcome in by_job.items()
        if outcome.summary is None
    ]
    sweep = summarize_sweep(sealed_jobs(outcomes), stopped)
    with reporting_view_errors("the sweep's report", session.observer):
        report = sweep_report(sweep)
        session.log(ref, lambda: sweep_entry(sweep, report))
        if sweep.rows:
            path = save_report(str(plan.folder), plan.id, report)
            save_tables(plan.folder, f"_{plan.id}", sweep_tables(sweep))
            session.observer.note(f"Sweep report: {shell_path(path)}")
    if stopped or any(row.summary["trials"]["failed"] for row in sweep.rows):
        session.observer.note(
            f"To finish the sweep: driftlab resume {shell_path(plan.folder / plan.id)}"
        )
    else:
        plan.file.unlink(missing_ok=True)
    return outcomes


def with_switches(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Add each job's row of the switch table. Bundles that stayed on a cluster are left out."""
    here = [o for o in outcomes if o.summary and o.bundle and o.bundle.is_dir()]
    jobs = compare_switches(
        sealed_jobs(here), lambda at: load_for_rescoring(Path(str(here[at].bundle)))[0]
    )
    found = {summary["run_id"]: digest for summary, digest in jobs}
    return [replace(o, _digest=found.get(o.run_id, o._digest)) for o in outcomes]


def compare_switches(jobs: Jobs, load: Callable[[int], Run]) -> list[tuple[Summary, JobDigest]]:
    """Compare each job with its `baseline`, or else the first that differs only in its model."""
    names, firsts = distinct_names([summary["facets"] for summary, _ in jobs]), dict[str, int]()
    load, found = lru_cache(maxsize=2)(load), []
    for at, (summary, digest) in enumerate(jobs):
        first, row = firsts.setdefault(digest.setup, at), None
        # Its other gates say nothing of a switch.
        checks = summary["gate"]["checks"] if summary["gate"] else []
        gate = (
            summary["gate"]["verdict"] if summary["gate"] and gates_accuracy_drop(checks) else None
        )
        if (against := summary["comparison"]) and "switch" in against:
            baseline, facts = against["baseline"], against["switch"]
            row = SwitchRow(baseline=baseline, candidate=names[at], switch=facts, gate=gate)
        elif jobs[first][1].model != digest.model:
            from driftlab.stats.switch import switch_facts

            old, new = rescore_together([load(first), load(at)])
            facts = switch_facts(old, new, paired_cases(old, new), RULES_ONLY.context(old, new))
            row = SwitchRow(baseline=names[first], candidate=names[at], switch=facts, gate=gate)
        found.append((summary, replace(digest, switch=row)))
    return found
