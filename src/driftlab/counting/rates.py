"""The table of rates: what can be said of one reply alone. A row gives a metric and its gate."""

from collections.abc import Callable
from dataclasses import dataclass

from driftlab.records import CaseResult, ReaderSettings, Trial, Variant


@dataclass(frozen=True, kw_only=True)
class Rate:
    metric: str
    noun: str
    of: Callable[[Trial, Variant], float | None]  # None: this reply was not checked
    why_null: str
    # Whether an empty reply scores 0 even if the case has no other. None: it is left out.
    expects: Callable[[CaseResult, ReaderSettings], bool] | None
    # Repeats of one case say little of the next, so the gate takes the case as its unit.
    across_cases: bool = False
    compared: bool = True  # whether a move in it is a change

    def values(self, result: CaseResult, reader: ReaderSettings) -> list[float | None]:
        """One for each reply."""
        variants = [result.variant_of(trial) for trial in result.replies]
        found = [
            self.of(t, v) if v else None for t, v in zip(result.replies, variants, strict=True)
        ]
        checked = any(value is not None for value in found)
        if not self.expects or not (
            checked or (not any(variants) and self.expects(result, reader))
        ):
            return found
        # A task that checks some of a case's replies, and is silent on others, passes none of them.
        marked = any(trial.correct is not None for trial in result.replies)
        return [
            value if value is not None or (variant and marked) else 0.0
            for value, variant in zip(found, variants, strict=True)
        ]


ACCURACY = Rate(
    metric="accuracy",
    noun="accuracy",
    of=lambda trial, variant: variant.answer.correct if trial.correct is None else trial.correct,
    why_null="no case has an expected answer",
    expects=lambda result, _: (
        result.case.expected is not None or any(t.correct is not None for t in result.replies)
    ),
    across_cases=True,
)
EXACT_ACCURACY = Rate(
    metric="exact_accuracy",
    noun="accuracy with no tolerance",
    of=lambda trial, variant: variant.answer.exact if trial.correct is None else None,
    why_null="no reply was checked against an expected answer by a built-in task",
    expects=lambda result, reader: result.case.expected is not None and reader.kind != "plugin",
    compared=False,  # a move within the tolerance is for the levels to judge
    across_cases=True,
)
RATES = (
    ACCURACY,
    EXACT_ACCURACY,
    Rate(
        metric="schema_valid_rate",
        noun="replies that fit the schema",
        of=lambda _, variant: variant.answer.schema_valid,
        why_null="the task has no schema",
        expects=lambda _, reader: reader.kind == "summary",
    ),
    Rate(
        metric="citation_accuracy",
        noun="citation accuracy",
        of=lambda _, variant: variant.answer.citation_accuracy,
        why_null="no reply cites a source",
        expects=None,  # it cites nothing, so it cannot cite wrongly
    ),
)
