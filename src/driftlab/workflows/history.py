"""`driftlab history`: whether and when the checks of one workflow changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.reader import read_labels
from driftlab.bundle.reading_rules import READING_RULES
from driftlab.config.compose import compose
from driftlab.config.validation import with_changes
from driftlab.core.errors import DriftlabError, UnfinishedError
from driftlab.core.human_labels import of_several_runs
from driftlab.core.phrases import count_of
from driftlab.core.records import Run
from driftlab.core.settings import Functions, Settings
from driftlab.reports.history import history_report
from driftlab.reports.results.history import history_result
from driftlab.reports.wording.run_names import run_name
from driftlab.reports.wording.warnings import tolerance_in_force
from driftlab.scoring.judges import Rulings
from driftlab.scoring.judging import score_pairs_and_checks
from driftlab.scoring.scorers import Scorers
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.metrics import score_case, score_run
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.checks import HistoryCheck, evidence_in, why_no_evidence
from driftlab.stats.history.counts import OutcomeCounts
from driftlab.stats.segment_changes import Members, changed_segments, segment_ids
from driftlab.tasks.reader import read_outputs
from driftlab.tracking.history_entry import history_entry
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.run.outputs import save_report
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.scorers import SCORING_KEYS, LoadedScorers, judge_log_path
from driftlab.workflows.run.session import Session, top_level_ref
from driftlab.workflows.stored.baseline import (
    READER_KEYS,
    common_reader,
    common_scoring,
    missing_scorer_warnings,
    reader_from_settings,
    require_a_decision,
    require_known_paths,
)
from driftlab.workflows.stored.find import RunName, find_bundles
from driftlab.workflows.stored.history_checks import (
    CheckSource,
    checks_in_order,
    filter_checks,
    parse_time,
    require_one_workflow,
)
from driftlab.workflows.stored.sealed import load_for_rescoring
from driftlab.workflows.stored.status import approvals_of, sealed_status

_SETTINGS = (
    *("change_level", "allow_missing_cases", "gate.allow_alerts", "gate.allow_truncated"),
    *(*READER_KEYS, *SCORING_KEYS, "output_dir", "tracking."),
)


def history(
    runs: Sequence[RunName],
    overrides: Sequence[str] = (),
    *,
    since: str | date | None = None,
    where: Mapping[str, Any] | None = None,
    levels: Functions | None = None,
    checks: Functions | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Verify a series of runs of one workflow, and find whether and when it changed.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`.
        overrides: Settings as on the command line, such as "change_level=answer".
        since: Leave out the runs before this date or time.
        where: Keep only the runs with these labels, such as {"model": "gpt-5.4"}.
        levels: Your own rules for sameness, as functions by name.
        checks: Your own checks of one reply, as functions by name.
        observer: Receives notes and progress.

    Returns:
        The object that `driftlab history --json` prints. It has a `verdict` with its `reason`, any
        `doubt` that keeps the latest checks from clearing, and the `detectable_change`: the share
        of replies that would be found half of the time. Each of its `changes` has its `kind` (step,
        unsteady or gradual), its first, confirming and previous runs, the `rates`, `cases` and
        `fields` that moved, and what `also_changed`. Each of its `checks` has a `status`, and a
        `distance`: about the share of its replies that are not the usual ones.

    Example:
        driftlab.history(["checks"], since="2026-06-01")["changes"]
    """
    require_allowed_overrides(overrides, _SETTINGS, "history")
    start = None if since is None else parse_time(str(since))
    if since is not None and start is None:
        raise DriftlabError(f"--since {since} is no date. Write it as 2026-06-01.")
    with Session(observer) as session:
        settings = compose(overrides, levels=levels, checks=checks).jobs[0]
        if settings.tracking.enabled:
            session.tracker.start()
        with find_bundles(runs, session.tracker, in_place=True) as found:
            sources = filter_checks(checks_in_order(found), start, where or {})
            require_one_workflow([source for source in sources if source.info])
            settings, history_id = (
                _with_latest_settings(settings, sources, overrides),
                layout.new_id("history"),
            )
            own = LoadedScorers.of(settings)
            with own.in_use(judge_log_path(settings, history_id)) as scoring:
                result = _analyze_checks(sources, settings, own, scoring.scorers)
        result["judge"] = scoring.judge_usage()
        result["warnings"] += scoring.warnings()
        report = history_report(result)
        name = "history · " + run_name([s.info for s in sources if s.info][-1].labels)
        ref = top_level_ref(settings.tracking, history_id, name, "history")
        session.log(ref, lambda: history_entry(result, report))
        path = save_report(settings.output_dir, history_id, report)
        session.settle()
        logged = session.logged.get(history_id)
        return result | {"report": str(path), "mlflow_run_id": logged and logged.run_id}


