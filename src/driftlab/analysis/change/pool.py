"""One case's replies from two runs, pooled, with how alike each two of them are."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import copysign, log10
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from driftlab.analysis.alerts import is_unusable
from driftlab.analysis.permutation import Floats
from driftlab.answers.figures import TIME_KINDS, find_figures
from driftlab.counting.rates import RATES
from driftlab.records import CaseResult, Output, ReaderSettings, Variant
from driftlab.sameness.judging import judge
from driftlab.sameness.levels import ANSWER, LEVELS, Context, Level

MOST_REPLIES = 200  # per case and side; beyond it, a seeded sample

# Rates that only a comparison has. More of these is worse.
FAULTS = {
    "empty_rate": "empty replies",
    "truncated_rate": "replies cut short",
    "invalid_rate": "replies with no usable answer",
}
_COMPARED = [rate for rate in RATES if rate.compared]
RATE_NOUNS = {rate.metric: rate.noun for rate in _COMPARED} | FAULTS

_OPENING_WORDS = 12
_ROWS_SIZED = 20


class Item(NamedTuple):
    """Replies that no test can tell apart."""

    variant: Variant | None  # None for an empty reply
    rates: tuple[float | None, ...]  # as in RATE_NOUNS


@dataclass(frozen=True)
class Pool:
    before: CaseResult
    after: CaseResult
    items: Sequence[Item]
    old: Floats  # how many of each item the baseline has
    new: Floats
    context: Context

    @classmethod
    def of(
        cls,
        pair: tuple[CaseResult, CaseResult],
        reader: ReaderSettings,
        context: Context,
        rng: np.random.Generator,
    ) -> "Pool":
        items: dict[Hashable, Item] = {}
        sides: list[Counter[Hashable]] = []
        for result in pair:
            found = sorted(_items(result, reader), key=_order)
            if len(found) > MOST_REPLIES:
                found = [found[i] for i in rng.choice(len(found), MOST_REPLIES, replace=False)]
            # One query can give two results on two databases, so its answer is part of an item.
            keys = [(_order(i), i.variant and ANSWER.key(i.variant, context)) for i in found]
            items |= dict(zip(keys, found, strict=True))
            sides.append(Counter(keys))
        order = sorted(items, key=lambda key: _order(items[key]))
        old, new = (np.array([side[key] for key in order], float) for side in sides)
        return cls(*pair, [items[key] for key in order], old, new, context)

    @property
    def id(self) -> str:
        return self.before.case.id

    @property
    def is_single(self) -> bool:
        """With one reply on each side, a difference may be noise or change alike."""
        return bool(self.old.sum() == self.new.sum() == 1)

    @cached_property
    def levels(self) -> list[Level]:
        variants = [item.variant for item in self.items if item.variant]
        return [level for level in LEVELS if level.applies(variants, self.context)]

    @cached_property
    def _classes(self) -> dict[str, tuple[list[int], tuple[tuple[int, int], ...]]]:
        places = [i for i, item in enumerate(self.items) if item.variant]
        counted = [(item.variant, 1) for item in self.items if item.variant]
        found = {}
        for level in self.levels:
            judgement = judge(level, counted, self.context, exact_up_to=np.inf)
            classes = [-1] * len(self.items)
            for place, number in zip(places, judgement.classes, strict=True):
                classes[place] = -1 if number is None else number
            found[level.name] = classes, judgement.exceptions
        return found

    def same(self, level: Level) -> Floats:
        """1 where two items are the same, by the rule that the level's metric counts.

        Replies that agree with nothing are one outcome here, since only their rate can change.
        """
        classes, exceptions = self._classes[level.name]
        matrix = np.eye(len(classes) + 1)  # the last row is that of -1
        for i, j in exceptions:
            matrix[i, j] = matrix[j, i] = 1
        return matrix[np.ix_(classes, classes)]

    def varies(self, level: Level) -> bool:
        return level in self.levels and len(set(self._classes[level.name][0])) > 1

    def differs(self, level: Level) -> bool:
        """Whether the two sides have their classes in other proportions."""
        if not self.varies(level):
            return False
        gap = self.same(level) @ (self.new * self.old.sum() - self.old * self.new.sum())
        return bool(gap[self.old + self.new > 0].any())

    def has_evidence(self, level: Level) -> bool:
        """Whether at least half of its replies come to anything at this level."""
        if level not in self.levels:
            return False
        counts = self.old + self.new
        return bool(2 * counts @ (np.array(self._classes[level.name][0]) >= 0) >= counts.sum())

    def labels(self, level: Level) -> list[str]:
        """One for each item, and the same throughout a class."""
        names: dict[int, str] = {-1: ""}
        return [
            names.setdefault(number, level.label(item.variant)) if item.variant else ""
            for number, item in zip(self._classes[level.name][0], self.items, strict=True)
        ]

    def rate(self, name: str) -> Floats | None:
        """Each item's value, NaN where unchecked. None unless both sides have the rate."""
        position = list(RATE_NOUNS).index(name)
        values = np.array([item.rates[position] for item in self.items], float)
        known = ~np.isnan(values)
        if name == "accuracy" and self.before.case.expected != self.after.case.expected:
            return None  # another answer key is no change in the model
        return values if (self.old @ known) and (self.new @ known) else None

    @cached_property
    def texts(self) -> list[str]:
        return [item.variant.output.shown if item.variant else "" for item in self.items]

    def likeness(self) -> Floats:
        """The mean of three kernels: the same text, the same words, and the same opening."""
        words = [text.split() for text in self.texts]
        starts = [[tuple(w[: i + 1]) for i in range(min(len(w), _OPENING_WORDS))] for w in words]
        return (_cosines([[text] for text in self.texts]) + _cosines(words) + _cosines(starts)) / 3

    @cached_property
    def sizes(self) -> Floats:
        """The order of magnitude of each item's answer. It tells apart figures that all differ."""
        found: dict[int, float] = {-1: 0.0}
        classes = self._classes[ANSWER.name][0]
        for number, item in zip(classes, self.items, strict=True):
            if item.variant and number not in found:
                found[number] = _size(item.variant)
        return np.array([found[number] for number in classes])


