"""One case's replies from two runs, pooled, with the verdict on each pair of them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import copysign, log10, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from driftlab.answers.field_layout import FieldLayout, ReplyFields
from driftlab.answers.field_values import MISSING
from driftlab.answers.figures import TIME_KINDS, find_figures
from driftlab.core.records import Answer, CaseResult, Output, ReaderSettings, RunInfo, Variant
from driftlab.scoring.fields import column_of, outline_of
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import ANSWER
from driftlab.scoring.pairs import partition
from driftlab.scoring.rules import text_identity
from driftlab.stats.alerts import is_unusable
from driftlab.stats.counting.metric_names import metric_names
from driftlab.stats.counting.rates import Rate
from driftlab.stats.permutation import Floats

MOST_REPLIES = 200  # per case and side; beyond it, a seeded sample

# Rates that only a comparison has. More of these is worse.
FAULTS = ("empty_rate", "truncated_rate", "invalid_rate")
# The verdict on two items. A pair is left out if it was not in the judge's sample.
_DIFFERENT, _SAME, _UNDECIDED, _LEFT_OUT = range(4)

FieldClasses = Mapping[str, NDArray[np.int_]]
_OPENING_WORDS = 12
_ROWS_SIZED = 20


class ReplyGroup(NamedTuple):
    """Replies that no test can tell apart."""

    variant: Variant | None  # None for an empty reply
    rates: tuple[float | None, ...]  # as in `PooledCase.rate_names`, with undecided counted as 0
    rates_at_best: tuple[float | None, ...]  # and as 1


class _Pairs(NamedTuple):
    """The verdicts on the pairs of a pool's items, at one level."""

    classes: list[int]  # for each item. -1 is that of the replies that agree with nothing
    codes: NDArray[np.int8]  # for each two items


