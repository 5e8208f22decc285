"""Thresholds for a shift. A significant one may still be an endpoint's day-to-day variation."""

from typing import NamedTuple

import numpy as np

from driftlab.stats.history.shift import CheckWindow, Panel, Shift
from driftlab.stats.permutation import Floats

# Over all cases, a shift exceeds one check's noise and 14 points a case;
_BROAD = 2 * 0.14**2
# or it is this many times the noise, as in a workflow that hardly varies;
_STEADY = 6
# or one case keeps next to none of its replies; or a rate moves by 5 points.
_REPLACED, _RATE = 0.75, 2 * 0.05**2
FEW_CASES = 5


class Threshold(NamedTuple):
    """The p-value and the size that a shift must reach."""

    p_value: float
    times: float = 1.0  # the size that matters over all cases
    points: float = 1.0  # the share of one case's replies that matters by itself


def shifts_over_threshold(
    panel: Panel, earlier: CheckWindow, shift: Shift, threshold: Threshold, least: float = 0.0
) -> list[tuple[Shift, Floats]]:
    """Return the parts of `shift` that are significant and large enough, each with its move."""
    if not shift.cases:
        return []
    threshold = threshold._replace(p_value=threshold.p_value / (panel.fields or 1))
    found, size, noise = [], shift.size, shift.seen_noise.sum()
    if shift.p_value <= threshold.p_value and size.sum() >= least:
        # One case alone has a rule of its own, below.
        broad = size.sum() - (size.max() if shift.cases >= FEW_CASES else 0)
        if (
            broad >= threshold.times * max(0.8 * noise, _broad(shift))
            or size.sum() >= _STEADY * noise
        ):
            found.append((shift, shift.move))
    for case in np.flatnonzero(shift.case_p_values <= threshold.p_value / shift.cases):
        old, move = shift.reference[case], shift.move[case]
        apart = old @ old + (old + move) @ (old + move)  # their distance, with nothing in common
        if size[case] >= max(
            least, min(_REPLACED * apart, _STEADY * noise, 2 * threshold.points**2)
        ):
            alone = np.zeros_like(shift.move)
            alone[case] = move
            found.append((shift.of_case(int(case)), alone))
    if panel.is_rate and (mean := shift.of_all(earlier)).p_value <= threshold.p_value:
        moved = np.broadcast_to(mean.move, shift.move.shape)
        found += [(mean, moved)] if mean.size[0] >= _RATE else []
    return found


def size_that_matters(shift: Shift) -> float:
    """Return the smallest size that counts for a shift spread evenly over all cases."""
    noise = shift.seen_noise.sum()
    return float(min(_STEADY * noise, max(noise, _BROAD * shift.cases)))


def _broad(shift: Shift) -> float:
    """Down to 10 points where one reply leads, as the same swap then moves fewer replies."""
    evenness = 2 * (1 - (shift.reference[shift.present.any(0)] ** 2).sum(1).mean())
    return float(_BROAD * shift.cases * np.clip(evenness, 0.5, 1))
