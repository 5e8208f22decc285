"""The replies to one case and to one of its perturbed forms, with the verdict on each two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from driftlab.core.records import CaseResult, Form, FormJudgement, Output, Run
from driftlab.stats.counting.rates import MACHINE_ACCURACY
from driftlab.stats.permutation import Floats

MOST_REPLIES = 200  # of a case in each form: the first ones
_EMPTY = "an empty reply"


class Estimate(NamedTuple):
    value: float
    variance: float


@dataclass(frozen=True, eq=False)
class FormPair:
    """Each array has an item for each reply: the original's first, and then the form's."""

    form: Form
    form_id: str
    level: str
    originals: int  # how many replies are the original's
    same: Floats  # 1 where two replies are shown to be the same
    undecided: Floats
    labels: Sequence[str]
    correct: Floats | None  # None unless every reply is marked
    scores: Floats | None  # likewise

    @property
    def sizes(self) -> tuple[int, int]:
        return self.originals, len(self.labels) - self.originals

    @property
    def is_repeated(self) -> bool:
        return min(self.sizes) > 1

    def within(self, matrix: Floats) -> float:
        """Average over two replies to one form, giving both forms the same weight."""
        m = self.originals
        blocks = matrix[:m, :m], matrix[m:, m:]
        return float(sum((b.sum() - b.trace()) / (b.size - len(b)) for b in blocks) / 2)

    def across(self, matrix: Floats) -> float:
        return float(matrix[: self.originals, self.originals :].mean())

    def excess_variance(self, matrix: Floats) -> float:
        """Estimate the variance of `within` less `across`, from how far each reply moves it."""
        m = self.originals
        return self.shift(matrix[:, :m].mean(axis=1) - matrix[:, m:].mean(axis=1)).variance

    def shift(self, values: Floats) -> Estimate:
        """Return the form's mean of a value for each reply, less the original's."""
        before, after = values[: self.originals], values[self.originals :]
        moved = float(after.mean() - before.mean())
        if not self.is_repeated:  # all of it may be noise
            return Estimate(moved, moved**2)
        return Estimate(moved, float(sum(side.var(ddof=1) / len(side) for side in (before, after))))


def form_pairs(run: Run) -> Iterator[FormPair]:
    """Yield a pair for each form that has a reply, as its original does."""
    originals = {result.case.id: result for result in run.cases}
    for result in run.forms:
        form, judgement = result.case.form, result.against_original
        assert form and judgement
        if result.replies and (original := originals[form.original]).replies:
            yield _pair(run, original, result, form, judgement)


def _pair(
    run: Run, original: CaseResult, result: CaseResult, form: Form, judgement: FormJudgement
) -> FormPair:
    places: list[int] = []  # of each reply's variant in the judgement, and -1 for an empty reply
    outputs: list[Output] = []
    marks: list[float | None] = []
    scores: list[float | None] = []
    for side in (original, result):
        numbers = {v.output: len(outputs) + at for at, (v, _) in enumerate(side.ranked)}
        variants = list(map(side.variant_of, side.replies[:MOST_REPLIES]))
        outputs += numbers
        places += (numbers[variant.output] if variant else -1 for variant in variants)
        # People label only the originals, so their labels would pass for an effect of the form.
        marks += islice(MACHINE_ACCURACY.values(side, run.info.reader, np.nan), MOST_REPLIES)
        scores += (variant.score if variant else None for variant in variants)
    same, undecided = _verdicts(judgement, places, outputs)
    return FormPair(
        form,
        result.case.id,
        judgement.level,
        min(len(original.replies), MOST_REPLIES),
        same,
        undecided,
        [judgement.labels[place] if place >= 0 else _EMPTY for place in places],
        _if_all_known(marks),
        _if_all_known(scores),
    )


def _verdicts(
    judgement: FormJudgement, places: Sequence[int], outputs: Sequence[Output]
) -> tuple[Floats, Floats]:
    """Return which two replies are the same, and which are undecided.

    Two replies with no usable answer are the same only if their text is, and else undecided. If
    they agreed with nothing, as in a level's metric, they would hide any difference of the forms.
    """
    pairs, unread = judgement.pairs, set(judgement.pairs.unread)
    known: dict[tuple[int, int], bool | None] = dict.fromkeys(pairs.exceptions, True)
    known |= dict.fromkeys(pairs.undecided)
    known |= {(min(i, j), max(i, j)): v for sample in pairs.samples for i, j, v in sample.pairs}
    sampled = {number: at for at, sample in enumerate(pairs.samples) for number in sample.classes}

    def verdict(i: int, j: int) -> bool | None:
        if i < 0 or j < 0:
            return i == j
        if i in unread or j in unread:
            return None
        ours, theirs = pairs.classes[i], pairs.classes[j]
        if ours is None or theirs is None:
            return (outputs[i] == outputs[j] or None) if ours == theirs else False
        was_left_out = sampled.get(ours, -1) == sampled.get(theirs)
        pair = min(ours, theirs), max(ours, theirs)
        return ours == theirs or known.get(pair, None if was_left_out else False)

    distinct, rows = np.unique(places, return_inverse=True)
    table = np.array([[verdict(i, j) for j in distinct] for i in distinct], float)  # None is NaN
    table = table[np.ix_(rows, rows)]
    return np.nan_to_num(table), np.isnan(table).astype(float)


def _if_all_known(values: Sequence[float | None]) -> Floats | None:
    found = np.array(values, float)
    return None if np.isnan(found).any() else found
