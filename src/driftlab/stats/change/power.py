"""Statistical power: how large a change a test that found nothing would have detected."""

from collections import Counter
from collections.abc import Sequence
from math import comb, exp, lgamma, log, sqrt
from typing import NamedTuple

from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, DECISION
from driftlab.stats.change.detection import SHUFFLES, CaseFinding, Detection, case_rates
from driftlab.stats.change.pool import PooledCase
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.permutation import SIGNIFICANCE

_ENOUGH_REPEATS = 5
_ONE_TEST = 0.01  # about what one test's p-value must reach, after the correction for all
_Z_FOR_POWER = (
    3.17  # standard deviations between no change and one found 4 times in 5, at that level
)
_SUSPECT, _SUSPECT_IF_STEADY = 0.05, 0.1
_MOSTLY = 0.8
_MOST_FLIPS = 0.4


class Power(NamedTuple):
    """The smallest change that the test would detect with a probability of 80%."""

    share: float | None  # of replies. None if no share under 100% would be detected
    kind: str  # what would change in that share: "new_reply", "accuracy" or "decisions"
    level_noun: str  # for "new_reply"
    detects_one_case: bool  # a stable case in which every reply changes
    differing_singles: int  # the cases with one reply in each run, where those differ


def smallest_possible_p(pools: Sequence[PooledCase], counted: Sequence[Level]) -> float:
    """The p-value that samples of these sizes would give if all that vary had flipped."""
    movable = [pool for pool in pools if any(map(pool.varies, counted))] or pools
    return max(exp(sum(log(_chance_of_a_flip(pool)) for pool in movable)), 1 / (SHUFFLES + 1))


def find_unsettled(
    pools: Sequence[PooledCase], counted: Sequence[Level], found: Detection
) -> Doubt | None:
    """Return a doubt if a test that is not significant still cannot rule out a change."""
    for level in (level for level in counted if level.name in found.evidence):
        evidence, steady = found.evidence[level.name], _steady_share(pools, level)
        reversed_ = [case for case in found.cases if case.reversals.get(level.name)]
        if reversed_ and evidence.reversal_p <= (
            _SUSPECT_IF_STEADY if steady >= _MOSTLY else _SUSPECT
        ):
            worst = max(case.reversals[level.name] for case in reversed_)
            ids = [case.pool.id for case in reversed_ if case.reversals[level.name] == worst]
            needed = _repeats_to_show(worst, found.cases, pools)
            return Doubt("possible_reversal", level.noun, names=ids, repeats_needed=needed)
        if steady == 1 and evidence.outlier_p <= _SUSPECT:
            return Doubt("possibly_less_stable", level.noun, repeats_needed=2 * _repeats(pools))
    more = max(_ENOUGH_REPEATS, _repeats(pools) + 1)
    if (smallest := smallest_possible_p(pools, counted)) > SIGNIFICANCE:
        return Doubt("sample_too_small", value=smallest, repeats_needed=more)
    if ids := _unexplained_singles(pools, counted):
        return Doubt("single_replies_differ", names=ids, repeats_needed=_ENOUGH_REPEATS)
    return None


def detectable_change(
    pools: Sequence[PooledCase], counted: Sequence[Level], found: Detection
) -> Power:
    """Estimate the smallest change that these replies would have shown."""
    options = []
    repeated = [pool for pool in pools if not pool.is_single]
    for level in (level for level in counted if level.name in found.evidence):
        usable = [pool for pool in repeated if level in pool.levels]
        alike = [(_agreement(pool, level), pool.new.sum()) for pool in usable]
        slope, added = sum(a for a, _ in alike), sum(a * a / n for a, n in alike)
        share = _solve(slope, found.evidence[level.name].outlier_variance, added)
        options.append((share, "new_reply", level.noun))
    if rates := case_rates(pools, "accuracy"):
        sizes = {pool.id: (pool.old.sum(), pool.new.sum()) for pool in pools}
        pooled = [((old + new) / 2, *sizes[id_]) for id_, (old, new) in rates.items()]
        noise = sum(a * (1 - a) * (m + n) ** 2 / (m * n * (m + n - 1)) for a, m, n in pooled)
        share = _solve(sum(a for a, *_ in pooled), noise, sum(a / n for a, _, n in pooled))
        options.append((share, "accuracy", ""))
    decided = [pool for pool in pools if pool.is_single and DECISION in pool.levels]
    if decided and DECISION in counted:
        flips = sum(pool.varies(DECISION) for pool in decided)
        share = _solve(len(decided) - flips, flips, len(decided) - flips)
        options.append((share, "decisions", ""))

    share, kind, noun = min(options, key=lambda option: option[0], default=(1.0, "", ""))
    varying = [pool for pool in pools if any(map(pool.varies, counted))]
    one_case = max(map(_chance_of_a_flip, pools)) * (1 + len(varying)) <= _ONE_TEST
    return Power(
        share if share < 1 else None, kind, noun, one_case, sum(p.is_single for p in varying)
    )


