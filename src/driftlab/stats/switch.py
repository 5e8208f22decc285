"""Compares a candidate model with its baseline on accuracy, decisions, latency and cost."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from driftlab.core.records import Run, cost_usd
from driftlab.scoring.level import Context
from driftlab.scoring.levels import DECISION
from driftlab.stats.between_runs import agreement_matrix
from driftlab.stats.counting.metrics import latencies
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.pass_hat import PASS_HATS, pass_hats
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.summary_types import AccuracyChange, BaselineAndCandidate, Switch
from driftlab.stats.field_changes import field_accuracy_changes
from driftlab.stats.matching import Pair


def switch_facts(baseline: Run, candidate: Run, pairs: Sequence[Pair], context: Context) -> Switch:
    """Compare the runs over their shared cases. Both must have been read by the same rules."""
    runs = baseline, candidate
    sides = [[trial for pair in pairs for trial in pair[side].trials] for side in (0, 1)]
    times = [latencies(trials) for trials in sides]
    costs = []
    for run, trials in zip(runs, sides, strict=True):
        answered = [trial for trial in trials if trial.reply]
        cost = cost_usd(run.info.price, (e for trial in answered for e in trial.exchanges))
        costs.append(None if cost is None else 1000 * cost / len(answered))
    decides = any(DECISION.name in result.judgements for pair in pairs for result in pair)
    matrix = agreement_matrix(runs, pairs, replace(context, levels=(DECISION,))) if decides else {}
    table = matrix.get(DECISION.metric)
    marks, at_best = _marks(pairs, runs), _marks(pairs, runs, undecided_as=1.0)
    return Switch(
        case_accuracy={id_: [fmean(old), fmean(new)] for id_, (old, new) in marks.items()},
        case_accuracy_at_best={
            id_: list(map(fmean, both)) for id_, both in at_best.items() if both != marks[id_]
        },
        field_accuracy=field_accuracy_changes(pairs),
        decision_agreement=_both([table[0][0], table[1][1]] if table else [None, None]),
        decision_agreement_between=table[0][1] if table else None,
        latency_p50_ms=_both([found["latency_p50_ms"] for found in times]),
        latency_p95_ms=_both([found["latency_p95_ms"] for found in times]),
        cost_per_1000_cases_usd=_both(costs),
    )


def pass_hat_changes(pairs: Sequence[Pair], runs: Sequence[Run]) -> dict[str, AccuracyChange]:
    sides = {id_: list(map(pass_hats, both)) for id_, both in _marks(pairs, runs).items()}
    shared = (n for n in PASS_HATS if all(n in side for both in sides.values() for side in both))
    found = {
        n: paired_change({i: [s[n] for s in both] for i, both in sides.items()}) for n in shared
    }
    return {name: change for name, change in found.items() if change}


def _marks(
    pairs: Sequence[Pair], runs: Sequence[Run], undecided_as: float = 0.0
) -> dict[str, list[list[float]]]:
    """Return both runs' marks by the candidate's case id, where `expected` is the same in both."""
    found = {}
    for pair in (pair for pair in pairs if pair[0].case.expected == pair[1].case.expected):
        sides = zip(pair, runs, strict=True)
        values = (ACCURACY.values(result, run.info.reader, undecided_as) for result, run in sides)
        both = [[mark for mark in side if mark is not None] for side in values]
        # A reply with no mark might have been wrong.
        if all(0 < len(marks) == len(side.replies) for marks, side in zip(both, pair, strict=True)):
            found[pair[1].case.id] = both
    return found


def _both(values: Sequence[float | None]) -> BaselineAndCandidate:
    return BaselineAndCandidate(baseline=values[0], candidate=values[1])
