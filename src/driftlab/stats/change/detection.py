"""Combines every case's statistics into one test, with one budget for false alarms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, OUTPUT
from driftlab.stats.change.fields import FieldTotals
from driftlab.stats.change.pool import FAULTS, PooledCase
from driftlab.stats.change.statistics import ShuffledCase
from driftlab.stats.counting.summary_types import LevelTest, RateTest
from driftlab.stats.permutation import (
    ALPHA,
    SIGNIFICANCE,
    Floats,
    benjamini_hochberg,
    extremeness,
    observed_p,
    p_values,
    smallest_p,
    westfall_young,
)

SHUFFLES = 9999

# Shares of the budget. Most goes to what users fear: a workflow that has turned worse.
_WEIGHTS = {"worse": 3.0, "one field": 3.0, "one case": 2.0, "broad": 1.0, "better": 0.5}
# No level or rate can have these names.
_FIELDS, _SCORE, _SPREAD = "(fields)", "(score)", "(spread)"
_SHARED_LABELS = 16
_CASES_REFINED, _MOST_ROUNDS = 5, 50


@dataclass
class CaseFinding:
    pool: PooledCase
    effects: dict[str, float] = field(default_factory=dict)  # by level, where it varies
    p_values: dict[str, float] = field(default_factory=dict)  # likewise, and uncorrected
    reversals: dict[str, float] = field(default_factory=dict)
    p_value: float = 1.0  # over the levels that count
    q_value: float = 1.0


@dataclass(frozen=True)
class LevelEvidence:
    """Uncorrected evidence at one level, for judging a test that was not significant."""

    reversal_p: float  # of any case leaving its only outcome as far as one did
    outlier_p: float
    outlier_variance: float


@dataclass(frozen=True)
class Detection:
    p_value: float
    levels: dict[str, LevelTest]
    rates: dict[str, RateTest]
    cases: list[CaseFinding]  # those that vary at all
    evidence: dict[str, LevelEvidence]
    fields: dict[str, float]  # the corrected p-value of each field that varies
    score: float  # and that of the numeric score
    score_spread: float
    counts_fields: bool  # whether a change in a field, or in the score, decides the verdict

    @property
    def field_p_values(self) -> list[float]:
        """The p-values of the fields and the score, if they count."""
        return [*self.fields.values(), self.score, self.score_spread] if self.counts_fields else []


def detect_change(
    pools: Sequence[PooledCase], counted: Sequence[Level], rng: np.random.Generator
) -> Detection:
    """Shuffle the run labels within each case. Only the `counted` levels, and rates, decide."""
    varied = [pool for pool in pools if len(pool.items) > 1]
    levels = [
        level for level in pools[0].context.levels if any(level in pool.levels for pool in pools)
    ]
    totals = {level.name: _Totals(level, varied) for level in levels}
    shifts: dict[str, Floats] = defaultdict(_zeros)
    cases, field_totals = [], FieldTotals(SHUFFLES)
    for pool in varied:
        shuffled, case, per_case = ShuffledCase(pool, SHUFFLES, rng), CaseFinding(pool), []
        for level in filter(pool.varies, levels):
            found = totals[level.name].add(case, shuffled)
            per_case += found if level in counted else []
        for name in pools[0].rate_names:
            if (values := pool.rate(name)) is not None and np.nanmax(values) > np.nanmin(values):
                shifts[name] += shuffled.shift(values)
        field_totals.add(pool, shuffled)
        case.p_value = min(westfall_young(per_case)) if per_case else 1.0
        cases.append(case)
    _control_discoveries(cases, counted, rng)

    tests = {name: total.tests() for name, total in totals.items()}
    rates = {name: means for name in pools[0].rate_names if (means := _means(pools, name))}
    for name in rates:
        worse = shifts[name] if name in FAULTS else -shifts[name]
        tests[name] = [("worse", worse), ("better", -worse)]
    by_field = field_totals.by_field()
    strongest_field = np.maximum.reduce([_zeros(), *by_field.values()])
    tests[_FIELDS] = [("one field", strongest_field)]
    tests[_SCORE], tests[_SPREAD] = field_totals.score_tests(), field_totals.spread_tests()
    # Fields are parts of the answer, unless the user's own level or task says what the answer is.
    counts_fields = ANSWER in counted and pools[0].context.reader.kind not in ("plugin", "sql")
    deciding = [*(level.name for level in levels if level in counted), *rates]
    deciding += [_FIELDS, _SCORE, _SPREAD] if counts_fields else []
    family = _Family(tests, deciding)
    everything = family if len(deciding) == len(tests) else _Family(tests, list(tests))
    p = everything.p_values() | family.p_values()
    of_fields = family if counts_fields else everything
    return Detection(
        p_value=min(p[name] for name in deciding),
        levels={
            name: LevelTest(
                effect_size=max(0.0, float(total.effect[0])) / len(pools),
                p_value=p[name],
                significant=p[name] <= SIGNIFICANCE,
                counted=name in deciding,
                undecided=fmean(pool.undecided(total.level) for pool in pools),
            )
            for name, total in totals.items()
        },
        rates={
            name: RateTest(
                baseline=old, candidate=new, p_value=p[name], significant=p[name] <= SIGNIFICANCE
            )
            for name, (old, new) in rates.items()
        },
        cases=cases,
        evidence={name: total.evidence() for name, total in totals.items()},
        fields={
            path: of_fields.corrected("one field", observed_p(strongest_field, statistic[0]))
            for path, statistic in by_field.items()
        },
        score=p[_SCORE],
        score_spread=p[_SPREAD],
        counts_fields=counts_fields,
    )


def with_rates_of_both(proven: Detection, cautious: Detection) -> Detection:
    """Return `proven`, keeping a rate's change only if it holds however undecided replies count."""
    rates = {}
    for name, test in cautious.rates.items():
        other = proven.rates[name]
        before, after = test["baseline"], test["candidate"]
        same_direction = (after - before) * (other["candidate"] - other["baseline"]) > 0
        p = max(test["p_value"], other["p_value"]) if same_direction else 1.0
        unaffected = (before, after) == (other["baseline"], other["candidate"])
        rates[name] = (
            other if unaffected else test | {"p_value": p, "significant": p <= SIGNIFICANCE}
        )
    levels = [test["p_value"] for test in proven.levels.values() if test["counted"]]
    p_value = min(*levels, *proven.field_p_values, *(test["p_value"] for test in rates.values()))
    return replace(proven, rates=rates, p_value=p_value)


