"""`driftlab report`: rebuild the HTML report from bundles, and export their tables as CSV."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.storage import write_text
from driftlab.reports.export import write_csv
from driftlab.reports.report import run_report, sweep_report
from driftlab.reports.results.flat_rows import (
    case_rows,
    field_rows,
    sensitivity_rows,
    step_rows,
    trial_rows,
)
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.tables import sweep_tables
from driftlab.stats.sweep import JobDigest
from driftlab.workflows.run.finish_sweep import compare_switches
from driftlab.workflows.run.outputs import save_tables
from driftlab.workflows.stored.find import RunName, find_folders, require_outside_bundles
from driftlab.workflows.stored.sealed import load_as_it_stands
from driftlab.workflows.stored.status import approvals_of

_OPTIONAL_TABLES = {
    "fields.csv": field_rows,
    "steps.csv": step_rows,
    "sensitivity.csv": sensitivity_rows,
}


def report(runs: Sequence[RunName], output: str | Path | None = None) -> list[Path]:
    """Rebuild the HTML report of stored runs, and export their cases, trials and fields as CSV.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`. Several give one
            report of them all, and one of each.
        output: The folder to write to. The default is under `reports/`.

    Returns:
        The paths that were written.

    Example:
        driftlab.report(["runs"], "review")
    """
    with find_folders(runs) as folders:
        loaded = [load_as_it_stands(folder) for folder in folders]
        approvals = {
            run.info.id: [] if layout.is_open(folder) else approvals_of(folder, summary["warnings"])
            for folder, (run, summary) in zip(folders, loaded, strict=True)
        }
    name = Path(loaded[0][0].info.id).name if len(loaded) == 1 else layout.new_id("sweep")
    target = Path(output or Path("reports", name)).resolve()
    require_outside_bundles(target)
    target.mkdir(parents=True, exist_ok=True)

    pages = {
        f"{Path(run.info.id).name}.html": run_report(run, summary, approvals[run.info.id])
        for run, summary in loaded
    }
    tables: list[Path] = []
    if len(loaded) == 1:
        pages = {"report.html": pages.popitem()[1]}
    else:
        jobs = [(summary, JobDigest.of(run)) for run, summary in loaded]
        sweep = summarize_sweep(compare_switches(jobs, lambda at: loaded[at][0]))
        tables = save_tables(target, "", sweep_tables(sweep))
        pages = {"report.html": sweep_report(sweep, "{}.html", approvals), **pages}
    for page, html in pages.items():
        write_text(target / page, html)

    named = [({"run_id": run.info.id, **run.info.labels}, run, summary) for run, summary in loaded]
    write_csv(target / "cases.csv", [(labels, case_rows(run, s)) for labels, run, s in named])
    write_csv(target / "trials.csv", [(labels, trial_rows(run)) for labels, run, _ in named])
    for table, rows_of in _OPTIONAL_TABLES.items():
        if found := [(labels, rows_of(s)) for labels, _, s in named if any(rows_of(s))]:
            write_csv(target / table, found)
            tables.append(target / table)
    return [target / name for name in (*pages, "cases.csv", "trials.csv")] + tables
