"""Whether a test that found nothing could have told, and how large a change it would have found."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, comb, exp, lgamma, log, sqrt
from typing import NamedTuple

from driftlab.core.phrases import count_of, some_of
from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, DECISION
from driftlab.stats.change.detection import (
    SHUFFLES,
    SIGNIFICANCE,
    CaseFinding,
    Detection,
    case_rates,
)
from driftlab.stats.change.pool import PooledCase

_ENOUGH_REPEATS = 5
_ONE_TEST = 0.01  # about what one test's p-value must reach, after the correction for all
_SPREADS = 3.17  # standard deviations between no change and one found 4 times in 5, at that level
_SUSPECT, _SUSPECT_IF_STEADY = 0.05, 0.1
_MOSTLY = 0.8
_MOST_FLIPS = 0.4


class Unsettled(NamedTuple):
    reason: str
    repeats_needed: int


def smallest_possible_p(pools: Sequence[PooledCase], counted: Sequence[Level]) -> float:
    """The p-value that samples of these sizes would give if all that vary had flipped."""
    movable = [pool for pool in pools if any(map(pool.varies, counted))] or pools
    return max(exp(sum(log(_chance_of_a_flip(pool)) for pool in movable)), 1 / (SHUFFLES + 1))


def find_unsettled(
    pools: Sequence[PooledCase], counted: Sequence[Level], found: Detection
) -> Unsettled | None:
    """Why a test that is not significant still does not clear the run, if it does not."""
    for level in (level for level in counted if level.name in found.hints):
        hint, steady = found.hints[level.name], _steady_share(pools, level)
        reversed_ = [case for case in found.cases if case.reversals.get(level.name)]
        if reversed_ and hint.reversal_p <= (_SUSPECT_IF_STEADY if steady >= _MOSTLY else _SUSPECT):
            worst = max(case.reversals[level.name] for case in reversed_)
            ids = [case.pool.id for case in reversed_ if case.reversals[level.name] == worst]
            return Unsettled(
                f"One run always gave one {level.noun}, and the other mostly did not "
                f"({some_of(ids)}), but chance could explain it",
                _repeats_to_show(worst, found.cases, pools),
            )
        if steady == 1 and hint.oddness_p <= _SUSPECT:
            return Unsettled(
                f"The baseline always gave one {level.noun} to each case, and the new run did "
                "not, but chance could explain it",
                2 * _repeats(pools),
            )
    more = max(_ENOUGH_REPEATS, _repeats(pools) + 1)
    if (smallest := smallest_possible_p(pools, counted)) > SIGNIFICANCE:
        reason = (
            f"So few replies could never have shown a change (p could not go below {smallest:.2g})"
        )
        return Unsettled(reason, more)
    if untold := _untold_singles(pools, counted):
        return Unsettled(
            f"Replies to {count_of(len(untold), 'case')} differ ({some_of(untold, 3)}), and with "
            "one reply on each side, noise cannot be told from change",
            _ENOUGH_REPEATS,
        )
    return None


def detectable_change(
    pools: Sequence[PooledCase], counted: Sequence[Level], found: Detection
) -> tuple[float | None, str]:
    """The share of replies that, had they turned to something new, would be found 4 times in 5."""
    options = []
    repeated = [pool for pool in pools if not pool.is_single]
    for level in (level for level in counted if level.name in found.hints):
        usable = [pool for pool in repeated if level in pool.levels]
        alike = [(_agreement(pool, level), pool.new.sum()) for pool in usable]
        slope, added = sum(a for a, _ in alike), sum(a * a / n for a, n in alike)
        share = _solve(slope, found.hints[level.name].oddness_variance, added)
        options.append((share, f"a new {level.noun} in {{}} of replies"))
    if rates := case_rates(pools, "accuracy"):
        sizes = {pool.id: (pool.old.sum(), pool.new.sum()) for pool in pools}
        pooled = [((old + new) / 2, *sizes[id_]) for id_, (old, new) in rates.items()]
        noise = sum(a * (1 - a) * (m + n) ** 2 / (m * n * (m + n - 1)) for a, m, n in pooled)
        share = _solve(sum(a for a, *_ in pooled), noise, sum(a / n for a, _, n in pooled))
        options.append((share, "{} of the right answers turning wrong"))
    decided = [pool for pool in pools if pool.is_single and DECISION in pool.levels]
    if decided and DECISION in counted:
        flips = sum(pool.varies(DECISION) for pool in decided)
        share = _solve(len(decided) - flips, flips, len(decided) - flips)
        options.append((share, "{} of the decisions turning to one new outcome"))

    share, phrase = min(options, key=lambda option: option[0], default=(1.0, ""))
    finds = [phrase.format(_percent(share))] if share < 1 else []
    varying = sum(any(map(pool.varies, counted)) for pool in pools)
    if max(map(_chance_of_a_flip, pools)) * (1 + varying) <= _ONE_TEST:
        finds.append("one steady case that changes every time")
    if finds:
        power = f"It finds {', or '.join(finds)}, 4 times in 5."
        if flips := sum(p.is_single and any(map(p.varies, counted)) for p in pools):
            power += (
                f" Single replies differ in {flips:,} of {count_of(len(pools), 'case')}, and only "
                "repeats could tell if any one of those has changed."
            )
        return share if share < 1 else None, power
    if not repeated:
        return (
            None,
            "With one reply a case, any case that differed would have kept it from clearing.",
        )
    return None, "With so few replies that agree, it finds only a change in nearly all of them."


def _solve(slope: float, noise: float, added: float) -> float:
    """The r at which r x slope stands clear of a spread whose variance is noise + r x added."""
    if slope <= 0:
        return 1.0
    b = _SPREADS**2 * added
    return float(min(1.0, (b + sqrt(b * b + 4 * (slope * _SPREADS) ** 2 * noise)) / (2 * slope**2)))


def _percent(share: float) -> str:
    return f"{ceil(100 * share)}%" if share >= 0.01 else f"{ceil(1000 * share) / 10}%"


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


def _untold_singles(pools: Sequence[PooledCase], counted: Sequence[Level]) -> list[str]:
    """Single replies that differ, where no test of accuracy or decisions can speak for them."""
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
            pool.varies(level) for level in counted if level.counts_up_to == ANSWER.name
        ):
            moved.append(pool.id)
    # Flips both ways cancel in those tests, and so many are not noise that anyone would accept.
    return unmarked + (moved if len(moved) >= _MOST_FLIPS * len(singles) else [])