def _solve(slope: float, noise: float, added: float) -> float:
    """Solve for the r at which r x slope is detected, given a variance of noise + r x added."""
    if slope <= 0:
        return 1.0
    b = _Z_FOR_POWER**2 * added
    return float(
        min(1.0, (b + sqrt(b * b + 4 * (slope * _Z_FOR_POWER) ** 2 * noise)) / (2 * slope**2))
    )


def _chance_of_a_flip(pool: PooledCase) -> float:
    m, n = int(pool.old.sum()), int(pool.new.sum())
    return (2 if m == n > 1 else 1) / comb(m + n, m)


def _agreement(pool: PooledCase, level: Level) -> float:
    """Among all its replies, from both runs."""
    counts = pool.old + pool.new
    total = counts.sum()
    return float((counts @ pool.same(level) @ counts - total) / (total * (total - 1)))


def _steady_share(pools: Sequence[PooledCase], level: Level) -> float:
    """Of the cases that the baseline repeated, those to which it always gave one outcome."""
    repeated = [pool for pool in pools if level in pool.levels and pool.old.sum() > 1]
    steady = sum(pool.old @ pool.same(level) @ pool.old == pool.old.sum() ** 2 for pool in repeated)
    return steady / len(repeated) if repeated else 0.0


def _repeats(pools: Sequence[PooledCase]) -> int:
    return int(min(min(pool.old.sum(), pool.new.sum()) for pool in pools))


def _repeats_to_show(
    share: float, cases: Sequence[CaseFinding], pools: Sequence[PooledCase]
) -> int:
    """The fewest at which `share` of one side's replies, and none of the other's, stand out."""

    def log_chance(n: int) -> float:
        k = int(share * n + 1e-9)
        return lgamma(n + 1) - lgamma(n - k + 1) - lgamma(2 * n + 1) + lgamma(2 * n - k + 1)

    repeats = max(_ENOUGH_REPEATS, _repeats(pools) + 1)
    while log_chance(repeats) > log(_ONE_TEST / len(cases)):
        repeats += 1
    return repeats


def _unexplained_singles(pools: Sequence[PooledCase], counted: Sequence[Level]) -> list[str]:
    """Return the cases whose single replies differ, where no test of rates accounts for it."""
    singles = [pool for pool in pools if pool.is_single]
    marks = case_rates(singles, "accuracy")
    # The test sees a shift between outcomes that cases share, and not one to values of their own.
    shared = Counter(
        x for p in singles if p.has_evidence(DECISION) for x in set(p.labels(DECISION))
    )
    unmarked, moved = [], []
    for pool in (pool for pool in singles if any(map(pool.varies, counted))):
        if pool.id in marks:
            moved += [pool.id] * (len(set(marks[pool.id])) > 1 or pool.varies(DECISION))
        elif not pool.has_evidence(DECISION) or (
            pool.varies(DECISION) and all(shared[x] < 2 for x in pool.labels(DECISION))
        ):
            unmarked.append(pool.id)
        elif pool.varies(DECISION) or any(
            pool.varies(level) for level in counted if level.coarsest_change_level == ANSWER.name
        ):
            moved.append(pool.id)
    # Flips both ways cancel in those tests, and so many are not noise that anyone would accept.
    return unmarked + (moved if len(moved) >= _MOST_FLIPS * len(singles) else [])
