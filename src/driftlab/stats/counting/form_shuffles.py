"""Tests one perturbed form against the original, by shuffling the forms within each case."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftlab.stats.counting.form_effects import Quantity
from driftlab.stats.counting.form_pairs import FormPair
from driftlab.stats.permutation import SEED, Floats, westfall_young

_FEWEST_SHUFFLES, _SHUFFLES_FOR_A_FORM = 2000, 200


class FormTest(NamedTuple):
    """P-values, corrected for each other and for the run's other forms."""

    excess: float
    shifts: list[float]  # one for each quantity
    score_spread: float  # of scores that move, each case its own way

    @property
    def any_shift(self) -> float:
        return min([self.score_spread, *self.shifts])

    @property
    def any_effect(self) -> float:
        return min(self.excess, self.any_shift)


def permutation_test(
    pairs: Sequence[FormPair], quantities: Sequence[Quantity], forms: int, *, proven: bool
) -> FormTest:
    """A `proven` effect counts undecided pairs as the same. `forms` share the false alarms."""
    shuffles = max(_FEWEST_SHUFFLES, _SHUFFLES_FOR_A_FORM * forms)
    random = np.random.RandomState(SEED)  # whose stream NumPy never changes, so `verify` gets it
    excess, squared_scores = np.zeros((2, shuffles))
    shifts = np.zeros((len(quantities), shuffles))
    for pair in pairs:
        same = pair.same + pair.undecided if proven else pair.same
        values = [quantity.of(pair) for quantity in quantities]
        moving = {at: each for at, each in enumerate(values) if each is not None and np.ptp(each)}
        if same.all() and not moving:
            continue
        (m, n), in_form = pair.sizes, _shuffled(pair, shuffles, random)
        if pair.is_repeated:
            excess += _excess(same, in_form, m, n)
        for at, each in moving.items():
            shift = (in_form / n - (1 - in_form) / m) @ (each - each.mean())
            shifts[at] += shift
            squared_scores += shift**2 if quantities[at].kind == "score" else 0
    tests = [each / (np.abs(each).max() or 1) for each in (excess, squared_scores, *np.abs(shifts))]
    first, second, *rest = (min(1.0, forms * p_value) for p_value in westfall_young(tests))
    return FormTest(first, rest, second)


def _shuffled(pair: FormPair, shuffles: int, random: np.random.RandomState) -> Floats:
    """Return a row for each shuffle, with 1 for the replies that it gives to the form."""
    order = random.random_sample((shuffles, len(pair.labels))).argsort(axis=1)
    order[0] = np.arange(len(pair.labels))  # as observed
    return (order >= pair.originals).astype(float)


def _excess(same: Floats, in_form: Floats, m: int, n: int) -> Floats:
    others = same - np.diag(np.diag(same))
    form_form = np.einsum("ij,ij->i", in_form @ others, in_form)
    across = in_form @ others.sum(axis=1) - form_form
    original_original = others.sum() - 2 * across - form_form
    within = original_original / (m * (m - 1)) + form_form / (n * (n - 1))
    excess: Floats = within / 2 - across / (m * n)
    return excess
