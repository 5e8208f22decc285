"""The order in which a run makes its calls."""

import random
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from driftlab.core.settings import Order


class Call(NamedTuple):
    case_id: str
    repeat: int  # negative for a warm-up


def schedule(
    cases: Sequence[Sequence[str]], repeats: int, order: Order, warmup: int = 0
) -> list[Call]:
    """Order the calls in rounds. Each round runs one, two or all repeats of every case.

    The cases are reshuffled after each round. In a fixed order, a case would share every server
    batch with the same neighbours, and results under load would look steadier than they are.

    Each of `cases` lists the ids of one case's forms. These follow each other in a new random order
    for each repeat, so that no form is sent earlier than another, or under another load.
    """
    numbers = range(-warmup, repeats)
    stride = {"interleaved": 1, "paired": 2, "grouped": len(numbers)}[order]
    for_cases, for_forms, cases = random.Random(0), random.Random(1), list(cases)
    calls = []
    for start in range(0, len(numbers), stride):
        for forms, repeat in product(cases, numbers[start : start + stride]):
            calls += [Call(id_, repeat) for id_ in for_forms.sample(forms, len(forms))]
        for_cases.shuffle(cases)
    return calls
