"""The items that people can label in a run, and the seeded random order in which they are drawn.

An item is drawn in proportion to its weight in the metric, without replacement (Efraimidis and
Spirakis). Its random number depends only on the run, the case and the replies. So a larger sample
extends a smaller one, and `verify` can draw it again.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from heapq import heappush, heappushpop
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from driftlab.core.pair_sums import pair_count
from driftlab.core.records import CaseResult, Output, ReviewItem, Run
from driftlab.core.records.labels import CORRECT, SAME, ReviewQuestion, asked_hash
from driftlab.stats.counting.agreement import RecordedVerdicts, agreement
from driftlab.stats.counting.doubts import why_unmeasurable
from driftlab.stats.counting.rates import MACHINE_ACCURACY

UNDECIDED = 0.5  # the value of a verdict that is neither yes nor no
Places = tuple[int, ...]  # an item's one or two variants, by their places in `CaseResult.ranked`
_Row = tuple[Places, Sequence[int], NDArray[np.uint64], NDArray[np.float64]]


class CaseItems(ABC):
    """One case's items for one question. Weights are shares of the case's own metric."""

    question: ReviewQuestion
    count: int
    weight: float  # of all its items
    fixed: float  # the rest of the metric, which comes from pairs of identical replies
    machine: float  # the items' weighted sum of the machine's verdicts

    def __init__(self, result: CaseResult) -> None:
        self.result = result
        self.hashes = [variant.output.hash for variant, _ in result.ranked]

    def item(self, places: Places) -> ReviewItem:
        case, outputs = self.result.case, sorted(self.hashes[place] for place in places)
        return ReviewItem(case.id, asked_hash(case, self.question), tuple(outputs))

    @abstractmethod
    def weight_of(self, places: Places) -> float:
        """Return 0 for replies that are no item."""

    @abstractmethod
    def verdict_of(self, places: Places) -> float:
        """Return the machine's verdict, from 0 for no to 1 for yes."""

    @abstractmethod
    def rows(self, numbers: NDArray[np.uint64]) -> Iterator[_Row]:
        """Yield runs of items: their shared places, last places, random numbers and weights."""


class Replies(CaseItems):
    """The distinct replies that were marked against the expected answer."""

    question = CORRECT

    def __init__(self, result: CaseResult, marks: Sequence[float | None]) -> None:
        super().__init__(result)
        by_output: dict[Output | None, list[float]] = defaultdict(list)
        for trial, mark in zip(result.replies, marks, strict=True):
            if mark is not None:
                by_output[trial.output].append(mark)
        marked = sum(map(len, by_output.values()))
        self._marks = [by_output[variant.output] for variant, _ in result.ranked]
        self._weights = np.array([len(own) / marked for own in self._marks])
        self.count, self.weight = sum(map(bool, self._marks)), float(self._weights.sum())
        self.fixed, self.machine = 0.0, sum(map(sum, self._marks)) / marked

    def weight_of(self, places: Places) -> float:
        return float(self._weights[places[0]])

    def verdict_of(self, places: Places) -> float:
        return fmean(self._marks[places[0]])

    def rows(self, numbers: NDArray[np.uint64]) -> Iterator[_Row]:
        marked = [place for place, own in enumerate(self._marks) if own]
        yield (), marked, numbers[marked], self._weights[marked]


class Pairs(CaseItems):
    """The pairs of distinct replies."""

    question = SAME

    def __init__(self, result: CaseResult) -> None:
        super().__init__(result)
        judgement, self._pairs = result.judgements["answer"], pair_count(len(result.replies))
        self._counts = np.array([count for _, count in result.ranked], float)
        self._verdicts = RecordedVerdicts(judgement)
        identical = [pair_count(count) / self._pairs for _, count in result.ranked]
        self.count = pair_count(len(result.ranked))
        self.weight = pair_count(int(self._counts.sum())) / self._pairs - sum(identical)
        self.fixed = sum(w * self._verdicts.shares(i, i)[0] for i, w in enumerate(identical))
        same, undecided = agreement(replace(judgement, labelled=()), result)
        of_identical = sum(w * self.verdict_of((i, i)) for i, w in enumerate(identical))
        self.machine = same + UNDECIDED * undecided - of_identical

    def weight_of(self, places: Places) -> float:
        return float(self._counts[places[0]] * self._counts[places[1]] / self._pairs)

    def verdict_of(self, places: Places) -> float:
        same, undecided = self._verdicts.shares(*places)
        return same + UNDECIDED * undecided

    def rows(self, numbers: NDArray[np.uint64]) -> Iterator[_Row]:
        for i in range(1, len(numbers)):
            weights = self._counts[:i] * (self._counts[i] / self._pairs)
            yield (i,), range(i), _mixed(numbers[:i] + numbers[i]), weights


@dataclass(frozen=True)
class Drawn:
    case: CaseItems
    places: Places

    @property
    def item(self) -> ReviewItem:
        return self.case.item(self.places)


def items_of(run: Run, question: ReviewQuestion) -> list[CaseItems]:
    """Return the items of each case that counts towards the question's metric."""
    if question != CORRECT:
        return [Pairs(r) for r in run.cases if "answer" in r.judgements and not why_unmeasurable(r)]
    marks = ((r, MACHINE_ACCURACY.values(r, run.info.reader, UNDECIDED)) for r in run.cases)
    return [Replies(result, own) for result, own in marks if set(own) - {None}]


def draw(cases: Sequence[CaseItems], seed: str, size: int) -> list[Drawn]:
    """Return the first `size` items in the random order."""
    first: list[tuple[float, int, Places]] = []  # a heap, with the latest of them on top
    for at, case in enumerate(cases if size else ()):
        texts = (f"{seed} {case.question} {case.result.case.id} {each}" for each in case.hashes)
        digests = (blake2b(text.encode(errors="replace"), digest_size=8) for text in texts)
        numbers = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")
        for shared, lasts, own, weights in case.rows(numbers):
            keys = np.log(((own >> np.uint64(11)) + 0.5) / 2**53) / weights
            for k in np.flatnonzero(keys > (first[0][0] if len(first) == size else -np.inf)):
                push = heappushpop if len(first) == size else heappush
                push(first, (float(keys[k]), at, (*shared, lasts[int(k)])))
    return [Drawn(cases[at], places) for _, at, places in sorted(first, reverse=True)]


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble sums of random numbers, so that they are unrelated (SplitMix64's last step)."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
