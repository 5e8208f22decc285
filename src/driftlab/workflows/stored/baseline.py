"""Loads baselines, and rescores runs alike, so that a new rule never looks like a new model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from driftlab.bundle.approvals import require_approval
from driftlab.bundle.signing import PublicKey, load_public_key
from driftlab.config.task_settings import DECISION_KEYS, split_task
from driftlab.core.errors import DriftlabError
from driftlab.core.human_labels import of_several_runs
from driftlab.core.records import Case, CaseResult, DecisionSettings, ReaderSettings, Run, RunInfo
from driftlab.core.settings import Settings
from driftlab.files.tools import read_tools
from driftlab.reports.results.unknown_paths import unknown_path_error
from driftlab.scoring.judging import BUILT_IN, recorded_levels, score_pairs_and_checks
from driftlab.scoring.scorers import RULES_ONLY, Scorers
from driftlab.stats.matching import match_cases, paired_cases
from driftlab.tasks.decision_settings import require_a_score
from driftlab.tasks.reader import checker_from_settings, read_outputs
from driftlab.workflows.stored.find import find_folders, only_one
from driftlab.workflows.stored.sealed import load_for_rescoring

READER_KEYS = (*DECISION_KEYS, "task.tools")


def load_baseline(settings: Settings, cases: Sequence[Case], reader: ReaderSettings) -> Run | None:
    """Load and verify the baseline, check any approval, and require a case in common."""
    key = baseline_key(settings)
    if (name := settings.baseline) is None:
        if key:
            raise DriftlabError(
                "baseline_key is set, but there is no baseline to hold to it. Give baseline=RUN, "
                "or baseline_key=null for a run that has none."
            )
        return None
    try:
        with find_folders([name], approver=key.id if key else None) as folders:
            folder = only_one(folders, name)
            baseline = load_for_rescoring(folder, given=reader.decisions)[0]
            if key:
                require_approval(folder, key)
    except DriftlabError as error:
        raise type(error)(f"Cannot use the baseline: {error}") from None
    match_cases(baseline, cases)
    require_a_decision(settings, [baseline], reader.decisions)
    return baseline


def baseline_key(settings: Settings) -> PublicKey | None:
    return None if settings.baseline_key is None else load_public_key(Path(settings.baseline_key))


def require_a_decision(settings: Settings, runs: Sequence[Run], given: DecisionSettings) -> None:
    def decides(run: Run) -> bool:
        variants = (v for result in run.cases for v in result.variants.values())
        return any(v.answer.decides for v in variants) or any(
            trial.output and trial.output.actions for trial in run.trials
        )

    if settings.change_level == "decision" and not given.declared and not any(map(decides, runs)):
        raise DriftlabError(
            "change_level=decision, but these replies have no decision. Say where it is with "
            "task.decision_field, task.decision_pattern, task.choices or task.thresholds."
        )


def rescore_together(
    runs: Sequence[Run],
    given: ReaderSettings | None = None,
    *,
    scorers: Scorers = RULES_ONLY,
    just_read: Run | None = None,
) -> list[Run]:
    """Read and score all the runs by one set of rules, with the `given` or latest settings."""
    reader = common_reader([run.info.reader for run in runs], given)
    keyed = _with_expected(runs) if checker_from_settings(reader) else runs
    keyed = _with_columns(keyed)
    common = common_scoring([run.info for run in runs])
    if scorers.rulings:
        scorers.rulings.remember(result for run in runs for result in run.cases_and_forms)
    labels = of_several_runs(label for run in runs for label in run.human_labels)
    scorers = replace(scorers, human_labels=labels)

    def read(run: Run) -> Run:
        info = replace(common(run.info), reader=reader, tolerance_pct=runs[-1].info.tolerance_pct)
        return score_pairs_and_checks(read_outputs(replace(run, info=info)), scorers)

    return [run if run is just_read and run.info.reader == reader else read(run) for run in keyed]


def common_scoring(infos: Sequence[RunInfo]) -> Callable[[RunInfo], RunInfo]:
    """Return a function that keeps only the recorded scoring that all these runs share.

    A recorded check or ruling can be set against another run's. A level cannot, since comparing
    two runs' replies takes its function.
    """
    checks = {
        name: source
        for name, source in infos[0].checks.items()
        if all(info.checks.get(name) == source for info in infos)
    }
    one_judge = len({info.judge and info.judge.name for info in infos}) == 1
    return lambda info: replace(
        info,
        levels={name: source for name, source in info.levels.items() if source == BUILT_IN},
        checks=checks,
        judge=info.judge if one_judge else None,
    )


def missing_scorer_warnings(infos: Sequence[RunInfo], scorers: Scorers) -> list[str]:
    """A warning for each level, check or judge of these runs that a comparison lacks."""
    common = common_scoring(infos)(infos[0])
    lacking = {
        f"levels.{name}={source}": None
        for info in infos
        for name, source in recorded_levels(info).items()
        if name not in scorers.own_levels
    } | {
        f"checks.{name}={source}": None
        for info in infos
        for name, source in info.checks.items()
        if name not in scorers.checks and name not in common.checks
    }
    found = [
        f"Not compared, since code that a bundle names is never run unasked. Give {setting} again."
        for setting in lacking
    ]
    if not scorers.rulings and any(info.judge for info in infos):
        found.append("A run had a judge, and none was asked here. Give its settings again.")
    return found


def common_reader(
    readers: Sequence[ReaderSettings], given: ReaderSettings | None
) -> ReaderSettings:
    """Return the last reader's settings, with the decisions and tools that are `given`."""
    preferred = [given or ReaderSettings(), *reversed(readers)]
    choices = [reader.decisions for reader in preferred]
    ignored = next((each.ignore_fields for each in choices if each.ignore_fields), None)
    # An earlier run's `task.answer` or `task.unordered` may forgive more, so neither is taken.
    answer = choices[1].answer if choices[0].answer == "auto" else choices[0].answer
    scored = next((each for each in choices if each.has_score), choices[0])
    deciding = next((each for each in choices if each.declared), choices[0])
    decisions = replace(
        deciding,
        ignore_fields=ignored,
        answer=answer,
        unordered=choices[0].unordered or choices[1].unordered,
        score_field=scored.score_field,
        score_pattern=scored.score_pattern,
    )
    require_a_score(decisions)
    locale = next((reader.locale for reader in preferred if reader.locale), None)
    tools = next((reader.tools for reader in preferred if reader.tools), ())
    mixed = len({reader.kind for reader in readers}) > 1  # every reply can be read as prose
    return replace(
        ReaderSettings() if mixed else readers[-1], decisions=decisions, tools=tools, locale=locale
    )


