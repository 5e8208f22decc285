"""How each reply stands against a reference answer: a trace line's `compliance_metrics`."""

from collections.abc import Mapping

from driftlab.analysis.variants import usual_answer
from driftlab.counting.departures import Departure
from driftlab.records import CaseResult, Run, Variant
from driftlab.sameness.levels import DECISION, FACTS, Context, Rule


class Departures:
    """Against the baseline's usual answer to a case, and else the run's own."""

    def __init__(self, run: Run, baseline_answers: Mapping[str, Variant]) -> None:
        self._context = Context.of(run)
        own = {r.case.id: usual.variant for r in run.cases if (usual := usual_answer(r))}
        self._references = own | dict(baseline_answers)

    def of(self, result: CaseResult, variant: Variant | None) -> Departure:
        """`variant` is None for an empty reply, which departs from everything."""
        if (reference := self._references.get(result.case.id)) is None:
            return Departure()

        def departs(rule: Rule) -> bool | None:
            if not rule.needs(reference, self._context):
                return None
            return variant is None or not rule.same(variant, reference, self._context)

        if variant:
            checks = variant.answer.schema_valid, variant.answer.citation_accuracy
        else:
            checks = None if reference.answer.schema_valid is None else False, None
        return Departure(*checks, departs(DECISION), departs(FACTS))
