"""The share of a case's pairs of replies that a recorded judgement holds the same, or undecided."""

from driftlab.core.pair_sums import class_sizes, matching_pairs, pair_count, unequal_pairs
from driftlab.core.records import CaseResult, Judgement


def agreement(judgement: Judgement, result: CaseResult) -> tuple[float, float]:
    """The shares of pairs that are the same, and undecided. A pair with an empty reply differs."""
    sizes = class_sizes(judgement.classes, result.ranked)
    unread = sum(result.ranked[position][1] for position in judgement.unread)
    same: float = matching_pairs(sizes.values())
    same += sum(sizes[i] * sizes[j] for i, j in judgement.exceptions)
    undecided: float = pair_count(unread) + unread * sizes.total()
    undecided += sum(sizes[i] * sizes[j] for i, j in judgement.undecided)
    for sample in judgement.samples:
        found = [verdict for _, _, verdict in sample.pairs]
        pairs = unequal_pairs([sizes[number] for number in sample.classes])
        same += found.count(True) / len(found) * pairs
        undecided += found.count(None) / len(found) * pairs
    total = pair_count(len(result.replies))
    return same / total, undecided / total


def effective_sample_pairs(judgement: Judgement, result: CaseResult) -> float:
    """How many pairs' worth of evidence its samples give, were they drawn from all of the pairs."""
    sizes, total = class_sizes(judgement.classes, result.ranked), pair_count(len(result.replies))
    return min(
        len(sample.pairs) * total / unequal_pairs([sizes[number] for number in sample.classes])
        for sample in judgement.samples
    )
