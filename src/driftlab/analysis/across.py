"""How runs stand against each other: agreement between them, and answers that contradict."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from statistics import fmean
from typing import Any

from driftlab.analysis.alerts import is_unusable
from driftlab.analysis.validator import pair_verdict
from driftlab.analysis.variants import usual_answer
from driftlab.counting.evidence_gaps import mostly_cut, why_unmeasurable
from driftlab.counting.metrics import LEVEL_METRICS, score_case
from driftlab.counting.pairs import EXACT_UP_TO, SAMPLE_SEED, SAMPLED_PAIRS
from driftlab.counting.similarity import similarity
from driftlab.records import CaseResult, Run, Variant
from driftlab.sameness.levels import LEVELS, OUTPUT, Context, Level

# A row for each case that all the runs have, with a result from each run.
Shared = Sequence[Sequence[CaseResult]]


def output_agreement(
    first: Mapping[Hashable, int], second: Mapping[Hashable, int], pairs: int
) -> float:
    """Of the `pairs` with a reply from each side, the share with one output, given their counts."""
    return sum(count * second.get(output, 0) for output, count in first.items()) / pairs


def agreement_matrix(runs: Sequence[Run], shared: Shared) -> dict[str, Any]:
    """For each level that applies, and for similarity. The diagonal is each run with itself."""
    context, size = Context.of(*runs), range(len(runs))
    rows = [row for row in shared if not any(map(why_unmeasurable, row))]
    names = ("agreement", "answer_agreement", "similarity")
    matrix: dict[str, Any] = {name: [[None for _ in size] for _ in size] for name in names}
    for i, j in combinations_with_replacement(size, 2):
        cells = [
            score_case(row[i], runs[i].info.reader).metrics
            if i == j
            else _between(row[i], row[j], context)
            for row in rows
        ]
        for name in (*LEVEL_METRICS, "similarity"):
            if known := [value for cell in cells if (value := cell.get(name)) is not None]:
                table = matrix.setdefault(name, [[None for _ in size] for _ in size])
                table[i][j] = table[j][i] = fmean(known)
    return {"cases": len(rows), **matrix}


def cross_provider(
    runs: Sequence[Run], names: Sequence[str], shared: Shared, replayed: Sequence[Mapping[str, int]]
) -> list[dict[str, Any]]:
    """For each case, `CrossProviderValidator`'s rules on each run's most common answer."""
    context, kind = Context.of(*runs), runs[0].info.reader.kind
    task_type = None if kind == "plugin" else kind
    found = []
    for row in shared:
        reasons, chosen = [], {}
        for name, result, copies in zip(names, row, replayed, strict=True):
            if (usual := usual_answer(result)) and 2 * result.empty < len(result.replies):
                chosen[name] = usual.variant
            else:
                reasons.append(f"{name} mostly gave no reply")
            if len(result.replies) < len(result.trials):
                reasons.append(f"{name} has failed trials")
            if mostly_cut([result]):
                reasons.append(f"most replies of {name} were cut short")
            if 2 * sum(n for v, n in result.ranked if is_unusable(v)) > len(result.replies):
                reasons.append(f"{name} mostly gave no usable answer")
            if result.case.id in copies:
                reasons.append(f"a cache may be answering for {name}")
        for a, b in combinations(chosen, 2):
            if why := pair_verdict(task_type, chosen[a], chosen[b], context):
                reasons.append(f"{a} vs {b}: {' '.join(why)}")
        found.append({"id": row[0].case.id, "consistent": not reasons, "reasons": reasons})
    return found


def _between(a: CaseResult, b: CaseResult, context: Context) -> dict[str, float | None]:
    """Over pairs with one reply from each run. Empty replies count, and agree with nothing."""
    pairs = len(a.replies) * len(b.replies)

    def at(level: Level) -> float | None:
        if not level.applies([*a.variants.values(), *b.variants.values()], context):
            return None
        if level is OUTPUT:
            return output_agreement(_outputs(a), _outputs(b), pairs)
        return _total(a, b, lambda x, y: level.same(x, y, context)) / pairs

    alike = _total(a, b, lambda x, y: similarity(x.output.shown, y.output.shown))
    return {level.metric: at(level) for level in LEVELS} | {"similarity": alike / pairs}


def _outputs(result: CaseResult) -> Counter[Hashable]:
    return Counter({variant.output: count for variant, count in result.ranked})


def _total(a: CaseResult, b: CaseResult, score: Callable[[Variant, Variant], float]) -> float:
    if max(len(a.ranked), len(b.ranked)) <= EXACT_UP_TO:
        return sum(m * n * score(x, y) for x, m in a.ranked for y, n in b.ranked)
    rng = random.Random(SAMPLE_SEED)
    left, right = (
        rng.choices([variant for variant, _ in side], [n for _, n in side], k=SAMPLED_PAIRS)
        for side in (a.ranked, b.ranked)
    )
    with_output = (len(a.replies) - a.empty) * (len(b.replies) - b.empty)
    return sum(map(score, left, right)) / SAMPLED_PAIRS * with_output
