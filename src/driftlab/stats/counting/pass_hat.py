"""pass_hat_<k>: the chance that k repeats of a case are all correct."""

from collections.abc import Sequence
from math import comb

PASS_HATS = {f"pass_hat_{k}": k for k in range(2, 9)}


def pass_hats(marks: Sequence[float]) -> dict[str, float]:
    """Of one case, for each k that it has the replies for."""
    correct, replies = int(sum(marks)), len(marks)
    return {
        name: comb(correct, k) / comb(replies, k) for name, k in PASS_HATS.items() if k <= replies
    }
