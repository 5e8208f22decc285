"""`driftlab history`: whether and when the checks of one workflow changed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.analysis.comparison import Criteria
from driftlab.analysis.history.account import WORKFLOW, account
from driftlab.analysis.history.checks import Check, evidence_in, why_no_evidence
from driftlab.analysis.history.dates import read_dates
from driftlab.analysis.history.tally import Tally
from driftlab.analysis.metrics import score_case, score_run
from driftlab.analysis.names import run_name
from driftlab.analysis.segment_changes import Members, changed_segments, segment_ids
from driftlab.analysis.shapes import Summary
from driftlab.config.compose import compose
from driftlab.errors import BundleError, DriftlabError, UnfinishedError
from driftlab.evidence import layout
from driftlab.evidence.reader import read_info
from driftlab.formats.storage import damage_at
from driftlab.phrases import count_of, some_of
from driftlab.records import ReaderSettings, Run, RunInfo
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
from driftlab.workflows.locate import Gathered, RunName, gathered
from driftlab.workflows.outcome import Observer
from driftlab.workflows.outputs import save_report
from driftlab.workflows.overrides import require_only
from driftlab.workflows.session import Session, top_ref
from driftlab.workflows.standing import approvals_of, standing
from driftlab.workflows.stored_runs import to_read_again

_SETTINGS = (
    *("change_level", "allow_missing_cases", "gate.allow_truncated"),
    *(*READING_KEYS, "output_dir", "tracking."),
)
_UNFINISHED = "it never finished"


class _Source(NamedTuple):
    check: Check
    folder: Path | None = None
    info: RunInfo | None = None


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
    start = None if since is None else _moment(str(since))
    if since is not None and start is None:
        raise DriftlabError(f"--since {since} is no date. Write it as 2026-06-01.")
    with Session(observer) as session:
        settings = compose(overrides).jobs[0]
        if settings.tracking.enabled:
            session.tracker.start()
        with gathered(runs, session.tracker, in_place=True) as found:
            sources = _chosen(_in_order(found), start, where or {})
            _require_one_workflow([source.check for source in sources if source.info])
            result = _judged(sources, _as_checked(settings, sources, overrides))
        report, history_id = history_report(result), layout.new_id("history")
        name = "history · " + run_name([s.info for s in sources if s.info][-1].labels)
        ref = top_ref(settings.tracking, history_id, name, "history")
        session.log(ref, lambda: history_entry(result, report))
        path = save_report(settings.output_dir, history_id, report)
        session.settle()
        logged = session.logged.get(history_id)
        return result | {"report": str(path), "mlflow_run_id": logged and logged.run_id}


def _judged(sources: Sequence[_Source], settings: Settings) -> dict[str, Any]:
    infos = [source.info for source in sources if source.info]
    given, criteria = given_reader(settings), Criteria.of(settings)
    reader = common_reader([info.reader for info in infos], given)
    tally = Tally(criteria.counted, infos[-1].tolerance_pct)
    checks: list[Check] = []
    folders: list[Path] = []
    own: dict[str, dict[str, Any]] = {}
    segments: dict[str, Members] = {}
    warnings: list[str] = []
    imported, copies, previous = set[Any](), 0, None
    for check, folder, _ in sources:
        try:
            if folder is None:
                raise UnfinishedError
            run, sealed, metrics = _read(folder, reader)
        except UnfinishedError:
            checks.append(replace(check, gap=_UNFINISHED))
            folders.append(Path())
            continue
        if not run.info.subject.called and check.timed:
            # Three imports of one bad day would confirm it.
            replies = hash(tuple((trial.case_id, trial.output) for trial in run.trials))
            if (copy := (check.time, str(check.labels), replies)) in imported:
                copies += 1
                continue
            imported.add(copy)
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


def _read(folder: Path, reader: ReaderSettings) -> tuple[Run, Summary, Mapping[str, float | None]]:
    """The run as `reader` and today's rules read it, its sealed summary, and its metrics."""
    run, summary = to_read_again(folder)
    if run.info.rules == layout.RULES and run.info.reader == reader:
        return run, summary, summary["metrics"]
    run = judged(read_outputs(replace(run, info=replace(run.info, reader=reader))))
    scores = [score_case(result, reader) for result in run.cases]
    return run, summary, score_run(scores, run.trials)


