"""Chooses what a run's report shows, so that it stays quick however large the run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from driftlab.analysis.flat_rows import variant_labels
from driftlab.analysis.summary import Summary
from driftlab.analysis.variants import counted_variants, variant_label
from driftlab.records import CaseResult, Run, Trial

_GRID_CASES, _GRID_REPEATS = 100, 48
_CASES_IN_DETAIL = 20
_DIFFS_PER_CASE = 2
_COLOURS = "ABCDEF"


class Cell(NamedTuple):
    symbol: str
    style: str
    backend: int | None  # numbered only if the run met several


@dataclass(frozen=True)
class Grid:
    rows: list[tuple[dict[str, Any], list[Cell]]]
    repeats: int
    repeats_left_out: int
    backends: list[str]


def grid(run: Run, summary: Summary) -> Grid:
    """Cases by repeats: the cases that vary, worst first, then those with gaps, then the rest."""
    rank = {case_id: position for position, case_id in enumerate(summary["varying_cases"])}
    pairs = sorted(
        zip(run.cases, summary["cases"], strict=True),
        key=lambda pair: (rank.get(pair[1]["id"], len(rank)), all(t.text for t in pair[0].trials)),
    )[:_GRID_CASES]
    seen = Counter(_backend(trial) for trial in run.trials if trial.reply)
    backends = (
        {name: i for i, (name, _) in enumerate(seen.most_common(), 1)} if len(seen) > 1 else {}
    )
    rows = []
    for result, case in pairs:
        labels = variant_labels(result)
        rows.append((case, [_cell(t, labels, backends) for t in result.trials[:_GRID_REPEATS]]))
    most = max(len(result.trials) for result in run.cases)
    return Grid(rows, min(most, _GRID_REPEATS), max(0, most - _GRID_REPEATS), list(backends))


def varying_cases(run: Run, summary: Summary) -> list[dict[str, Any]]:
    found = {
        case["id"]: (case, result) for case, result in zip(summary["cases"], run.cases, strict=True)
    }
    return [_detail(*found[case_id]) for case_id in summary["varying_cases"][:_CASES_IN_DETAIL]]


def steady_cases(run: Run, summary: Summary) -> list[CaseResult]:
    """Steady can still be wrong, so the reader gets to see these replies too."""
    varying = set(summary["varying_cases"])
    return [result for result in run.cases if result.variants and result.case.id not in varying]


def _detail(case: dict[str, Any], result: CaseResult) -> dict[str, Any]:
    variants = {variant_label(rank): item for rank, item in enumerate(counted_variants(result))}
    forks = case["divergence"]["forks"][:_DIFFS_PER_CASE]
    return {"summary": case, "case": result.case, "variants": variants, "forks": forks}


def _cell(trial: Trial, labels: dict[str | None, str], backends: dict[str, int]) -> Cell:
    backend = backends.get(_backend(trial)) if trial.reply else None
    if trial.text is None:
        return Cell("∅" if trial.reply else "✕", trial.status, backend)
    label = labels[trial.text]
    return Cell(label, label if label in tuple(_COLOURS) else "rare", backend)


def _backend(trial: Trial) -> str:
    return (trial.reply and trial.reply.backend) or "unnamed"