@dataclass(frozen=True)
class PooledCase:
    before: CaseResult
    after: CaseResult
    items: Sequence[ReplyGroup]
    old: Floats  # how many of each item the baseline has
    new: Floats
    context: Context
    rate_names: Sequence[str]
    pairs: Mapping[str, _Pairs]  # by the name of each level that applies
    # For each field that varies: each item's class, or -1 if it is empty or not JSON.
    fields_shown_to_differ: FieldClasses
    fields_as_written: FieldClasses  # where values that are undecided differ too
    # A change is proven with undecided pairs counted as the same, and ruled out only if it does not
    # show with them counted as different either.
    undecided_as_same: bool = True

    @classmethod
    def of(
        cls,
        pair: tuple[CaseResult, CaseResult],
        info: RunInfo,
        context: Context,
        layout: FieldLayout,
        seed: int,
    ) -> "PooledCase":
        rates = [rate for rate in metric_names(info).rates if rate.compared]
        items: dict[Hashable, ReplyGroup] = {}
        sides: list[Counter[Hashable]] = []
        rng = np.random.default_rng(seed)
        for result in pair:
            found = sorted(_items(result, rates, info.reader), key=_order)
            if len(found) > MOST_REPLIES:
                found = [found[i] for i in rng.choice(len(found), MOST_REPLIES, replace=False)]
            # One query can give two results on two databases, so its answer is part of an item.
            keys = [(_order(i), i.variant and text_identity(i.variant.answer)) for i in found]
            items |= dict(zip(keys, found, strict=True))
            sides.append(Counter(keys))
        order = sorted(items, key=lambda key: _order(items[key]))
        old, new = (np.array([side[key] for key in order], float) for side in sides)
        pooled = [items[key] for key in order]
        variants = [item.variant for item in pooled if item.variant]
        context = context.for_case(pair[1].case, variants)
        levels = (level for level in context.levels if level.applies(variants, context))
        pairs = {level.name: _pairs(level, pooled, old + new, context) for level in levels}
        names = list(dict.fromkeys([*(rate.metric for rate in rates), *FAULTS]))
        fields = _field_classes(pooled, layout, context, pairs[ANSWER.name]) if layout else ({}, {})
        return cls(*pair, pooled, old, new, context, names, pairs, *fields)

    @property
    def fields(self) -> FieldClasses:
        return self.fields_shown_to_differ if self.undecided_as_same else self.fields_as_written

    @property
    def has_undecided_fields(self) -> bool:
        shown = self.fields_shown_to_differ
        return any(
            path not in shown or (classes != shown[path]).any()
            for path, classes in self.fields_as_written.items()
        )

    @property
    def id(self) -> str:
        return self.before.case.id

    @property
    def is_single(self) -> bool:
        """With one reply on each side, a difference may be noise or change alike."""
        return bool(self.old.sum() == self.new.sum() == 1)

    @cached_property
    def levels(self) -> list[Level]:
        return [level for level in self.context.levels if level.name in self.pairs]

    def same(self, level: Level) -> Floats:
        """1 where two items count as the same, by the rule that the level's metric counts.

        Replies that agree with nothing are one outcome here, since only their rate can change.
        """
        codes = self.pairs[level.name].codes
        apart = (codes == _DIFFERENT) | ((codes == _UNDECIDED) & (not self.undecided_as_same))
        np.fill_diagonal(apart, False)
        matrix: Floats = 1.0 - apart
        return matrix

    def undecided(self, level: Level) -> float:
        """The share of its pairs of replies that are undecided, among those that were looked at."""
        if level.name not in self.pairs:
            return 0.0
        counts, codes = self.old + self.new, self.pairs[level.name].codes
        pairs = np.outer(counts, counts) - np.diag(counts)
        return float(pairs[codes == _UNDECIDED].sum() / (pairs[codes != _LEFT_OUT].sum() or 1))

    @property
    def judge_sampled(self) -> bool:
        return any((found.codes == _LEFT_OUT).any() for found in self.pairs.values())

    @property
    def has_undecided_rates(self) -> bool:
        return any(item.rates != item.rates_at_best for item in self.items)

    def undecided_replies(self, rate: str, counts: Floats) -> float:
        """How many of the replies that `counts` stands for are undecided in this rate."""
        at = self.rate_names.index(rate)
        return float(counts @ [item.rates[at] != item.rates_at_best[at] for item in self.items])

    def varies(self, level: Level) -> bool:
        return level.name in self._varying

    @cached_property
    def _varying(self) -> set[str]:
        return {level.name for level in self.levels if not self.same(level).all()}

    def differs(self, level: Level) -> bool:
        """Whether the two sides have their classes in other proportions."""
        if not self.varies(level):
            return False
        gap = self.same(level) @ (self.new * self.old.sum() - self.old * self.new.sum())
        return bool(gap[self.old + self.new > 0].any())

    def has_evidence(self, level: Level) -> bool:
        """Whether at least half of the replies have a usable value at this level."""
        if level not in self.levels:
            return False
        counts = self.old + self.new
        return bool(2 * counts @ (np.array(self.pairs[level.name].classes) >= 0) >= counts.sum())

    def labels(self, level: Level) -> list[str]:
        """Return a label for each item, equal throughout a class.

        An item that may be the same as another gets a label unique to its case, since a shift
        between their two labels would not prove a change.
        """
        classes, codes = self.pairs[level.name]
        is_open = [self.undecided_as_same and row.max() >= _UNDECIDED for row in codes]
        names: dict[int, str] = {-1: ""}
        labels = []
        for number, item, unsure in zip(classes, self.items, is_open, strict=True):
            if item.variant and not unsure:
                names.setdefault(number, level.label(item.variant))
            labels.append(f"\0{self.id}" if unsure else names[number] if item.variant else "")
        return labels

    def rate(self, name: str) -> Floats | None:
        """Each item's value, NaN where unchecked. None unless both sides have the rate."""
        position = self.rate_names.index(name)
        rates = (
            item.rates_at_best if self.undecided_as_same else item.rates for item in self.items
        )
        values = np.array([each[position] for each in rates], float)
        known = ~np.isnan(values)
        if name == "accuracy" and self.before.case.expected != self.after.case.expected:
            return None  # another answer key is no change in the model
        return values if (self.old @ known) and (self.new @ known) else None

    @cached_property
    def scores(self) -> Floats:
        """Each item's numeric score, or NaN."""
        return np.array([item.variant and item.variant.score for item in self.items], float)

    @cached_property
    def texts(self) -> list[str]:
        return [item.variant.output.shown if item.variant else "" for item in self.items]

    def text_similarity(self) -> Floats:
        """The mean of three kernels: the same text, the same words, and the same opening."""
        words = [text.split() for text in self.texts]
        starts = [[tuple(w[: i + 1]) for i in range(min(len(w), _OPENING_WORDS))] for w in words]
        return (_cosines([[text] for text in self.texts]) + _cosines(words) + _cosines(starts)) / 3

    @cached_property
    def sizes(self) -> Floats:
        """The order of magnitude of each item's answer. It tells apart figures that all differ.

        It is NaN for prose with several amounts, unless undecided pairs count as different.
        """
        found: dict[int, float] = {-1: 0.0}
        classes = self.pairs[ANSWER.name].classes
        for number, item in zip(classes, self.items, strict=True):
            if item.variant and number not in found:
                found[number] = _size(item.variant.answer, self.undecided_as_same)
        return np.array([found[number] for number in classes])