def _as_checked(
    settings: Settings, sources: Sequence[_Source], overrides: Sequence[str]
) -> Settings:
    """Unless they are given, these are as the latest check had them."""
    config = [source.info for source in sources if source.info][-1].config
    given = {override.partition("=")[0].lstrip("+") for override in overrides}
    names = {"change_level", "allow_missing_cases"} & config.keys() - given
    return Settings.model_validate(settings.model_dump() | {name: config[name] for name in names})


def _in_order(found: Gathered) -> list[_Source]:
    sources = {
        run_id: _Source(Check(run_id, datetime.fromtimestamp(started, UTC), params))
        for run_id, (started, params) in found.unfinished.items()
    }
    for bundle in found.bundles:
        try:
            info = read_info(bundle.folder)
            with damage_at(layout.RUN):
                check = _check(info)
        except BundleError as error:
            raise BundleError(f"{bundle.folder} does not verify: {error}.") from None
        if not (info.parent and info.parent.kind == "diagnosis"):  # a probe is no check
            sources[info.id] = _Source(check, bundle.folder, info)
    dated = _dated(list(sources.values()))
    return list(_by_label(sorted(dated, key=lambda s: (s.check.time, s.check.run_id))))


def _check(info: RunInfo) -> Check:
    created = datetime.fromisoformat(info.created).astimezone(UTC)
    if info.subject.called:
        return Check(info.id, created, info.labels)
    # A log that was grouped by its dates has them as labels.
    grouped = (value for name, value in info.labels.items() if name not in WORKFLOW)
    own = next(filter(None, (_moment(str(v)) for v in (info.recorded, *grouped))), None)
    return Check(info.id, own or created, info.labels, timed=own is not None)


def _dated(sources: list[_Source]) -> list[_Source]:
    """Only all of a label's values together can tell its days from its months."""
    for name in dict.fromkeys(n for s in sources for n in s.check.labels if n not in WORKFLOW):
        values = {
            place: str(source.check.labels[name])
            for place, source in enumerate(sources)
            if not source.check.timed and name in source.check.labels
        }
        dates = read_dates(name, values.values())
        for place, value in values.items():
            if value in dates:
                check = replace(sources[place].check, time=dates[value], timed=True)
                sources[place] = sources[place]._replace(check=check)
    return sources


def _by_label(sources: Sequence[_Source]) -> Iterator[_Source]:
    """The groups of one log with no times go by their labels, with day 2 before day 10."""

    def log(source: _Source) -> str | None:
        return None if source.check.timed or not source.info else source.info.inputs.get("log_hash")

    def label(source: _Source) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(source.check.labels))

    for digest, group in groupby(sources, log):
        yield from sorted(group, key=label if digest else lambda _: "")


def _moment(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _chosen(
    sources: Sequence[_Source], start: datetime | None, where: Mapping[str, Any]
) -> list[_Source]:
    def equal(label: Any, wanted: Any) -> bool:
        with suppress(TypeError, ValueError):
            return float(label) == float(wanted)
        return str(label) == str(wanted)

    for name, wanted in where.items():
        values = dict.fromkeys(str(s.check.labels[name]) for s in sources if name in s.check.labels)
        if not (sources := [s for s in sources if equal(s.check.labels.get(name), wanted)]):
            have = f"They have {some_of(values)}" if values else "None has that label"
            raise DriftlabError(f"No check has {name}={wanted}. {have}. Correct --where.")
    kept = [source for source in sources if not start or source.check.time >= start]
    if not any(source.info for source in kept):
        raise DriftlabError(
            f"There is no check from {start:%Y-%m-%d} on. Give an earlier --since."
            if start
            else "None of these runs is a check. Give runs of `driftlab run` or `analyze`."
        )
    return kept


def _require_one_workflow(checks: Sequence[Check]) -> None:
    """Two that take turns would pass for one that is noisy. A lasting switch is only a change."""
    for name in WORKFLOW:
        values = [str(check.labels.get(name)) for check in checks]
        switches = sum(a != b for a, b in pairwise(values))
        if switches > max(2, len(checks) / 4):
            raise DriftlabError(
                f"These checks are of several workflows, which take turns: {name} is "
                f"{some_of(dict.fromkeys(values))}. Choose one, as in --where {name}={values[-1]}"
            )
