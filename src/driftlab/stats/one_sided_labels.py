"""Keeps people's labels from passing for a change, where only one of two runs was labelled.

People find the machine's errors only in the replies that they read. The other run has such errors
too, so a change counts only if it also shows without the labels of replies that it lacks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from driftlab.core.human_labels import LabelIndex, with_labels
from driftlab.core.records import CaseResult, HumanLabel, Run
from driftlab.scoring.scorers import Scorers
from driftlab.stats.comparison import ComparisonFindings, find_change
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.criteria import Criteria
from driftlab.stats.matching import Pair


def find_change_fairly(
    baseline: Run, candidate: Run, pairs: Sequence[Pair], criteria: Criteria, scorers: Scorers
) -> ComparisonFindings:
    """Test for a change as `find_change` does, and again if one run's labels could explain it."""
    found = find_change(baseline, candidate, pairs, criteria, scorers)
    has_labels = scorers.human_labels or baseline.human_labels or candidate.human_labels
    if found.verdict != "changed" or not has_labels:
        return found
    index = scorers.context(baseline, candidate).labels
    before, after = (list(index.used_in(pair[side] for pair in pairs)) for side in (0, 1))
    only_before, only_after = frozenset(before) - set(after), frozenset(after) - set(before)
    if bool(only_before) == bool(only_after):
        return found
    unlabelled = pairs if only_after else [(new, old) for old, new in pairs]
    if all(own.variants.keys() <= other.variants.keys() for own, other in unlabelled):
        return found  # each of its replies is in the labelled run too, so none was passed over

    @cache
    def without(dropped: frozenset[HumanLabel]) -> ComparisonFindings:
        kept = tuple(label for label in (*before, *after) if label not in dropped)
        left = LabelIndex(kept)
        return find_change(
            replace(baseline, human_labels=kept),
            replace(candidate, human_labels=kept),
            [(_relabelled(old, left), _relabelled(new, left)) for old, new in pairs],
            criteria,
            replace(scorers, human_labels=kept),
        )

    if without(only_before | only_after).verdict == "changed":
        return found
    # Faults that people found only in the baseline cannot make the new run worse than it.
    faults = frozenset(label for label in only_before if not label.value)
    if faults and (again := without(faults)).verdict != "changed":
        return again
    return replace(found, verdict="inconclusive", doubt=Doubt("only_in_labels"))


def _relabelled(result: CaseResult, labels: LabelIndex) -> CaseResult:
    return with_labels(result, labels.of_case(result.case))
