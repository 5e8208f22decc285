"""`driftlab history`: whether and when the checks of one workflow changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from driftlab.analysis.criteria import Criteria
from driftlab.analysis.history.account import account
from driftlab.analysis.history.checks import Check, evidence_in, why_no_evidence
from driftlab.analysis.history.tally import Tally
from driftlab.analysis.names import run_name
from driftlab.analysis.segment_changes import Members, changed_segments, segment_ids
from driftlab.analysis.warnings import tolerance_in_force
from driftlab.config.compose import compose
from driftlab.counting.metrics import score_case, score_run
from driftlab.counting.shapes import Summary
from driftlab.errors import DriftlabError, UnfinishedError
from driftlab.evidence import layout
from driftlab.evidence.reading_rules import READING_RULES
from driftlab.phrases import count_of
from driftlab.records import ReaderSettings, Run
from driftlab.sameness.judging import judged
from driftlab.settings import Settings
from driftlab.tasks.reader import read_outputs
from driftlab.tracking.history_entry import history_entry
from driftlab.views.history import history_report
from driftlab.workflows.baseline import (
    READING_KEYS,
    common_reader,
    given_reader,
    require_a_decision,
)
from driftlab.workflows.history_sources import (
    Source,
    chosen,
    in_order,
    moment_of,
    require_one_workflow,
)
from driftlab.workflows.locate import RunName, gathered
from driftlab.workflows.outcome import Observer
from driftlab.workflows.outputs import save_report
from driftlab.workflows.overrides import require_only
from driftlab.workflows.session import Session, top_ref
from driftlab.workflows.standing import approvals_of, standing
from driftlab.workflows.stored_runs import to_read_again

_SETTINGS = (
    *("change_level", "allow_missing_cases", "gate.allow_alerts", "gate.allow_truncated"),
    *(*READING_KEYS, "output_dir", "tracking."),
)
_UNFINISHED = "it never finished"


def history(
    runs: Sequence[RunName],
    overrides: Sequence[str] = (),
    *,
    since: str | date | None = None,
    where: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """The object that `history --json` prints. Each bundle is verified first.

    `since` and `where` keep the checks from that time on, and those with these labels.
    """
    require_only(overrides, _SETTINGS, "history")
    start = None if since is None else moment_of(str(since))
    if since is not None and start is None:
        raise DriftlabError(f"--since {since} is no date. Write it as 2026-06-01.")
    with Session(observer) as session:
        settings = compose(overrides).jobs[0]
        if settings.tracking.enabled:
            session.tracker.start()
        with gathered(runs, session.tracker, in_place=True) as found:
            sources = chosen(in_order(found), start, where or {})
            require_one_workflow([source for source in sources if source.info])
            result = _judged(sources, _as_checked(settings, sources, overrides))
        report, history_id = history_report(result), layout.new_id("history")
        name = "history · " + run_name([s.info for s in sources if s.info][-1].labels)
        ref = top_ref(settings.tracking, history_id, name, "history")
        session.log(ref, lambda: history_entry(result, report))
        path = save_report(settings.output_dir, history_id, report)
        session.settle()
        logged = session.logged.get(history_id)
        return result | {"report": str(path), "mlflow_run_id": logged and logged.run_id}


def _judged(sources: Sequence[Source], settings: Settings) -> dict[str, Any]:
    infos = [source.info for source in sources if source.info]
    given, criteria = given_reader(settings), Criteria.of(settings)
    reader = common_reader([info.reader for info in infos], given)
    tolerance_pct = infos[-1].tolerance_pct
    tally = Tally(criteria.counted, tolerance_pct)
    checks: list[Check] = []
    folders: list[Path] = []
    own: dict[str, dict[str, Any]] = {}
    segments: dict[str, Members] = {}
    warnings: list[str] = []
    imported, copies, previous = defaultdict[Any, list[Counter[int]]](list), 0, None
    for check, folder, _ in sources:
        try:
            if folder is None:
                raise UnfinishedError
            run, sealed, metrics = _read(folder, reader, tolerance_pct)
        except UnfinishedError:
            checks.append(replace(check, gap=_UNFINISHED))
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
            check, verdict=sealed["verdict"], metrics=metrics, gap=why_no_evidence(run, previous)
        )
        cases = {} if check.gap else tally.add(len(checks), run)
        checks.append(replace(check, **evidence_in(run, cases, criteria)))
        folders.append(folder)
        own[check.run_id] = standing(sealed) | {"approvals": approvals_of(folder, warnings)}
        segments[check.run_id] = segment_ids(run.info, cases)
        previous = run
    if previous:
        require_a_decision(settings, [previous], reader.decisions)
        warnings += tolerance_in_force(previous)
    result = account(checks, tally, criteria, lambda place: to_read_again(folders[place])[0])
    for row in result["checks"]:
        row |= own.get(row["run_id"], {"alerts": [], "cost_usd": None, "approvals": []})
    for change in result["changes"]:
        changed = {case["id"] for case in change["cases"]}
        change["segments"] = changed_segments(segments[change["confirmed_run"]], changed)
    result["warnings"] += warnings
    if copies:
        result["warnings"].append(f"Left out: {count_of(copies, 'copy')} of an imported check.")
    return result


def _read(
    folder: Path, reader: ReaderSettings, tolerance_pct: float
) -> tuple[Run, Summary, Mapping[str, float | None]]:
    """The run as `reader` and today's rules read it, its sealed summary, and its metrics."""
    run, summary = to_read_again(folder)
    info = replace(run.info, reader=reader, tolerance_pct=tolerance_pct)
    if run.info.rules == READING_RULES and run.info == info:
        return run, summary, summary["metrics"]
    run = judged(read_outputs(replace(run, info=info)))
    scores = [score_case(result, reader) for result in run.cases]
    return run, summary, score_run(scores, run.trials)


def _as_checked(
    settings: Settings, sources: Sequence[Source], overrides: Sequence[str]
) -> Settings:
    """Unless they are given, these are as the latest check had them."""
    config = [source.info for source in sources if source.info][-1].config
    given = {override.partition("=")[0].lstrip("+") for override in overrides}
    names = {"change_level", "allow_missing_cases"} & config.keys() - given
    return Settings.model_validate(settings.model_dump() | {name: config[name] for name in names})
