"""The order in which a run makes its calls."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from driftlab.core.settings import Order


class Call(NamedTuple):
    case_id: str
    repeat: int  # negative for a warm-up


def schedule(case_ids: Sequence[str], repeats: int, order: Order, warmup: int = 0) -> list[Call]:
    """Rounds that visit every case, each case for one, two or all of its repeats in a row.

    Each round is shuffled afresh. In a fixed order, a case would meet the same neighbours in
    every batch, and load would look steadier than it is.
    """
    numbers = range(-warmup, repeats)
    stride = {"interleaved": 1, "paired": 2, "grouped": len(numbers)}[order]
    rng, ids = random.Random(0), list(case_ids)
    calls = []
    for start in range(0, len(numbers), stride):
        calls += [Call(id_, repeat) for id_ in ids for repeat in numbers[start : start + stride]]
        rng.shuffle(ids)
    return calls
