"""Counts the cases that were seen to differ in their decision, or else in their answer."""

from collections.abc import Sequence

from driftlab.core.records import CaseResult
from driftlab.stats.counting.agreement import agreement
from driftlab.stats.counting.case_score import CaseScore


def has_flipped(result: CaseResult) -> bool | None:
    """Return whether any two of the case's replies are shown to differ. None if undecided."""
    judgement = result.judgements.get("decision") or result.judgements.get("answer")
    if judgement is None or all(number is None for number in judgement.classes):
        return None  # no reply can be read, so none is seen to differ from another
    same, undecided = agreement(judgement, result)
    if same + undecided < 1 - 1e-12:
        return True
    return None if undecided or judgement.samples else False


def flipped_cases(scores: Sequence[CaseScore]) -> list[str]:
    """Return the ids of the cases that flipped, with the lowest agreement first."""

    def rank(score: CaseScore) -> tuple[float, str]:
        decision = score.metrics["decision_agreement"]
        return (score.metrics["answer_agreement"] or 0) if decision is None else decision, score.id

    return [score.id for score in sorted((s for s in scores if s.flipped), key=rank)]