def _items(result: CaseResult, reader: ReaderSettings) -> Iterator[Item]:
    values = zip(*(rate.values(result, reader) for rate in _COMPARED), strict=True)
    for trial, rates in zip(result.replies, values, strict=True):
        variant = result.variant_of(trial)
        faults = variant is None, trial.truncated, variant is not None and is_unusable(variant)
        yield Item(variant, (*rates, *faults))


def _order(item: Item) -> tuple[Output, tuple[float, ...]]:
    rates = tuple(-1.0 if value is None else float(value) for value in item.rates)
    return item.variant.output if item.variant else Output(""), rates


def _size(variant: Variant) -> float:
    if result := variant.answer.result:
        rows = result.rows if len(result.rows) <= _ROWS_SIZED else ()
        numbers = [float(cell) for row in rows for cell in row if isinstance(cell, int | float)]
    else:
        figures = find_figures(variant.answer.value or "")
        numbers = [float(f.number) for f in figures if f.number and f.kind not in TIME_KINDS]
    return sum(copysign(log10(1 + min(abs(number), 1e300)), number) for number in numbers)


def _cosines(features: Sequence[Sequence[Hashable]]) -> Floats:
    columns: dict[Hashable, int] = {}
    cells = [
        (row, columns.setdefault(feature, len(columns)))
        for row, found in enumerate(features)
        for feature in dict.fromkeys(found or [None])
    ]
    matrix = csr_array((np.ones(len(cells)), tuple(zip(*cells, strict=True))))
    shared = (matrix @ matrix.T).toarray()
    lengths = np.sqrt(np.diag(shared))
    result: Floats = shared / np.outer(lengths, lengths)
    return result