def _pairs(level: Level, items: Sequence[ReplyGroup], counts: Floats, context: Context) -> _Pairs:
    places = [place for place, item in enumerate(items) if item.variant]
    counted = [
        (item.variant, int(n)) for item, n in zip(items, counts, strict=True) if item.variant
    ]
    found = partition(level, counted, context)
    codes = np.eye(len(counted) + 1, dtype=np.int8)  # between classes. The last row is that of -1
    for bucket in found.buckets:
        for i, j in combinations(bucket.members, 2):
            if (verdict := bucket.verdict(i, j)) is None:
                codes[i, j] = codes[j, i] = _LEFT_OUT if bucket.was_left_out(i, j) else _UNDECIDED
            else:
                codes[i, j] = codes[j, i] = _SAME if verdict else _DIFFERENT
    codes[found.unread, :-1] = codes[:-1, found.unread] = _UNDECIDED
    numbers = [-1] * len(items)
    for position, (place, number) in enumerate(zip(places, found.classes, strict=True)):
        unclassed = position if position in found.unread else -1
        numbers[place] = unclassed if number is None else number
    codes = codes[np.ix_(numbers, numbers)]
    for (i, j), is_same in found.labelled.items():
        codes[places[i], places[j]] = codes[places[j], places[i]] = _SAME if is_same else _DIFFERENT
    # Items that stand alike with all others are one class.
    firsts: dict[bytes, int] = {}
    classes = [
        number if number < 0 else firsts.setdefault(row.tobytes(), place)
        for place, (number, row) in enumerate(zip(numbers, codes, strict=True))
    ]
    return _Pairs(classes, codes)


def _field_classes(
    items: Sequence[ReplyGroup], layout: FieldLayout, context: Context, answers: _Pairs
) -> tuple[FieldClasses, FieldClasses]:
    """Class each field's values by whether they are shown to differ, and by their text."""
    replies = [layout.read(i.variant) if i.variant else ReplyFields({}, None) for i in items]
    paths = dict.fromkeys(path for reply in replies for path in reply.values)
    # Replies that a judge found the same have nothing undecided between them.
    firsts = (answers.codes == _SAME).argmax(axis=1)
    by_outline, by_text = {}, {}
    for path in (path for path in paths if path not in layout.objects):
        column = column_of(path, replies, layout)
        column = [
            value if item.variant else None for value, item in zip(column, items, strict=True)
        ]
        if len(set(filter(None, column))) > 1:
            outlines = [value and outline_of(value, context) for value in column]
            texts = (
                o and (o, (column[at] or MISSING).text)
                for o, at in zip(outlines, firsts, strict=True)
            )
            by_outline[path], by_text[path] = _numbered(outlines), _numbered(texts)
    return _varying(by_outline), _varying(by_text)


def _numbered(keys: Iterable[Hashable]) -> NDArray[np.int_]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) if key else -1 for key in keys])


def _varying(fields: FieldClasses) -> FieldClasses:
    return {path: classes for path, classes in fields.items() if classes.max() > 0}


def _items(
    result: CaseResult, rates: Sequence[Rate], reader: ReaderSettings
) -> Iterator[ReplyGroup]:
    worst, best = (
        zip(*(rate.values(result, reader, undecided_as) for rate in rates), strict=True)
        for undecided_as in (0.0, 1.0)
    )
    for trial, at_worst, at_best in zip(result.replies, worst, best, strict=True):
        variant = result.variant_of(trial)
        faults = variant is None, trial.truncated, variant is not None and is_unusable(variant)
        yield ReplyGroup(variant, (*at_worst, *faults), (*at_best, *faults))


def _order(item: ReplyGroup) -> tuple[Output, tuple[float, ...]]:
    rates = tuple(-1.0 if value is None else float(value) for value in item.rates)
    return item.variant.output if item.variant else Output(""), rates


def _size(answer: Answer, proven_only: bool) -> float:
    is_prose = proven_only and answer.kind in ("text", "marked")
    if is_prose and answer.only_amount is None:
        return nan
    if result := answer.result:
        rows = result.rows if len(result.rows) <= _ROWS_SIZED else ()
        numbers = [float(cell) for row in rows for cell in row if isinstance(cell, int | float)]
    else:
        figures = find_figures((answer.only_amount if is_prose else answer.value) or "")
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
