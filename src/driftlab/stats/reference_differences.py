"""Compares each reply with a reference answer, for a trace line's `compliance_metrics`."""

from collections.abc import Mapping

from driftlab.core.records import CaseResult, Run, Variant
from driftlab.scoring.level import Level
from driftlab.scoring.levels import DECISION, FACTS
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.counting.compliance_metrics import ReferenceDifference
from driftlab.stats.variants import usual_answer


class ReferenceComparer:
    """The reference is the baseline's usual answer to a case, or else the run's own."""

    def __init__(self, run: Run, baseline_answers: Mapping[str, Variant]) -> None:
        self._context = RULES_ONLY.context(run)
        own = {r.case.id: usual.variant for r in run.cases_and_forms if (usual := usual_answer(r))}
        self._references = own | dict(baseline_answers)

    def of(self, result: CaseResult, variant: Variant | None) -> ReferenceDifference:
        """Compare one reply. `variant` is None for an empty reply, which always differs."""
        if (reference := self._references.get(result.case.id)) is None:
            return ReferenceDifference()
        if self._context.case is not result.case:
            self._context = self._context.for_case(result.case)
        context = self._context

        def differs(level: Level) -> bool | None:
            if not level.needs(reference, context):
                return None
            same = level.verdict(variant, reference, context).value if variant else False
            return None if same is None else not same

        if variant:
            checks = variant.answer.schema_valid, variant.answer.citation_accuracy
        else:
            checks = None if reference.answer.schema_valid is None else False, None
        return ReferenceDifference(*checks, differs(DECISION), differs(FACTS))
