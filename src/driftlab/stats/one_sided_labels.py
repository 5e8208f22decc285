"""Keeps people's labels from passing for a change, where only one of two runs was labelled.

People find the machine's errors only in the replies that they read. The other run has such errors
too, so a change counts only if it also shows without the labels of replies that it lacks.
"""

from collections.abc import Sequence
from dataclasses import replace

from driftlab.core.human_labels import LabelIndex, with_labels
from driftlab.core.records import CaseResult, Run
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
    if found.verdict != "changed":
        return found
    index = scorers.context(baseline, candidate).labels
    before, after = (list(index.used_in(pair[side] for pair in pairs)) for side in (0, 1))
    only_before, only_after = set(before) - set(after), set(after) - set(before)
    if bool(only_before) == bool(only_after):
        return found
    unlabelled = pairs if only_after else [(new, old) for old, new in pairs]
    if all(own.variants.keys() <= other.variants.keys() for own, other in unlabelled):
        return found  # each of its replies is in the labelled run too, so none was passed over

    shared = tuple(label for label in before if label not in only_before)
    shared_index = LabelIndex(shared)

    def relabelled(result: CaseResult) -> CaseResult:
        return with_labels(result, shared_index.of_case(result.case))

    again = find_change(
        replace(baseline, human_labels=shared),
        replace(candidate, human_labels=shared),
        [(relabelled(old), relabelled(new)) for old, new in pairs],
        criteria,
        replace(scorers, human_labels=shared),
    )
    if again.verdict == "changed":
        return found
    # A run with no labels is taken to be misjudged as its baseline was. The reverse is not safe.
    doubt = Doubt("only_in_labels")
    return again if only_before else replace(found, verdict="inconclusive", doubt=doubt)
