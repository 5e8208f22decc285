"""How a rate moved between two runs of the same cases."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import fmean

from driftlab.stats.counting.intervals import clopper_pearson
from driftlab.stats.counting.summary_types import AccuracyChange

Rates = Mapping[str, Sequence[float]]  # by case id: the baseline's, and the candidate's


def paired_change(rates: Rates) -> AccuracyChange | None:
    """Return the mean change over cases, with an interval from those of the gains and losses."""
    if not rates:
        return None
    moves = {case_id: new - old for case_id, (old, new) in rates.items()}
    gain, loss = (fmean(max(0.0, sign * move) for move in moves.values()) for sign in (1, -1))
    gains, losses = clopper_pearson(gain, len(moves)), clopper_pearson(loss, len(moves))
    # A case that gains cannot lose, so the two err in opposite ways and their errors add up more.
    tie = 2 * sqrt(gain * loss / ((1 - gain) * (1 - loss))) if gain * loss > 0 else 0.0

    def joined(a: float, b: float) -> float:
        return sqrt(a * a + b * b + tie * a * b)

    by_move = sorted(moves, key=lambda case_id: (-abs(moves[case_id]), case_id))
    return AccuracyChange(
        baseline=fmean(old for old, _ in rates.values()),
        candidate=fmean(new for _, new in rates.values()),
        difference=gain - loss,
        low=gain - loss - joined(gain - gains.low, losses.high - loss),
        high=gain - loss + joined(gains.high - gain, loss - losses.low),
        regressed=[case_id for case_id in by_move if moves[case_id] < -1e-9],
        fixed=[case_id for case_id in by_move if moves[case_id] > 1e-9],
    )
