"""The order in which a run makes its calls."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from driftlab.core.settings import Order


class Call(NamedTuple):
    case_id: str
    repeat: int  # negative for a warm-up


def schedule(case_ids: Sequence[str], repeats: int, order: Order, warmup: int = 0) -> list[Call]:
    """Order the calls in rounds. Each round runs one, two or all repeats of every case.

    The cases are reshuffled after each round. In a fixed order, a case would share every server
    batch with the same neighbours, and results under load would look steadier than they are.
    """
    numbers = range(-warmup, repeats)
    stride = {"interleaved": 1, "paired": 2, "grouped": len(numbers)}[order]
    rng, ids = random.Random(0), list(case_ids)
    calls = []
    for start in range(0, len(numbers), stride):
        calls += [Call(id_, repeat) for id_ in ids for repeat in numbers[start : start + stride]]
        rng.shuffle(ids)
    return calls