def _analyze_checks(
    sources: Sequence[CheckSource], settings: Settings, loaded: LoadedScorers, scorers: Scorers
) -> dict[str, Any]:
    infos = [source.info for source in sources if source.info]
    given, criteria = reader_from_settings(settings), Criteria.of(settings)
    reader = common_reader([info.reader for info in infos], given)
    tolerance_pct = infos[-1].tolerance_pct
    common = common_scoring(infos)
    warnings = missing_scorer_warnings(infos, scorers)
    if not scorers.rulings and (judge := common(infos[0]).judge):
        scorers = replace(scorers, rulings=Rulings(judge.name))
    labels = (label for source in sources if source.folder for label in read_labels(source.folder))
    scorers = replace(scorers, human_labels=of_several_runs(labels))
    is_scored_anew = loaded.has_any or bool(scorers.human_labels)
    tally = OutcomeCounts(criteria, scorers, reader, tolerance_pct)

    def read(folder: Path) -> tuple[Run, Summary, Mapping[str, float | None]]:
        """Return the run as today's rules read it, its sealed summary, and its metrics."""
        run, summary = load_for_rescoring(folder, given=reader.decisions)
        info = replace(common(run.info), reader=reader, tolerance_pct=tolerance_pct)
        if run.info.rules == READING_RULES and run.info == info and not is_scored_anew:
            return run, summary, summary["metrics"]
        loaded.require_fillable(result.case for result in run.cases)
        run = score_pairs_and_checks(read_outputs(replace(run, info=info)), scorers)
        return run, summary, score_run([score_case(r, run.info) for r in run.cases], run.trials)

    checks: list[HistoryCheck] = []
    folders: list[Path] = []
    own: dict[str, dict[str, Any]] = {}
    segments: dict[str, Members] = {}
    imported, copies, previous = defaultdict[Any, list[Counter[int]]](list), 0, None
    for check, folder, _ in sources:
        try:
            if folder is None:
                raise UnfinishedError
            run, sealed, metrics = read(folder)
        except UnfinishedError:
            checks.append(replace(check, gap=Doubt("unfinished")))
            folders.append(Path())
            continue
        if not run.info.subject.called and check.timed:
            # Three imports of one bad day would confirm it, also if its log grew in between.
            replies = Counter(hash((trial.case_id, trial.output)) for trial in run.trials)
            alike = imported[check.time, str(check.labels)]
            if any(replies <= earlier for earlier in alike):
                copies += 1
                continue
            alike.append(replies)
        check = replace(
            check,
            verdict=sealed["verdict"],
            metrics=metrics,
            sealed_metrics=sealed["metrics"],
            gap=why_no_evidence(run, previous),
        )
        cases = {} if check.gap else tally.add(len(checks), run)
        checks.append(replace(check, **evidence_in(run, cases, criteria)))
        folders.append(folder)
        own[check.run_id] = sealed_status(sealed) | {"approvals": approvals_of(folder, warnings)}
        segments[check.run_id] = segment_ids(run.info, cases)
        previous = run
    if previous:
        require_a_decision(settings, [previous], reader.decisions)
        require_known_paths([read(next(f for f in folders if f.name))[0], previous])
        warnings += tolerance_in_force(previous)
    result = history_result(
        checks,
        tally,
        criteria,
        lambda at: load_for_rescoring(folders[at], given=reader.decisions)[0],
    )
    for row in result["checks"]:
        row |= own.get(
            row["run_id"], {"alerts": [], "flipped_cases": [], "cost_usd": None, "approvals": []}
        )
    for change in result["changes"]:
        moved = {case["id"] for case in change["cases"]}
        change["segments"] = changed_segments(segments[change["confirmed_run"]], moved)
    result["warnings"] += warnings
    if copies:
        result["warnings"].append(f"Left out: {count_of(copies, 'copy')} of an imported check.")
    return result


def _with_latest_settings(
    settings: Settings, sources: Sequence[CheckSource], overrides: Sequence[str]
) -> Settings:
    """Take what counts as a change from the latest check's settings, unless it is given."""
    config = [source.info for source in sources if source.info][-1].config
    given = {override.partition("=")[0].lstrip("+") for override in overrides}
    names = {"change_level", "allow_missing_cases"} & config.keys() - given
    return with_changes(settings, {name: config[name] for name in names})
