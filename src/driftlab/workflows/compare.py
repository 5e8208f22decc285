"""`driftlab compare`: stored runs against the first of them, and against each other."""

from collections.abc import Sequence
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.approvals import require_approval
from driftlab.bundle.reader import read_info
from driftlab.config.compose import compose
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.core.settings import Functions
from driftlab.reports.report import comparison_report
from driftlab.reports.results.comparison import compare_runs
from driftlab.reports.tables import comparison_switches, switch_rows
from driftlab.stats.criteria import Criteria
from driftlab.stats.segment_changes import compared_segments
from driftlab.tracking.entries import comparison_entry
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.run.outputs import save_report, save_tables
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.scorers import SCORING_KEYS, LoadedScorers, judge_log_path
from driftlab.workflows.run.session import Session, top_level_ref
from driftlab.workflows.stored.baseline import (
    READER_KEYS,
    baseline_key,
    common_reader,
    missing_scorer_warnings,
    reader_from_settings,
    require_a_decision,
    require_known_paths,
    rescore_together,
)
from driftlab.workflows.stored.find import RunName, find_bundles
from driftlab.workflows.stored.sealed import load_for_rescoring
from driftlab.workflows.stored.status import approvals_of, sealed_status

_SETTINGS = (
    "baseline_key",
    "change_level",
    "allow_missing_cases",
    *("gate.allow_alerts", "gate.allow_truncated"),
    *("gate.max_accuracy_drop", "gate.max_latency_p95_ms"),
    *READER_KEYS,
    *SCORING_KEYS,
    "output_dir",
    "tracking.",
)


def compare(
    runs: Sequence[RunName],
    overrides: Sequence[str] = (),
    *,
    levels: Functions | None = None,
    checks: Functions | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Verify stored runs, and test whether the later ones have changed from the first.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`. The first is the
            baseline.
        overrides: Settings as on the command line, such as "change_level=answer".
        levels: Your own rules for sameness, as functions by name.
        checks: Your own checks of one reply, as functions by name.
        observer: Receives notes and progress.

    Returns:
        The object that `driftlab compare --json` prints. Its `comparisons` have the form of a
        summary's `comparison`. `matrix` has each level's agreement between the `runs`, and
        `cross_provider` says for each case whether their commonest replies are `consistent`.

    Example:
        driftlab.compare(["approved", "runs/today"])["verdict"]
    """
    require_allowed_overrides(overrides, _SETTINGS, "compare")
    with Session(observer) as session:
        settings = compose(overrides, levels=levels, checks=checks).jobs[0]
        given, own = reader_from_settings(settings), LoadedScorers.of(settings)
        if settings.tracking.enabled:
            session.tracker.start()
        key = baseline_key(settings)
        with find_bundles(runs, session.tracker, approver=key.id if key else None) as found:
            folders = [bundle.folder for bundle in found.bundles]
            if len(folders) == 1 and (packed := found.bundles[0].baseline):
                folders.insert(0, packed.folder)
            if len(folders) < 2:
                raise DriftlabError("A comparison needs two runs or more. Give the baseline first.")
            named = common_reader([read_info(folder).reader for folder in folders], given).decisions
            runs_read = (load_for_rescoring(folder, given=named) for folder in folders)
            loaded, sealed = zip(*runs_read, strict=True)
            warnings: list[str] = []
            approvals = [approvals_of(folder, warnings) for folder in folders]
            if key:
                require_approval(folders[0], key)
        require_a_decision(settings, loaded, given.decisions)
        own.require_fillable(result.case for run in loaded for result in run.cases)
        comparison_id = layout.new_id("comparison")
        with own.in_use(judge_log_path(settings, comparison_id)) as scoring:
            alike = rescore_together(loaded, given, scorers=scoring.scorers)
            require_known_paths(alike)
            criteria, gate = Criteria.of(settings), settings.gate.model_dump()
            result = compare_runs(alike, criteria, gate, scoring.scorers)
        result["judge"] = scoring.judge_usage()
        warnings += missing_scorer_warnings([run.info for run in loaded], scoring.scorers)
        warnings += scoring.warnings()
        for run, summary, approved in zip(result["runs"], sealed, approvals, strict=True):
            run |= sealed_status(summary) | {"approvals": approved}
        for candidate, comparison in zip(loaded[1:], result["comparisons"], strict=True):
            comparison["segments"] = compared_segments(candidate, comparison, loaded[0])
            comparison["warnings"] += warnings
        judging = [
            o for o in overrides if not o.lstrip("+").startswith(("output_dir", "tracking."))
        ]
        report = comparison_report(result, list(map(redact_urls, judging)))
        name = "compare · " + " vs ".join(run["name"] for run in result["runs"])[:200]
        ref = top_level_ref(settings.tracking, comparison_id, name, "comparison")
        session.log(ref, lambda: comparison_entry(result, report))
        path = save_report(settings.output_dir, comparison_id, report)
        table = {"switch": switch_rows(comparison_switches(result))}
        save_tables(path.parent, f"_{comparison_id}", table)
        return result | {"report": str(path)}