def case_rates(pools: Sequence[PooledCase], name: str) -> dict[str, tuple[float, float]]:
    """For each case that has this rate in both runs: the baseline's, and the new run's."""
    found = {}
    for pool in pools:
        if (values := pool.rate(name)) is not None:
            known = ~np.isnan(values)
            old, new = (float(n[known] @ values[known] / (n @ known)) for n in (pool.old, pool.new))
            found[pool.id] = old, new
    return found


class _Totals:
    """One level's statistics over all the cases."""

    def __init__(self, level: Level, pools: Sequence[PooledCase]) -> None:
        self.level = level
        self.effect, self._outlier_score, self._reversal = _zeros(), _zeros(), _zeros()
        self._strongest_case, self._length = _zeros(), _zeros()
        # Outcomes that several cases share, such as "decline", can shift in all of them at once.
        seen = Counter(x for p in pools if p.varies(level) for x in sorted(set(p.labels(level))))
        self._gains = {label: _zeros() for label, n in seen.most_common(_SHARED_LABELS) if n > 1}

    def add(self, case: CaseFinding, shuffled: ShuffledCase) -> list[Floats]:
        level, found = self.level, shuffled.at(self.level)
        self.effect += found.effect
        self._outlier_score += found.outlier_score
        self._reversal = np.maximum(self._reversal, found.reversal)
        for statistic in found.per_case:
            self._strongest_case = np.maximum(self._strongest_case, extremeness(statistic))
        labels = case.pool.labels(level)
        for label in self._gains.keys() & labels:
            self._gains[label] += shuffled.shift(np.array([x == label for x in labels], float))
        if level is OUTPUT:
            self._length += shuffled.shift(np.log1p([len(text) for text in case.pool.texts]))
        case.effects[level.name] = max(0.0, float(found.effect[0]))
        case.p_values[level.name] = min(map(observed_p, found.per_case))
        case.reversals[level.name] = float(found.reversal[0])
        return found.per_case

    def tests(self) -> list[tuple[str, Floats]]:
        shared = sum((gain**2 for gain in self._gains.values()), _zeros())
        return [
            # Less steady wording is common, and less steady answers are what matters.
            ("broad" if self.level is OUTPUT else "worse", self._outlier_score),
            ("better", -self._outlier_score),
            ("one case", self._strongest_case),
            ("broad", self.effect),
            ("broad", shared),
            ("better", np.abs(self._length)),
        ]

    def evidence(self) -> LevelEvidence:
        reversal, outlier_score = (
            float(p_values(s)[0]) for s in (self._reversal, self._outlier_score)
        )
        return LevelEvidence(reversal, outlier_score, float(self._outlier_score.var()))