def reader_from_settings(settings: Settings) -> ReaderSettings:
    """Build the reader's settings from `READER_KEYS`, for a command that runs no task."""
    tools = read_tools(Path(file)) if (file := settings.task.get("tools")) else ()
    return ReaderSettings(
        decisions=split_task(settings.task)[1], tools=tools, locale=settings.locale
    )


def _with_expected(runs: Sequence[Run]) -> list[Run]:
    """Give a case that has no `expected` that of the same prompt in another run."""
    if any(run.info.reader.kind == "sql" for run in runs):
        return list(runs)  # there it is a query
    rows = {result.case.id: [result.case] for result in runs[0].cases}
    for run in runs[1:]:
        for first, result in paired_cases(runs[0], run):
            rows[first.case.id].append(result.case)
    filled = {
        id(case): replace(case, expected=other.expected)
        for row in rows.values()
        for case in row
        for other in row
        if case.expected is None and other.expected is not None and other.prompt == case.prompt
    }
    return [
        replace(
            run, cases=tuple(replace(r, case=filled.get(id(r.case), r.case)) for r in run.cases)
        )
        if any(id(result.case) in filled for result in run.cases)
        else run
        for run in runs
    ]


def _with_columns(runs: Sequence[Run]) -> list[Run]:
    """Give each run the case columns that a level or check needs, from a run that kept them."""
    cases = (result.case for run in runs for result in run.cases)
    known = {case.id: case.details["columns"] for case in cases if case.details.get("columns")}

    def filled(result: CaseResult) -> CaseResult:
        columns = known.get(result.case.id, {}) | result.case.details.get("columns", {})
        details = {**result.case.details, "columns": columns}
        return replace(result, case=replace(result.case, details=details))

    def lacks_any(run: Run) -> bool:
        return any(
            known.get(r.case.id, {}).keys() - r.case.details.get("columns", {}) for r in run.cases
        )

    return [
        replace(run, cases=tuple(map(filled, run.cases))) if lacks_any(run) else run for run in runs
    ]


def require_known_paths(runs: Sequence[Run]) -> None:
    """Refuse a path in the reader's settings that no reply of any of these runs has."""
    info = replace(runs[-1].info, config={})  # without its gates, which are its own affair
    if error := unknown_path_error(Run(info, tuple(r for run in runs for r in run.cases))):
        raise DriftlabError(error)
