"""The rule of `gate.stop_early`: intervals that hold however often they are looked at.

An observation is a disjoint pair of replies, for a level, or one reply, for a rate. A gambler who
bets that their mean lies above m can multiply the stake by 40 with a chance of at most 2.5% if it
does not (Ville's inequality). The interval is every m that neither side's bets have ruled out.

Cases may differ widely. A round has one observation of each, and a product of linear factors is
largest when they are equal, so the bound holds after whole rounds, and only then.

The low end counts an undecided observation as 0, and the high end as 1. So a gate is also settled,
as inconclusive, once it could not pass on the first count nor fail on the second.

`driftlab verify` plays stored runs through this, so any change here needs a new `RULE`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import exp, log
from typing import NamedTuple

from driftlab.core.records import Case, CaseResult, RunInfo, Trial
from driftlab.stats.counting.intervals import TAIL, Interval
from driftlab.stats.counting.metric_names import MetricNames, metric_names
from driftlab.stats.counting.rates import Rate
from driftlab.stats.counting.segment_members import segment_members

RULE = "betting-1"
# The share of its wealth that each bet stakes, and its weight. All in suits a flawless run.
_BETS = ((1.0, 0.5), (0.6, 0.125), (0.3, 0.125), (0.12, 0.125), (0.04, 0.125))

Observation = tuple[float, float]  # with undecided counted as 0, and as 1
_OF_VERDICT = {True: (1.0, 1.0), False: (0.0, 0.0), None: (0.0, 1.0)}


class SequentialGate(NamedTuple):
    metric: str
    minimum: float
    cases: Sequence[str]


@lru_cache(maxsize=2**16)
def betting_interval(rate: float, size: float) -> Interval:
    """Observations between 0 and 1 count as a mix of the two ends, which only widens it."""
    return Interval(_lowest(rate, size), 1 - _lowest(1 - rate, size))


def whole_rounds(observed: Sequence[Sequence[Observation]]) -> Interval:
    """Return the interval over the rounds that every case has completed."""
    depth = min(map(len, observed), default=0)
    size = depth * len(observed)
    worst, best = (
        betting_interval(
            sum(sum(o[end] for o in case[:depth]) for case in observed) / max(size, 1), size
        )
        for end in (0, 1)
    )
    return Interval(worst.low, best.high)


def observations(result: CaseResult, names: MetricNames) -> dict[str, list[Observation]]:
    """Return a judged case's observations for each metric, in the order of its repeats."""
    found = {
        metric: of_pairs(judgement.in_pairs)
        for level, metric in names.levels.items()
        if (judgement := result.judgements.get(level))
    }
    return found | {rate.metric: of_replies(rate, result, result.replies) for rate in names.rates}


def of_pairs(verdicts: Iterable[bool | None]) -> list[Observation]:
    return [_OF_VERDICT[verdict] for verdict in verdicts]


def of_replies(rate: Rate, result: CaseResult, trials: Iterable[Trial]) -> list[Observation]:
    found = []
    for trial in trials:
        variant = result.variant_of(trial)
        worst, best = (rate.value(trial, variant, end) if variant else None for end in (0.0, 1.0))
        if rate.expects or worst is not None:
            found.append((float(worst or 0), float(best or 0)))
    return found


def settled_by_repeats(names: MetricNames) -> list[str]:
    return [*names.levels.values(), *(rate.metric for rate in names.rates if not rate.across_cases)]


def gate_checks(info: RunInfo, cases: Sequence[Case]) -> list[SequentialGate]:
    gate, ids = info.config["gate"], [case.id for case in cases]
    groups = [ids, *([ids[at] for at in places] for _, places in segment_members(info, cases))]
    checks = [
        SequentialGate(name, minimum, group)
        for name in settled_by_repeats(metric_names(info))
        if (minimum := gate.get(f"min_{name}")) is not None
        for group in groups
    ]
    if (minimum := gate.get("min_case_agreement")) is not None:
        checks += [SequentialGate("agreement", minimum, [case_id]) for case_id in ids]
    return checks


def checkpoints(info: RunInfo) -> Iterator[int]:
    """Yield the numbers of rounds after which the rule is applied. The last is `repeats`."""
    assert info.stopping
    yield from range(2, info.labels["repeats"], info.stopping.look_every)
    yield info.labels["repeats"]


def look_every(gate: Mapping[str, object], order: str) -> int:
    """Only every second round completes a pair, so levels alone need no look between."""
    minimums = (
        name for name, value in gate.items() if name.startswith("min_") and value is not None
    )
    return 1 if order != "paired" and any(not n.endswith("agreement") for n in minimums) else 2


class SequentialTest:
    """Running totals of each case's observations, so that a look costs the same at any round."""

    def __init__(self, checks: Sequence[SequentialGate]) -> None:
        self._checks = checks
        self._totals = {(c.metric, case_id): [(0.0, 0.0)] for c in checks for case_id in c.cases}

    def add(self, metric: str, case_id: str, values: Iterable[Observation]) -> None:
        totals = self._totals[metric, case_id]
        for worst, best in values:
            totals.append((totals[-1][0] + worst, totals[-1][1] + best))

    @property
    def settled(self) -> bool:
        return all(map(self._settles, self._checks))

    def _settles(self, check: SequentialGate) -> bool:
        totals = [self._totals[check.metric, case_id] for case_id in check.cases]
        depth = min(map(len, totals)) - 1
        size, minimum = depth * len(totals), check.minimum
        worst, best = (
            betting_interval(sum(each[depth][end] for each in totals) / max(size, 1), size)
            for end in (0, 1)
        )
        is_blind = worst.high < minimum <= best.low
        return worst.low >= minimum or best.high < minimum or is_blind


def first_stop(info: RunInfo, results: Sequence[CaseResult]) -> int | None:
    """The rounds after which a recorded run had to end. None if it should have gone on."""
    checks = gate_checks(info, [result.case for result in results])
    test, names, done = SequentialTest(checks), metric_names(info), 0
    pairs = [observations(result, names) for result in results]
    gated = {check.metric for check in checks}
    if any(
        r.variants and not gated <= found.keys() for r, found in zip(results, pairs, strict=True)
    ):
        return info.rounds  # a gated level does not apply, so its gate passes at no round
    for rounds in checkpoints(info):
        if any(len(result.trials) < rounds for result in results):
            return None
        if any(t.reply is None for result in results for t in result.trials[done:rounds]):
            return rounds
        for result, found in zip(results, pairs, strict=True):
            for name in gated:
                if rate := names.rate(name):
                    values = of_replies(rate, result, result.trials[done:rounds])
                else:
                    differing = of_pairs([False] * (rounds // 2))
                    values = found.get(name, differing)[done // 2 : rounds // 2]
                test.add(name, result.case.id, values)
        if test.settled:
            return rounds
        done = rounds
    return done


def _lowest(rate: float, size: float) -> float:
    wins, losses = rate * size, (1 - rate) * size
    low, high = 0.0, rate
    for _ in range(40 if size and rate > 0 else 0):
        mean = (low + high) / 2
        low, high = (mean, high) if _wealth(wins, losses, mean) >= 1 / TAIL else (low, mean)
    return low


def _wealth(wins: float, losses: float, mean: float) -> float:
    total = 0.0
    for stake, weight in _BETS:
        if stake < 1 or losses < 1e-9:
            lost = losses * log(1 - stake) if stake < 1 else 0.0
            total += weight * exp(min(wins * log(1 - stake + stake / mean) + lost, 700))
    return total