class _Family:
    """The tests that share one budget for false alarms, by Westfall and Young's minimum p."""

    def __init__(self, tests: dict[str, list[tuple[str, Floats]]], names: Sequence[str]) -> None:
        self._tests = {name: [t for t in tests[name] if np.ptp(t[1]) > 1e-9] for name in names}
        found = [test for own in self._tests.values() for test in own] or [("broad", _zeros())]
        self._smallest = smallest_p([test for _, test in found], [_WEIGHTS[k] for k, _ in found])

    def corrected(self, kind: str, p: float) -> float:
        return 1.0 if p == 1 else float(np.mean(self._smallest <= p / _WEIGHTS[kind]))

    def p_values(self) -> dict[str, float]:
        """Return the smallest corrected p-value under each name."""
        return {
            name: min((self.corrected(kind, observed_p(test)) for kind, test in own), default=1.0)
            for name, own in self._tests.items()
        }


def _zeros() -> Floats:
    return np.zeros(SHUFFLES + 1)


def _means(pools: Sequence[PooledCase], name: str) -> tuple[float, float] | None:
    if not (found := list(case_rates(pools, name).values())):
        return None
    return fmean(old for old, _ in found), fmean(new for _, new in found)


def _control_discoveries(
    cases: Sequence[CaseFinding], counted: Sequence[Level], rng: np.random.Generator
) -> None:
    # A case with one outcome throughout could never be a discovery, so it is not counted as a test.
    tested = [c for c in cases if any(map(c.pool.varies, counted)) and not c.pool.is_single]
    # Among many cases, one stands out only with a finer p-value than one round of shuffles gives.
    rounds = min(_MOST_ROUNDS, int(10 * len(tested) / (ALPHA * SHUFFLES)))
    at_the_floor = [case for case in tested if case.p_value * SHUFFLES < 10] if rounds > 1 else []
    for case in sorted(at_the_floor, key=lambda c: -sum(c.effects.values()))[:_CASES_REFINED]:
        hits = 0
        for _ in range(rounds):
            shuffled = ShuffledCase(case.pool, SHUFFLES, rng)
            per_case = [
                s for at in filter(case.pool.varies, counted) for s in shuffled.at(at).per_case
            ]
            hits += np.array([np.sum(s[1:] >= s[0] - 1e-9) for s in per_case])
        case.p_value = float(len(per_case) * (1 + np.min(hits)) / (1 + rounds * SHUFFLES))
    for case, q in zip(tested, benjamini_hochberg([c.p_value for c in tested]), strict=True):
        case.q_value = q
