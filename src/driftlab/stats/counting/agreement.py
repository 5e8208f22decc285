"""The share of a case's pairs of replies that a recorded judgement holds the same, or undecided."""

from driftlab.core.pair_sums import class_sizes, matching_pairs, pair_count, unequal_pairs
from driftlab.core.records import CaseResult, Judgement


class RecordedVerdicts:
    """Looks up what the rules and the judge found of two variants, whatever people said of them."""

    def __init__(self, judgement: Judgement) -> None:
        self._classes, self._unread = judgement.classes, set(judgement.unread)
        self._listed = dict.fromkeys(judgement.exceptions, (1.0, 0.0))
        self._listed |= dict.fromkeys(judgement.undecided, (0.0, 1.0))
        self._samples: dict[int, tuple[int, tuple[float, float]]] = {}  # by class
        for place, sample in enumerate(judgement.samples):
            found = [verdict for _, _, verdict in sample.pairs]
            shares = found.count(True) / len(found), found.count(None) / len(found)
            self._samples |= dict.fromkeys(sample.classes, (place, shares))

    def shares(self, i: int, j: int) -> tuple[float, float]:
        """Return how far a pair counts as the same, and as undecided.

        Each is 0 or 1, unless the pair is one of many that a sample stands for.
        """
        ours, theirs = self._classes[i], self._classes[j]
        if ours is None or theirs is None:
            return 0.0, float(
                all(self._classes[k] is not None or k in self._unread for k in (i, j))
            )
        if ours == theirs:
            return 1.0, 0.0
        if (sample := self._samples.get(ours)) and sample == self._samples.get(theirs):
            return sample[1]
        return self._listed.get((min(ours, theirs), max(ours, theirs)), (0.0, 0.0))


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
    recorded = RecordedVerdicts(judgement) if judgement.labelled else None
    for i, j, is_same in judgement.labelled:
        assert recorded
        pairs, before = result.ranked[i][1] * result.ranked[j][1], recorded.shares(i, j)
        same += pairs * (is_same - before[0])
        undecided -= pairs * before[1]
    total = pair_count(len(result.replies))
    return max(same, 0) / total, max(undecided, 0) / total


def effective_sample_pairs(judgement: Judgement, result: CaseResult) -> float:
    """How many pairs' worth of evidence its samples give, were they drawn from all of the pairs."""
    sizes, total = class_sizes(judgement.classes, result.ranked), pair_count(len(result.replies))
    return min(
        len(sample.pairs) * total / unequal_pairs([sizes[number] for number in sample.classes])
        for sample in judgement.samples
    )
