"""Agreement and consistency between the replies of different runs."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from statistics import fmean
from typing import Any, NamedTuple

from driftlab.core.pair_sums import EXACT_UP_TO, SAMPLE_SEED, SAMPLED_PAIRS
from driftlab.core.records import CaseResult, Output, Run, Variant, Verdict
from driftlab.scoring.level import Context
from driftlab.scoring.levels import ANSWER, OUTPUT
from driftlab.scoring.pairs import partition
from driftlab.scoring.rules import all_same, text_identity
from driftlab.stats.alerts import is_unusable
from driftlab.stats.counting.doubts import Doubt, mostly_cut, why_unmeasurable
from driftlab.stats.counting.metric_names import undecided_metric
from driftlab.stats.counting.metrics import score_case
from driftlab.stats.counting.similarity import similarity
from driftlab.stats.variants import usual_answer

# A row for each case that all the runs have, with a result from each run.
Shared = Sequence[Sequence[CaseResult]]


def output_agreement(
    first: Mapping[Hashable, int], second: Mapping[Hashable, int], pairs: int
) -> float:
    """Return the share of the `pairs` between two runs that have equal outputs."""
    return sum(count * second.get(output, 0) for output, count in first.items()) / pairs


def agreement_matrix(runs: Sequence[Run], shared: Shared, context: Context) -> dict[str, Any]:
    """Return run-by-run tables of each level's agreement, and of similarity."""
    size, levels = range(len(runs)), [level.metric for level in context.levels]
    rows = [row for row in shared if not any(map(why_unmeasurable, row))]
    names = ("agreement", "answer_agreement", "similarity")
    matrix: dict[str, Any] = {name: [[None for _ in size] for _ in size] for name in names}
    for i, j in combinations_with_replacement(size, 2):
        cells = [
            score_case(row[i], runs[i].info).metrics
            if i == j
            else _between(row[i], row[j], context)
            for row in rows
        ]
        for name in (*levels, *map(undecided_metric, levels), "similarity"):
            if known := [value for cell in cells if (value := cell.get(name)) is not None]:
                table = matrix.setdefault(name, [[None for _ in size] for _ in size])
                table[i][j] = table[j][i] = fmean(known)
    return {"cases": len(rows), **matrix}


class CaseConsistency(NamedTuple):
    consistent: bool | None  # None if nothing differs for certain, and something is undecided
    doubts: list[Doubt]
    pairs: dict[tuple[str, str], Verdict]  # by the names of the two runs


def case_consistency(
    results: Mapping[str, CaseResult], cached: Collection[str], context: Context
) -> CaseConsistency:
    """Whether the runs' most common replies to one case give the same decision and answer.

    `results` is keyed by run name, and `cached` names the runs where a cache may be answering.
    """
    doubts, usual = [], {}
    for name, result in results.items():
        replies, unusable = len(result.replies), sum(n for v, n in result.ranked if is_unusable(v))
        if (answer := usual_answer(result)) and 2 * result.empty < replies:
            usual[name] = answer.variant
        found = {
            "run_mostly_empty": name not in usual,
            "run_has_failures": replies < len(result.trials),
            "run_mostly_truncated": mostly_cut([result]),
            "run_mostly_unusable": 2 * unusable > replies,
            "run_cached": name in cached,
        }
        doubts += [Doubt(kind, name) for kind, applies in found.items() if applies]
    pairs = {(a, b): consistency(usual[a], usual[b], context) for a, b in combinations(usual, 2)}
    return CaseConsistency(not doubts and all_same(pairs.values()).value, doubts, pairs)


def consistency(a: Variant, b: Variant, context: Context) -> Verdict:
    """Whether two replies are the same at the decision and answer levels, and at the user's own."""
    # Two queries need not return equal rows, but only rows within the tolerance of the decision.
    by_rows = a.answer.result is not None and b.answer.result is not None and not a.declared
    return all_same(
        level.verdict(a, b, context, ask=True)
        for level in context.levels
        if level.coarsest_change_level != OUTPUT.name and level.applies([a, b], context)
        if not (by_rows and level is ANSWER)
    )


def _between(a: CaseResult, b: CaseResult, context: Context) -> dict[str, float | None]:
    """Average over pairs with one reply from each run. An empty reply agrees with nothing."""
    pairs, drawn = len(a.replies) * len(b.replies), _weighted_pairs(a, b)
    # As a comparison pools them, so that the judge is asked nothing new.
    counts = Counter[tuple[Output, Hashable]]()
    variants = {}
    for variant, count in (*a.ranked, *b.ranked):
        counts[key := _identity(variant)] += count
        variants[key] = variant
    order = sorted(counts, key=lambda key: key[0])
    pooled = [(variants[key], counts[key]) for key in order]
    places = {key: place for place, key in enumerate(order)}
    weights = [(places[_identity(x)], places[_identity(y)], weight) for x, y, weight in drawn]
    context = context.for_case(b.case, variants.values())
    alike = sum(weight * similarity(x.output.shown, y.output.shown) for x, y, weight in drawn)
    found: dict[str, float | None] = {"similarity": alike / pairs}
    for level in context.levels:
        if level is OUTPUT:
            found[level.metric] = output_agreement(_outputs(a), _outputs(b), pairs)
        elif level.applies(variants.values(), context):
            verdict = partition(level, pooled, context).verdict
            totals = defaultdict[bool | None, float](float)
            for i, j, weight in weights:
                totals[verdict(i, j)] += weight
            found[level.metric] = totals[True] / pairs
            if level.compare or level.source:
                found[undecided_metric(level.metric)] = totals[None] / pairs
    return found


def _identity(variant: Variant) -> tuple[Output, Hashable]:
    return variant.output, text_identity(variant.answer)


def _outputs(result: CaseResult) -> Counter[Hashable]:
    return Counter({variant.output: count for variant, count in result.ranked})


def _weighted_pairs(a: CaseResult, b: CaseResult) -> list[tuple[Variant, Variant, float]]:
    """Each pair of variants with the pairs of replies that it stands for, or a seeded sample."""
    if max(len(a.ranked), len(b.ranked)) <= EXACT_UP_TO:
        return [(x, y, m * n) for x, m in a.ranked for y, n in b.ranked]
    rng = random.Random(SAMPLE_SEED)
    left, right = (
        rng.choices([variant for variant, _ in side], [n for _, n in side], k=SAMPLED_PAIRS)
        for side in (a.ranked, b.ranked)
    )
    weight = (len(a.replies) - a.empty) * (len(b.replies) - b.empty) / SAMPLED_PAIRS
    return [(x, y, weight) for x, y in zip(left, right, strict=True)]
