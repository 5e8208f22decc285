"""Labels and ranks a case's variants, which are its distinct outputs."""

from typing import NamedTuple

from driftlab.core.records import CaseResult, Output, Trial, Variant
from driftlab.scoring.judging import ranked_classes
from driftlab.scoring.kinds import KINDS
from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, DECISION, LEVELS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.summary_types import CaseSummary, Summary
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


def mark_of(result: CaseResult, trial: Trial) -> bool | None:
    """Return whether a reply is right, or None if it is unmarked, undecided or empty."""
    value = ACCURACY.of(trial, variant) if (variant := result.variant_of(trial)) else None
    return None if value is None else bool(value)


def is_always_wrong(case: CaseSummary) -> bool:
    return case["metrics"].get("accuracy") == 0 and not case["metrics"].get("accuracy_undecided")


def worst_first(summary: Summary) -> list[CaseSummary]:
    """Order the cases: those that are always wrong, those that vary, those with gaps, the rest."""
    rank = {case_id: place for place, case_id in enumerate(summary["varying_cases"])}
    return sorted(
        summary["cases"],
        key=lambda case: (
            not is_always_wrong(case),
            rank.get(case["id"], len(rank)),
            not case["unmeasurable"],
            case["replies"],
        ),
    )
