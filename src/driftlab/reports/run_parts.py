"""Chooses what a run's report shows, so that it stays quick however large the run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from driftlab.core.records import CaseResult, Run, Trial
from driftlab.reports.wording.excerpts import excerpts
from driftlab.scoring.level import Level
from driftlab.scoring.levels import OUTPUT, leading_level
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.counting.tallies import variant_label
from driftlab.stats.variants import classes_at, is_always_wrong, mark_of, worst_first

_GRID_CASES, _GRID_REPEATS = 100, 48
_CASES_IN_DETAIL, _OTHER_REPLIES = 25, 10
DIFFS_PER_CASE = 2
_COLOURS = "ABCDEF"


class GridCell(NamedTuple):
    symbol: str
    style: str
    backend: int | None  # numbered only if the run met several
    is_wrong: bool = False


@dataclass(frozen=True)
class Grid:
    level: Level
    rows: list[tuple[CaseSummary, list[GridCell]]]
    repeats: int
    repeats_left_out: int
    backends: list[str]


def grids(run: Run, summary: Summary) -> list[Grid]:
    """Cases by repeats, worst first: one grid for the level that leads, and one for the outputs."""
    pairs = ranked_cases(run, summary)[:_GRID_CASES]
    seen = Counter(_backend(trial) for trial in run.trials if trial.reply)
    backends = (
        {name: i for i, (name, _) in enumerate(seen.most_common(), 1)} if len(seen) > 1 else {}
    )
    most = max(len(result.trials) for result in run.cases)
    return [
        Grid(
            level,
            [(case, _cells(result, level, backends)) for result, case in pairs],
            min(most, _GRID_REPEATS),
            max(0, most - _GRID_REPEATS),
            list(backends),
        )
        for level in dict.fromkeys([leading_level(summary["metrics"]), OUTPUT])
    ]


def ranked_cases(run: Run, summary: Summary) -> list[tuple[CaseResult, CaseSummary]]:
    results = {result.case.id: result for result in run.cases}
    return [(results[case["id"]], case) for case in worst_first(summary)]


def varying_cases(run: Run, summary: Summary) -> list[dict[str, Any]]:
    varying = [(case, result) for result, case in ranked_cases(run, summary) if case["divergence"]]
    return [_detail(*each) for each in varying[:_CASES_IN_DETAIL]]


def wrong_cases(run: Run, summary: Summary) -> list[tuple[CaseResult, CaseSummary]]:
    return [pair for pair in ranked_cases(run, summary) if is_always_wrong(pair[1])]


def failing_cases(run: Run) -> list[tuple[CaseResult, int, str]]:
    """Return each case that has failed calls, with their number and their commonest error."""
    found = []
    for result in run.cases:
        if errors := Counter(t.error or "No reply." for t in result.trials if t.reply is None):
            found.append((result, errors.total(), errors.most_common(1)[0][0]))
    return sorted(found, key=lambda each: -each[1])


def steady_cases(run: Run, summary: Summary) -> list[CaseResult]:
    """Return the cases in which every call gave one reply, unless it is known to be wrong."""
    return [
        result
        for result, case in zip(run.cases, summary["cases"], strict=True)
        if result.variants
        and len(result.replies) == len(result.trials)
        and not (case["divergence"] or is_always_wrong(case))
    ]


def _detail(case: CaseSummary, result: CaseResult) -> dict[str, Any]:
    forks = case["divergence"]["forks"][:DIFFS_PER_CASE] if case["divergence"] else []
    variants = {variant_label(rank): item for rank, item in enumerate(result.ranked)}
    diffed = {"A", *(fork["variant"] for fork in forks)}
    rest = [label for label in variants if label not in diffed]
    others = [
        (label, variants[label][1], excerpts(variants["A"][0], variants[label][0])[1])
        for label in rest[:_OTHER_REPLIES]
    ]
    return {
        "summary": case,
        "case": result.case,
        "variants": variants,
        "forks": forks,
        "others": others,
        "left_out": len(rest) - len(others),
    }


def _cells(result: CaseResult, level: Level, backends: dict[str, int]) -> list[GridCell]:
    judgement = result.judgements.get(level.name)
    classes = judgement.classes if judgement else [None] * len(result.ranked)
    numbers = {v.output: number for (v, _), number in zip(result.ranked, classes, strict=True)}
    ranks = {numbers[v.output]: rank for rank, (v, _) in enumerate(classes_at(level, result))}
    cells = []
    for trial in result.trials[:_GRID_REPEATS]:
        backend = backends.get(_backend(trial)) if trial.reply else None
        is_wrong = mark_of(result, trial) is False
        if (output := trial.output) is None:
            cells.append(GridCell("∅" if trial.reply else "✕", trial.status, backend))
        elif numbers[output] is None:
            cells.append(GridCell("?", "empty", backend, is_wrong))
        else:
            label = variant_label(ranks[numbers[output]])
            style = label if label in tuple(_COLOURS) else "rare"
            cells.append(GridCell(label, style, backend, is_wrong))
    return cells


def _backend(trial: Trial) -> str:
    return trial.backend or "unnamed"
