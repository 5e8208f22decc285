"""From a run's trials to its sealed bundle.

Replies are read here, after the last call, so that none of this work can slow a timed one.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.analysis.diagnosis.hint import find_hint
from driftlab.analysis.summary import Summary, summarize
from driftlab.analysis.variants import most_common_answer
from driftlab.errors import DriftlabError
from driftlab.evidence.seal import seal
from driftlab.evidence.signing import SigningKey, load_signing_key
from driftlab.records import Answer, Case, CaseResult, Run, Span, Variant
from driftlab.settings import Settings
from driftlab.views.report import run_report
from driftlab.workflows.locate import located, only, trusted
from driftlab.workflows.outcome import Outcome

Reader = Callable[[Case, str], Answer]


@dataclass(frozen=True)
class Finisher:
    """Holds what sealing needs, loaded before any call so that it cannot fail after them."""

    baseline: Run | None
    key: SigningKey | None
    semantic_model: str | None

    @classmethod
    def of(cls, settings: Settings, baseline: Run | None) -> "Finisher":
        key = load_signing_key(Path(settings.sign_key)) if settings.sign_key else None
        if settings.semantic_model:
            from driftlab.embedding import embed

            embed(["ready"], settings.semantic_model)
        return cls(baseline, key, settings.semantic_model)

    def finish(self, folder: Path, unread: Run, read: Reader) -> tuple[Run, Outcome]:
        run = replace(unread, cases=tuple(self._read(result, read) for result in unread.cases))
        comparison, references = None, {}
        if self.baseline:
            from driftlab.analysis.comparison import compare_pair, paired_cases

            comparison = compare_pair(self.baseline, run)
            common = {b.case.id: most_common_answer(a) for a, b in paired_cases(self.baseline, run)}
            if self.baseline.info.imported == run.info.imported:  # else they were read differently
                references = {case_id: found.answer for case_id, found in common.items() if found}
        summary = summarize(run, comparison) | {"hint": find_hint(run)}
        report = run_report(run, summary)
        seal(folder, run, summary, report, baseline_answers=references, key=self.key)
        return run, sealed_outcome(folder, summary)

    def _read(self, result: CaseResult, read: Reader) -> CaseResult:
        counts = Counter(text for text in result.texts if text is not None)
        cosines = self._mean_cosines(counts, len(result.texts))
        variants = {}
        for text, cosine in zip(counts, cosines, strict=True):
            started, clock = time.time(), time.perf_counter()
            answer = read(result.case, text)
            span = Span(round(started, 6), round(1000 * (time.perf_counter() - clock), 3))
            variants[text] = Variant(text, answer, span, cosine)
        return replace(result, variants=variants)

    def _mean_cosines(self, counts: Counter[str], replies: int) -> Sequence[float | None]:
        """For each text, its mean cosine with the case's other replies. An empty one counts 0."""
        if not self.semantic_model or not counts or replies < 2:
            return [None] * len(counts)
        from driftlab.embedding import embed

        vectors = embed(list(counts), self.semantic_model).astype(float)
        totals = vectors @ (list(counts.values()) @ vectors) - (vectors**2).sum(axis=1)
        return [min(1.0, round(float(total) / (replies - 1), 6)) for total in totals]


def sealed_outcome(folder: Path, summary: Summary) -> Outcome:
    return Outcome(summary["run_id"], summary["labels"], summary["verdict"], folder, summary)


def load_baseline(name: str | None, cases: Sequence[Case]) -> Run | None:
    """The baseline, verified, and known to share a case with `cases`."""
    if name is None:
        return None
    from driftlab.analysis.comparison import match_cases

    try:
        with located([name]) as folders:
            baseline, _ = trusted(only(folders, name))
    except DriftlabError as error:
        raise type(error)(f"Cannot use the baseline: {error}") from None
    match_cases(baseline, cases)
    return baseline
