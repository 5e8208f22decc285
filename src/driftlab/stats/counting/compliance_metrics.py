"""The `compliance_metrics` of each trace line: how its reply differs from the reference answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from driftlab.core.records import Run


class ReferenceDifference(NamedTuple):
    """None: there is nothing to judge."""

    schema_valid: bool | None = None
    citation_accuracy: float | None = None
    decision_flip: bool | None = None
    factual_drift: bool | None = None


def compliance_metrics(
    run: Run, differences: Mapping[str, Sequence[ReferenceDifference]]
) -> Callable[[str, int], Mapping[str, Any]]:
    """Return a function from a case id and a repeat to the `compliance_metrics` of that line."""
    by_repeat = {}
    for result in run.cases_and_forms:
        outputs = [*(variant.output for variant, _ in result.ranked), None]
        found = dict(zip(outputs, differences[result.case.id], strict=True))
        by_repeat[result.case.id] = {trial.repeat: found[trial.output] for trial in result.replies}

    def of(case_id: str, repeat: int) -> Mapping[str, Any]:
        return by_repeat[case_id].get(repeat, ReferenceDifference())._asdict()

    return of
