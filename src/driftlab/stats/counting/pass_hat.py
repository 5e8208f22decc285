"""pass_hat_<k>: the chance that k repeats of a case are all correct."""

from collections.abc import Sequence
from math import comb

PASS_HATS = {f"pass_hat_{k}": k for k in range(2, 9)}


def pass_hats(marks: Sequence[float]) -> dict[str, float]:
    """Return one case's pass_hat_<k>, for each k up to its number of replies."""
    correct, replies = int(sum(marks)), len(marks)
    return {
        name: comb(correct, k) / comb(replies, k) for name, k in PASS_HATS.items() if k <= replies
    }
