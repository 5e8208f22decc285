"""How each field, and the numeric score, moved between two runs of the same cases."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from driftlab.core.records import CaseResult
from driftlab.stats.change.detection import Detection
from driftlab.stats.counting.fields import field_shares
from driftlab.stats.counting.intervals import Interval
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.score_spread import (
    mean_interval,
    readable_scores,
    score_range,
    within_case_sd,
)
from driftlab.stats.counting.summary_types import AccuracyChange, BaselineAndCandidate, ScoreChange
from driftlab.stats.matching import Pair
from driftlab.stats.permutation import SIGNIFICANCE


def field_agreements(results: Sequence[CaseResult]) -> dict[str, float]:
    """Return each field's agreement, as the run's own table of these cases would have it."""
    found = defaultdict(list)
    for result in results:
        for path, shares in field_shares(result).items():
            if shares.agreement is not None:
                found[path].append(shares.agreement)
    return {path: fmean(rates) for path, rates in found.items()}


def field_accuracy_changes(pairs: Sequence[Pair]) -> dict[str, AccuracyChange]:
    """Return the change in each field's accuracy, over the cases with one `expected` in both."""
    rates: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for old, new in pairs:
        if old.case.expected == new.case.expected and old.replies and new.replies:
            sides = field_shares(old), field_shares(new)
            marked = (
                p for side in sides for p, shares in side.items() if shares.accuracy is not None
            )
            for path in marked:  # a run with no JSON has no fields, and none of them right
                rates[path][new.case.id] = [
                    (side[path].accuracy or 0.0) if path in side else 0.0 for side in sides
                ]
    return {path: change for path, found in rates.items() if (change := paired_change(found))}


def score_change(pairs: Sequence[Pair], found: Detection) -> ScoreChange | None:
    """Return the paired shift of the mean score, with an interval whose unit is the case."""
    both = ([readable_scores(side) for side in pair] for pair in pairs)
    if not (scored := [sides for sides in both if all(sides)]):
        return None
    before, after = ([fmean(sides[at]) for sides in scored] for at in (0, 1))
    low, high = shift_interval(scored)
    old_sd, new_sd = (within_case_sd([sides[at] for sides in scored]) for at in (0, 1))
    return ScoreChange(
        baseline=fmean(before),
        candidate=fmean(after),
        difference=fmean(after) - fmean(before),
        low=low,
        high=high,
        cases=len(scored),
        p_value=found.score,
        significant=found.score <= SIGNIFICANCE,
        counted=found.counts_fields,
        sd=BaselineAndCandidate(baseline=old_sd, candidate=new_sd),
        sd_p_value=found.score_spread,
    )


def shift_interval(scored: Sequence[Sequence[Sequence[float]]]) -> Interval:
    """Return the interval for the mean shift, given each case's scores before and after."""
    shifts = [fmean(after) - fmean(before) for before, after in scored]
    extent = score_range([scores for sides in scored for scores in sides])
    # As for `score_sd`: the fewer cases moved, the less they say of how far one can.
    reach = max(*map(abs, shifts), (extent.high - extent.low) / (1 + sum(map(bool, shifts))))
    return mean_interval(shifts, Interval(-reach, reach))
