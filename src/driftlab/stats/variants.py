"""Labels and ranks a case's variants, which are its distinct outputs."""

from typing import NamedTuple

from driftlab.core.records import CaseResult, Output, Variant
from driftlab.scoring.judging import ranked_classes
from driftlab.scoring.kinds import KINDS
from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, DECISION, LEVELS
from driftlab.stats.counting.summary_types import CaseSummary
from driftlab.stats.counting.tallies import variant_label


class UsualAnswer(NamedTuple):
    variant: Variant  # the commonest of those that give it
    share: float  # of the case's replies


def variant_labels(result: CaseResult) -> dict[Output | None, str]:
    return {v.output: variant_label(rank) for rank, (v, _) in enumerate(result.ranked)}


def classes_at(level: Level, result: CaseResult) -> list[tuple[Variant, int]]:
    judgement = result.judgements.get(level.name)
    return ranked_classes(judgement, result.ranked) if judgement else []


def usual_answer(result: CaseResult) -> UsualAnswer | None:
    """Return the case's most common decision, or else usable answer, or else output."""
    found = classes_at(DECISION, result) or classes_at(ANSWER, result) or result.ranked
    if not found:
        return None
    return UsualAnswer(found[0][0], found[0][1] / len(result.replies))


def severity_key(case: CaseSummary) -> tuple[int, list[float], str]:
    """Sorts cases worst first: by their kind of difference, then by agreement at each level."""
    kind = KINDS.index(case["divergence"]["kind"]) if case["divergence"] else -1
    rates = (case["metrics"].get(level.metric) for level in LEVELS)
    return -kind, [1.0 if rate is None else rate for rate in rates], case["id"]
