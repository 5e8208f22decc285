"""Chooses what a run's report shows, so that it stays quick however large the run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from driftlab.core.records import CaseResult, Run, Trial
from driftlab.scoring.level import Level
from driftlab.scoring.levels import OUTPUT, leading_level
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.counting.tallies import variant_label
from driftlab.stats.variants import classes_at

_GRID_CASES, _GRID_REPEATS = 100, 48
_CASES_IN_DETAIL = 20
DIFFS_PER_CASE = 2
_COLOURS = "ABCDEF"


class GridCell(NamedTuple):
    symbol: str
    style: str
    backend: int | None  # numbered only if the run met several


@dataclass(frozen=True)
class Grid:
    level: Level
    rows: list[tuple[CaseSummary, list[GridCell]]]
    repeats: int
    repeats_left_out: int
    backends: list[str]


def grids(run: Run, summary: Summary) -> list[Grid]:
    """Cases by repeats: the cases that vary, worst first, then those with gaps, then the rest.

    One for the level that leads, and one for the whole outputs.
    """
    rank = {case_id: position for position, case_id in enumerate(summary["varying_cases"])}
    pairs = sorted(
        zip(run.cases, summary["cases"], strict=True),
        key=lambda p: (rank.get(p[1]["id"], len(rank)), all(t.output for t in p[0].trials)),
    )[:_GRID_CASES]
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


def varying_cases(run: Run, summary: Summary) -> list[dict[str, Any]]:
    found = {
        case["id"]: (case, result) for case, result in zip(summary["cases"], run.cases, strict=True)
    }
    return [_detail(*found[case_id]) for case_id in summary["varying_cases"][:_CASES_IN_DETAIL]]


def steady_cases(run: Run, summary: Summary) -> list[CaseResult]:
    """Return the cases that never varied. They are shown because a stable reply can be wrong."""
    varying = set(summary["varying_cases"])
    return [result for result in run.cases if result.variants and result.case.id not in varying]


def _detail(case: CaseSummary, result: CaseResult) -> dict[str, Any]:
    forks = case["divergence"]["forks"][:DIFFS_PER_CASE] if case["divergence"] else []
    variants = {variant_label(rank): item for rank, item in enumerate(result.ranked)}
    return {"summary": case, "case": result.case, "variants": variants, "forks": forks}


def _cells(result: CaseResult, level: Level, backends: dict[str, int]) -> list[GridCell]:
    judgement = result.judgements.get(level.name)
    classes = judgement.classes if judgement else [None] * len(result.ranked)
    numbers = {v.output: number for (v, _), number in zip(result.ranked, classes, strict=True)}
    ranks = {numbers[v.output]: rank for rank, (v, _) in enumerate(classes_at(level, result))}
    cells = []
    for trial in result.trials[:_GRID_REPEATS]:
        backend = backends.get(_backend(trial)) if trial.reply else None
        if (output := trial.output) is None:
            cells.append(GridCell("∅" if trial.reply else "✕", trial.status, backend))
        elif numbers[output] is None:
            cells.append(GridCell("?", "empty", backend))
        else:
            label = variant_label(ranks[numbers[output]])
            cells.append(GridCell(label, label if label in tuple(_COLOURS) else "rare", backend))
    return cells


def _backend(trial: Trial) -> str:
    return trial.backend or "unnamed"
