"""How many trials a run has of each status, and how many replies a case has of each variant."""

from collections import Counter
from functools import cache

from driftlab.core.records import CaseResult, Run
from driftlab.stats.counting.summary_types import VariantCount

LISTED = 20  # variants with their text, and decisions


def trial_counts(run: Run) -> dict[str, int]:
    found = Counter(trial.status for trial in run.trials)
    return {
        "planned": run.info.planned,
        "ok": found["ok"],
        "empty": found["empty"],
        "failed": found["failed"],
    }


def variant_counts(result: CaseResult) -> list[VariantCount]:
    found = [
        VariantCount(label=variant_label(rank), response_hash=variant.output.hash, count=count)
        for rank, (variant, count) in enumerate(result.ranked)
    ]
    for listed, (variant, _) in zip(found[:LISTED], result.ranked, strict=False):
        listed["text"] = variant.output.shown
    return found


@cache
def variant_label(rank: int) -> str:
    """A, B, ... Z, AA, AB: a variant's name in every view."""
    return (variant_label(rank // 26 - 1) if rank >= 26 else "") + chr(ord("A") + rank % 26)
