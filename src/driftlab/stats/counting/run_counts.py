"""All that is counted of a judged run. A summary states it, and `verify` counts it again."""

from driftlab.core.records import Run
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.gate import evaluate_gate
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.metrics import score_all_cases
from driftlab.stats.counting.misjudgement import allowing_for_misjudgement, misjudgement
from driftlab.stats.counting.review import Review
from driftlab.stats.counting.segments import score_segments
from driftlab.stats.counting.sensitivity import Sensitivity, sensitivity_checks
from driftlab.stats.counting.summary_types import Comparison


class RunCounts:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.scores, self.metrics = score_all_cases(run)
        self.sensitivity, self.review = Sensitivity(run), Review(run)
        self.metrics |= self.sensitivity.metrics | self.review.metrics(self.scores)
        self.segments = score_segments(run, self.scores)

    def gate_checks(self, doubt: Doubt | None, comparison: Comparison | None) -> list[GateResult]:
        """Return the result of each of the run's own gates. With a `doubt`, none passes."""
        run, segments = self._run, self.segments
        gate = run.info.config.get("gate", {})
        checks = [
            *evaluate_gate(
                gate,
                self.metrics,
                self.scores,
                doubt,
                segments,
                comparison,
                run.trials,
                self.review,
            ),
            *sensitivity_checks(gate, self.sensitivity, segments, doubt),
        ]
        errors = misjudgement(self.review, self.scores, self.metrics, segments)
        by_answer = sum(score.metrics["decision_agreement"] is None for score in self.scores)
        return [allowing_for_misjudgement(c, errors, comparison, by_answer) for c in checks]
