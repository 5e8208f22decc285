"""The rates, such as accuracy, that score each reply by itself. Each has a metric and a gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from driftlab.core.records import CaseResult, ReaderSettings, Trial, Variant


@dataclass(frozen=True, kw_only=True)
class Rate:
    metric: str
    of: Callable[[Trial, Variant], float | None]  # None: this reply was not checked
    # Whether an empty reply scores 0 even if the case has no other. None: it is left out.
    expects: Callable[[CaseResult, ReaderSettings], bool] | None
    # Repeats of one case say little of the next, so the gate takes the case as its unit.
    across_cases: bool = False
    compared: bool = True  # whether a move in it is a change
    is_undecided: Callable[[Trial, Variant], bool] | None = None

    def value(self, trial: Trial, variant: Variant, undecided_as: float = 0.0) -> float | None:
        is_open = self.is_undecided and self.is_undecided(trial, variant)
        return undecided_as if is_open else self.of(trial, variant)

    def values(
        self, result: CaseResult, reader: ReaderSettings, undecided_as: float = 0.0
    ) -> list[float | None]:
        """Return a value for each reply, or None for one that was not checked."""
        variants = [result.variant_of(trial) for trial in result.replies]
        found = [
            self.value(t, v, undecided_as) if v else None
            for t, v in zip(result.replies, variants, strict=True)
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


# As the rules, the judge or a log marked each reply, whatever people said of it.
MACHINE_ACCURACY = Rate(
    metric="accuracy",
    of=lambda trial, variant: variant.answer.correct if trial.correct is None else trial.correct,
    expects=lambda result, _: (
        result.case.expected is not None or any(t.correct is not None for t in result.replies)
    ),
    across_cases=True,
    is_undecided=lambda trial, variant: trial.correct is None and variant.answer.is_undecided,
)
ACCURACY = replace(
    MACHINE_ACCURACY,
    of=lambda trial, v: MACHINE_ACCURACY.of(trial, v) if v.label is None else v.label,
    is_undecided=lambda t, v: v.label is None and t.correct is None and v.answer.is_undecided,
)
EXACT_ACCURACY = Rate(
    metric="exact_accuracy",
    of=lambda t, v: (v.answer.exact and v.label is not False) if t.correct is None else None,
    expects=lambda result, reader: result.case.expected is not None and reader.kind != "plugin",
    compared=False,  # a move within the tolerance is for the levels to judge
    across_cases=True,
    # A judge may find a reply correct, but it is not asked whether the reply is exact.
    is_undecided=lambda trial, variant: (
        trial.correct is None
        and variant.label is not False
        and variant.answer.exact is not None
        and variant.answer.unproven
        and variant.answer.correct is not False
    ),
)
RATES = (
    ACCURACY,
    EXACT_ACCURACY,
    Rate(
        metric="schema_valid_rate",
        of=lambda _, variant: variant.answer.schema_valid,
        expects=lambda _, reader: reader.kind == "summary",
    ),
    Rate(
        metric="citation_accuracy",
        of=lambda _, variant: variant.answer.citation_accuracy,
        expects=None,  # it cites nothing, so it cannot cite wrongly
    ),
)


def check_rate(name: str) -> Rate:
    """The rate of one of the user's own checks. An empty reply fails it."""

    def value(_: Trial, variant: Variant) -> bool | None:
        verdict = (variant.checks or {}).get(name)
        return verdict.value if verdict else None

    return Rate(
        metric=f"{name}_rate",
        of=value,
        expects=lambda result, reader: True,
        is_undecided=lambda trial, variant: value(trial, variant) is None,
    )
