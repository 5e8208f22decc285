"""How a workflow reports: progress to an `Observer`, and an `Outcome` for each job."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from driftlab.core.credentials import redact
from driftlab.core.standalone.waiting import describe_error
from driftlab.stats.counting.verdicts import ALL_CLEAR, EXIT_CODES, worst_exit_code

if TYPE_CHECKING:
    from driftlab.core.records import Run
    from driftlab.stats.counting.summary_types import Summary
    from driftlab.stats.sweep import JobDigest


@dataclass(frozen=True)
class Outcome:
    """How one job ended.

    Attributes:
        run_id: The id of its bundle.
        labels: Its model, provider, task and sampling settings.
        verdict: Such as "pass", "fail", "drift" or "inconclusive". `exit_code` follows from it.
        bundle: Its bundle's folder, if one was made.
        summary: The content of `summary.json`, if the bundle was sealed.
        error: Why it stopped, or why its verdict is "error".
        mlflow_run_id: Its run in MLflow, if it was logged.
        jobs: The outcome of each job, for a sweep that was resumed.

    Example:
        outcome.summary["metrics"]["agreement"]
    """

    run_id: str
    labels: Mapping[str, Any]
    verdict: str
    bundle: Path | None
    summary: dict[str, Any] | None = None
    error: str | None = None
    mlflow_run_id: str | None = None
    jobs: "tuple[Outcome, ...]" = field(default=(), kw_only=True)
    _digest: "JobDigest | None" = field(default=None, repr=False, compare=False)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def assert_passed(self) -> None:
        """Raise AssertionError, with the worst case and its diff, unless the run is all clear.

        With no gate or baseline to allow for it, any difference between replies fails. So does an
        alert that `gate.allow_alerts` does not list.
        """
        __tracebackhide__ = True  # pytest then shows the caller's line
        from driftlab.reports.wording.doubts import explain
        from driftlab.stats.alerts import blocking_alerts, why_blocked

        summary, verdict = summary_of(self), self.verdict
        if verdict in ALL_CLEAR:
            if not (cause := summary and why_blocked(blocking_alerts(summary))):
                return
            verdict = f"inconclusive, as {explain(cause)}"
        from driftlab.reports.terminal import run_brief

        report = f"\nReport: {self.bundle / 'report.html'}" if summary and self.bundle else ""
        raise AssertionError(f"{verdict}: {run_brief(summary) if summary else self.error}{report}")


def sealed_outcome(folder: Path, run: "Run", summary: "Summary") -> Outcome:
    from driftlab.stats.sweep import JobDigest

    plain, digest = cast(dict[str, Any], summary), JobDigest.of(run)
    return Outcome(
        run.info.id,
        summary["labels"],
        summary["verdict"],
        folder,
        plain,
        summary.get("error"),
        _digest=digest,
    )


def summary_of(outcome: Outcome) -> "Summary | None":
    return cast("Summary | None", outcome.summary)


def sealed_jobs(outcomes: Sequence[Outcome]) -> "list[tuple[Summary, JobDigest]]":
    """Return the summary and digest of each sealed job, for comparing the jobs of a sweep."""
    return [(s, o._digest) for o in outcomes if (s := summary_of(o)) and o._digest]


def all_verdicts(outcomes: Sequence[Outcome]) -> list[str]:
    """Return each job's verdict, and one more if the jobs of a gated sweep may contradict."""
    verdicts = [outcome.verdict for outcome in outcomes]
    if len(jobs := sealed_jobs(outcomes)) > 1:
        from driftlab.reports.results.sweep import failing_contradictions
        from driftlab.stats.sweep import contradiction_verdict

        if found := failing_contradictions(jobs):
            verdicts.append(contradiction_verdict(found))
    return verdicts


def exit_code_of(outcomes: Sequence[Outcome]) -> int:
    return worst_exit_code(EXIT_CODES[verdict] for verdict in all_verdicts(outcomes))


class Observer:
    """Receives notes and progress, in the calling thread. This base class ignores them all.

    Example:
        class Printer(driftlab.Observer):
            def note(self, message):
                print(message)

        driftlab.run(["provider=ollama"], observer=Printer())
    """

    def note(self, message: str) -> None:
        """A sentence for the user, such as the number of calls to come."""

    def show(self, text: str) -> None:
        """Output that the user asked for: the requests of a dry run."""

    def started(self, name: str, calls: int) -> None:
        """A job is about to make this many calls."""

    def progress(self, done: int, failed: int) -> None:
        """Called a few times a second."""

    def finished(self, outcome: Outcome) -> None:
        """A job ended, well or not."""


@contextmanager
def reporting_view_errors(what: str, observer: Observer) -> Iterator[None]:
    """Report a fault in a page or a table as a note. The bundle has the result, so it stands."""
    try:
        yield
    except Exception as error:
        cause = redact(describe_error(error))
        observer.note(f"Could not make {what} ({cause}). The result is not affected.")
