"""How well runs agree with each other, beside how well each agrees with itself."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from statistics import fmean
from typing import Any

from driftlab.analysis.metrics import score_case
from driftlab.analysis.pairs import cross_mean
from driftlab.analysis.summary import is_measurable
from driftlab.analysis.variants import counted_answers, counted_variants
from driftlab.answers.text import similarity
from driftlab.records import CaseResult, Run
from driftlab.sameness.answers import same_answer

MATRIX_METRICS = ("agreement", "answer_agreement", "similarity")


def agreement_matrix(runs: Sequence[Run], shared: Sequence[Sequence[CaseResult]]) -> dict[str, Any]:
    """`shared` has a row for each case that all runs have, with a result from each run."""
    rows = [row for row in shared if all(map(is_measurable, row))]
    size = range(len(runs))
    matrix: dict[str, Any] = {name: [[None for _ in size] for _ in size] for name in MATRIX_METRICS}
    for i, j in combinations_with_replacement(size, 2) if rows else ():
        cells = [
            score_case(row[i], runs[i].info.tolerance_pct).metrics
            if i == j
            else _across(row[i], row[j])
            for row in rows
        ]
        for name in MATRIX_METRICS:
            matrix[name][i][j] = matrix[name][j][i] = fmean(cell[name] or 0.0 for cell in cells)
    return {"cases": len(rows), **matrix}


def _across(a: CaseResult, b: CaseResult) -> dict[str, float | None]:
    """Over pairs with one reply from each run. Empty replies count, and agree with nothing."""
    first, second = counted_variants(a), counted_variants(b)
    texts = [[(variant.text, n) for variant, n in side] for side in (first, second)]
    with_text = sum(n for _, n in first) * sum(n for _, n in second)
    pairs = len(a.texts) * len(b.texts)
    in_b = Counter(b.texts)
    answers = cross_mean(counted_answers(first), counted_answers(second), same_answer)
    return {
        "agreement": sum(n * in_b[text] for text, n in texts[0]) / pairs,
        "answer_agreement": answers * with_text / pairs,
        "similarity": cross_mean(texts[0], texts[1], similarity) * with_text / pairs,
    }
