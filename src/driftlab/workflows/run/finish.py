"""From a run's trials to its sealed bundle: read, judge, compare, summarise and seal.

All of this comes after the last call, so that it cannot affect the measured latency.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.bundle.seal import seal
from driftlab.bundle.signing import SigningKey, load_signing_key
from driftlab.core.credentials import redact
from driftlab.core.human_labels import LabelIndex
from driftlab.core.records import Run, RunInfo, Variant
from driftlab.core.settings import Settings
from driftlab.core.standalone.waiting import describe_error
from driftlab.reports.report import run_report
from driftlab.reports.results.summary import summarize
from driftlab.scoring.judging import score_pairs_and_checks, with_declared_scorers
from driftlab.scoring.scorers import Scorers
from driftlab.stats.counting.summary_types import Comparison, Summary
from driftlab.stats.matching import paired_cases
from driftlab.stats.variants import usual_answer
from driftlab.tasks.reader import ReplyChecker, read_outputs
from driftlab.tasks.semantic_similarity import with_semantic_similarity
from driftlab.workflows.run.outcome import Outcome, sealed_outcome
from driftlab.workflows.run.scorers import ActiveScorers, LoadedScorers
from driftlab.workflows.stored.baseline import rescore_together

_NO_REPORT = "<!doctype html><p>The report could not be made. summary.json has the result.</p>\n"


@dataclass(frozen=True)
class RunFinisher:
    """Holds what sealing needs, loaded before any call so that it cannot fail after them."""

    settings: Settings
    baseline: Run | None
    key: SigningKey | None
    scorers: LoadedScorers

    @classmethod
    def of(
        cls, settings: Settings, baseline: Run | None, *, has_rulings: bool = False
    ) -> "RunFinisher":
        key = load_signing_key(Path(settings.sign_key)) if settings.sign_key else None
        if settings.semantic_model:
            from driftlab.core.embedding import embed

            embed(["ready"], settings.semantic_model)
        return cls(settings, baseline, key, LoadedScorers.of(settings, has_rulings=has_rulings))

    def with_scorers(self, info: RunInfo) -> RunInfo:
        """Add the levels, checks and judge to `info`. A bundle declares them before any call."""
        scorers = Scorers(self.scorers.levels, self.scorers.checks)
        return replace(with_declared_scorers(info, scorers), judge=self.scorers.judge_info)

    def finish(
        self,
        folder: Path,
        unread: Run,
        scoring: ActiveScorers,
        check: ReplyChecker | None = None,
        on_summary: Callable[[Run, Summary], None] | None = None,
    ) -> tuple[Run, Outcome]:
        """Score and seal a run. `on_summary` is called before the report is made."""
        run = read_outputs(self._with_baselines_labels(unread), check)
        if model := self.settings.semantic_model:
            run = with_semantic_similarity(run, model)
        run = score_pairs_and_checks(run, scoring.scorers)
        comparison, references = None, dict[str, Variant]()
        if self.baseline:
            comparison, references = self._against(self.baseline, run, scoring.scorers)
        run = scoring.with_judge_records(run)
        summary = summarize(run, comparison)
        summary["warnings"] += scoring.warnings()
        if on_summary:
            on_summary(run, summary)
        try:
            report = run_report(run, summary)
        except Exception as error:  # the calls are paid for, so a fault in a view must not stop us
            cause = redact(describe_error(error))
            summary["warnings"].append(f"The report could not be made ({cause}).")
            report = _NO_REPORT
        seal(folder, run, summary, report, baseline_answers=references, key=self.key)
        return run, sealed_outcome(folder, run, summary)

    def _with_baselines_labels(self, run: Run) -> Run:
        """Reuse the labels of replies that have come again. They are no sample of this run."""
        theirs = self.baseline.human_labels if self.baseline else ()
        index = LabelIndex([*(replace(label, sample=0) for label in theirs), *run.human_labels])
        return replace(run, human_labels=tuple(index.used_in(run.cases)))

    def _against(
        self, baseline: Run, run: Run, scorers: Scorers
    ) -> tuple[Comparison, dict[str, Variant]]:
        """Return the comparison, and the baseline's usual answers if both runs were read alike."""
        from driftlab.reports.results.comparison import compare_pair
        from driftlab.stats.criteria import Criteria

        baseline, alike = rescore_together([baseline, run], scorers=scorers, just_read=run)
        comparison = compare_pair(baseline, alike, Criteria.of(self.settings), scorers)
        if alike.info.reader != run.info.reader:
            return comparison, {}
        usual = {b.case.id: usual_answer(a) for a, b in paired_cases(baseline, run)}
        return comparison, {case_id: found.variant for case_id, found in usual.items() if found}
