"""Estimates how far a perturbation moves the replies to these cases, with 95% intervals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import hypot, sqrt
from statistics import fmean
from typing import NamedTuple

import numpy as np

from driftlab.stats.counting.form_pairs import FormPair
from driftlab.stats.counting.intervals import clopper_pearson, effective_size
from driftlab.stats.counting.summary_types import FormEffect, ShiftKind
from driftlab.stats.permutation import Floats

MOST_OUTCOMES = 8
_OTHER_OUTCOMES = "(others)"
_Z = 1.96
# Where replies agree less often than this, there is hardly any agreement for a form to lose.
_LEAST_AGREEMENT = 0.1


class Quantity(NamedTuple):
    """Something that each reply has, and whose mean a perturbation may move."""

    kind: ShiftKind
    name: str
    of: Callable[[FormPair], Floats | None]


def effect_of(pairs: Sequence[FormPair]) -> FormEffect:
    """Return the agreement within and across forms. Each case has the same weight."""
    repeated = [pair for pair in pairs if pair.is_repeated]
    effect = FormEffect(
        cases_tested=len({pair.form.original for pair in pairs}),
        repeat_agreement=None,
        repeat_undecided=0.0,
        cross_agreement=_mean(pairs, lambda pair: pair.across(pair.same)),
        cross_undecided=_mean(pairs, lambda pair: pair.across(pair.undecided)),
        excess_flip_rate=None,
        excess_flip_rate_low=None,
        excess_flip_rate_high=None,
        cases=list(dict.fromkeys(pair.form.original for pair in turned(pairs))),
    )
    if not repeated:
        return effect
    effect["repeat_agreement"] = within = _mean(repeated, lambda pair: pair.within(pair.same))
    effect["repeat_undecided"] = _mean(repeated, lambda pair: pair.within(pair.undecided))
    excess = within - _mean(repeated, lambda pair: pair.across(pair.same))
    least = excess - _mean(repeated, lambda pair: pair.across(pair.undecided))
    margin = _margin(repeated, _excess_variance)
    # The true rate is never below 0, though its unbiased estimate may be.
    effect["excess_flip_rate"] = excess
    effect["excess_flip_rate_low"] = max(least - margin, min(excess, 0.0))
    unseen = effect["repeat_undecided"] + _mean(repeated, is_blind)
    effect["excess_flip_rate_high"] = min(1.0, max(excess + unseen, 0.0) + margin)
    return effect


def is_blind(pair: FormPair) -> bool:
    """Whether hardly any two replies agree, so that every one could flip and none would show."""
    may_agree = pair.same + pair.undecided
    return max(pair.within(may_agree), pair.across(may_agree)) < _LEAST_AGREEMENT


def turned(pairs: Sequence[FormPair]) -> list[FormPair]:
    """Return the pairs that mostly differ across forms, and more than within one. Worst first."""
    found = []
    for pair in pairs:
        may_agree = pair.same + pair.undecided
        across = pair.across(may_agree)
        excess = round((pair.within(may_agree) if pair.is_repeated else 1) - across, 9)
        if across < 0.5 - 1e-9 and excess > _LEAST_AGREEMENT:
            found.append((-excess, pair.form_id, pair))
    return [pair for *_, pair in sorted(found)]


def outcome_shares(pairs: Sequence[FormPair]) -> dict[str, dict[str, float]]:
    """Return each outcome's share of the replies, for the original and then for each form."""
    sides = defaultdict(list)
    for pair in {pair.form.original: pair for pair in pairs}.values():
        sides[pair.form.reference].append(pair.labels[: pair.originals])
    for pair in pairs:
        sides[pair.form.name].append(pair.labels[pair.originals :])
    listed = _commonest(Counter(label for pair in pairs for label in pair.labels))
    shares: dict[str, dict[str, float]] = {}
    for name, cases in sides.items():
        shares[name] = own = dict.fromkeys(listed, 0.0)
        for labels in cases:
            for label, count in Counter(labels).items():
                key = label if label in listed else _OTHER_OUTCOMES
                own[key] = own.get(key, 0.0) + count / len(labels)
        shares[name] = {label: total / len(cases) for label, total in own.items()}
    return shares


def quantities(pairs: Sequence[FormPair], *, proven: bool) -> Iterator[Quantity]:
    """Yield each decision, or each answer that cases share; the accuracy; and the score.

    For a `proven` shift, an outcome does not count in a case with undecided replies, which may be
    that outcome in other words.
    """
    cases = Counter(label for pair in pairs for label in set(pair.labels))
    is_shared = len(pairs) == 1 or any(pair.level == "decision" for pair in pairs)

    def share_of(label: str) -> Callable[[FormPair], Floats]:
        def of(pair: FormPair) -> Floats:
            has_it = np.array([each == label for each in pair.labels], float)
            is_settled = not proven or not (has_it @ pair.undecided @ (1 - has_it))
            return has_it if is_settled else np.zeros_like(has_it)

        return of

    for label in _commonest(Counter({x: n for x, n in cases.items() if n > 1 or is_shared})):
        yield Quantity("outcome", label, share_of(label))
    if any(pair.correct is not None for pair in pairs):
        yield Quantity("accuracy", "accuracy", lambda pair: pair.correct)
    if any(pair.scores is not None for pair in pairs):
        yield Quantity("score", "score", lambda pair: pair.scores)


def shift_of(quantity: Quantity, pairs: Sequence[FormPair]) -> tuple[float, float, float]:
    """Return the original's mean, the form's mean, and the margin of error of their difference."""
    values = {pair: found for pair in pairs if (found := quantity.of(pair)) is not None}
    before = fmean(found[: pair.originals].mean() for pair, found in values.items())
    shifts = {pair: pair.shift(found) for pair, found in values.items()}
    scale = float(np.ptp(np.concatenate(list(values.values())))) if quantity.kind == "score" else 1
    margin = _margin(list(values), lambda pair: shifts[pair].variance, scale)
    return before, before + fmean(shift.value for shift in shifts.values()), margin


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda label: (-counts[label], label))[:MOST_OUTCOMES]


def _excess_variance(pair: FormPair) -> float:
    return max(pair.excess_variance(matrix) for matrix in (pair.same, pair.same + pair.undecided))


def _by_case(pairs: Sequence[FormPair]) -> list[list[FormPair]]:
    found = defaultdict(list)
    for pair in pairs:
        found[pair.form.original].append(pair)
    return list(found.values())


def _mean(pairs: Sequence[FormPair], value: Callable[[FormPair], float]) -> float:
    return fmean(fmean(map(value, own)) for own in _by_case(pairs))


def _margin(
    pairs: Sequence[FormPair], variance: Callable[[FormPair], float], scale: float = 1
) -> float:
    """Add the noise that was seen to the rate of flips that so many replies could have missed.

    The forms of one case share the original's replies, so their errors are taken to add up.
    """
    cases = _by_case(pairs)
    spreads = (fmean(sqrt(variance(pair)) for pair in own) for own in cases)
    size = effective_size([min(min(pair.sizes) for pair in own) for own in cases])
    return _Z * hypot(*spreads) / len(cases) + scale * clopper_pearson(0, size).high
