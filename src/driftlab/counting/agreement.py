"""The share of a case's pairs of replies that a recorded judgement holds to be the same."""

from collections import Counter
from collections.abc import Sequence

from driftlab.counting.pairs import matching_pairs, pair_count, unequal_pairs
from driftlab.records import CaseResult, Judgement, Variant

Counted = Sequence[tuple[Variant, int]]

# The metric of each level, by the level's name, from the coarsest level to the finest.
METRIC_OF_LEVEL = {
    "decision": "decision_agreement",
    "meaning": "meaning_agreement",
    "answer": "answer_agreement",
    "path": "path_agreement",
    "action": "action_agreement",
    "output": "agreement",
}


def agreement(judgement: Judgement, result: CaseResult) -> float:
    """The share of pairs that are the same. A pair with an empty reply never is."""
    sizes = class_sizes(judgement.classes, result.ranked)
    same: float = matching_pairs(sizes.values())
    same += sum(sizes[i] * sizes[j] for i, j in judgement.exceptions)
    for sample in judgement.samples:
        share = sum(found for _, _, found in sample.pairs) / len(sample.pairs)
        same += share * unequal_pairs([sizes[number] for number in sample.classes])
    return same / pair_count(len(result.replies))


def class_sizes(classes: Sequence[int | None], counted: Counted) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for number, (_, count) in zip(classes, counted, strict=True):
        if number is not None:
            sizes[number] += count
    return sizes
