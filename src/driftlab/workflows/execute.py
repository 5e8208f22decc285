"""Runs one job: calls, bundle and MLflow run. Whatever stops it, the trials so far are kept."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.analysis.names import run_name
from driftlab.answers.prose import read_prose
from driftlab.credentials import redact_urls, redact_value
from driftlab.errors import DriftlabError
from driftlab.evidence import writer
from driftlab.evidence.lock import holding
from driftlab.evidence.reader import Plan
from driftlab.phrases import shell_path
from driftlab.providers.base import Provider
from driftlab.records import Answer, Case, Run, RunInfo, Trial
from driftlab.runner.pacing import Pacer
from driftlab.runner.runner import Runner
from driftlab.runner.schedule import Call, schedule
from driftlab.tracking.entries import run_entry, stopped_entry
from driftlab.tracking.messages import RunRef
from driftlab.workflows.finish import Finisher
from driftlab.workflows.jobs import Job, build_provider, new_info
from driftlab.workflows.outcome import Outcome
from driftlab.workflows.session import Session, top_ref

_SYNC_EVERY_S = 1.0


@dataclass(frozen=True)
class Placement:
    """A job's place in its command."""

    parent: RunRef | None = None  # set even with tracking off, so that `sync` can rebuild it
    name: str | None = None
    baseline: Run | None = None
    spare_calls: int | None = None
    parallel_jobs: int = 1


def execute(job: Job, place: Placement, session: Session) -> tuple[Outcome, Run | None]:
    settings, parent = job.settings, place.parent
    with closing(build_provider(settings)) as provider:
        info = replace(
            new_info(job, provider.reply_format),
            parent={"id": parent.id, "name": parent.name, "kind": parent.kind} if parent else None,
            parallel_jobs=place.parallel_jobs,
        )
        name = place.name or run_name(job.labels)
        ref = top_ref(settings.tracking, info.id, name, "run")
        ref = ref and (replace(ref, parent=parent, mlflow_run_id=None) if parent else ref)
        execution = Execution(job, session, ref, info, name)

        def work() -> tuple[Run, Outcome]:
            provider.check()
            finisher = Finisher.of(settings, place.baseline)
            opened = replace(info, backend=redact_value(provider.open()))
            plan = Plan(opened, {case.id: case for case in job.cases}, job.requests)
            folder = execution.folder = writer.create(Path(settings.output_dir), plan)
            with holding(folder):
                trials = execution.send(provider, plan, all_calls(job), {}, place.spare_calls)
                return finisher.finish(folder, plan.with_trials(trials), execution.read)

        return execution.guard(work)


def all_calls(job: Job) -> list[Call]:
    settings = job.settings
    return schedule([c.id for c in job.cases], settings.repeats, settings.order, settings.warmup)


@dataclass
class Execution:
    """The steps that a new run and a resumed one share."""

    job: Job
    session: Session
    ref: RunRef | None
    info: RunInfo
    name: str
    folder: Path | None = None

    def guard(self, work: Callable[[], tuple[Run, Outcome]]) -> tuple[Outcome, Run | None]:
        """Do `work`, and record how it ended. An interrupt is recorded, then raised again."""
        self.session.open(self.ref, self.folder or Path(self.job.settings.output_dir, self.info.id))
        try:
            run, outcome = work()
        except KeyboardInterrupt:
            self._stopped("interrupted", "Interrupted.")
            raise
        except DriftlabError as error:
            return self._stopped(
                "incomplete" if error.exit_code == 3 else "error", str(error)
            ), None
        except OSError as error:
            where = self.folder or self.job.settings.output_dir
            cause = f"Cannot write to {where}: {error.strerror or error}."
            if self.folder:
                return self._stopped("incomplete", f"{cause} Free some space."), None
            return self._stopped("error", f"{cause} Choose another output_dir."), None
        except Exception as error:
            self._stopped("error", f"{type(error).__name__}: {error}")
            raise
        assert outcome.bundle and outcome.summary
        bundle, summary = outcome.bundle, outcome.summary
        self.session.log(self.ref, lambda: run_entry(bundle, run, summary))
        self.session.observer.finished(outcome)
        return outcome, run

    def send(
        self,
        provider: Provider,
        plan: Plan,
        calls: Sequence[Call],
        earlier_attempts: writer.Attempts,
        spare_calls: int | None,
    ) -> list[Trial]:
        assert self.folder
        settings, observer = self.job.settings, self.session.observer
        pacer = Pacer(settings.retry, settings.requests_per_minute, spare_calls)
        synced = time.monotonic()

        def tick() -> None:
            nonlocal synced
            observer.progress(runner.finished, runner.failed)
            if time.monotonic() - synced > _SYNC_EVERY_S:
                appender.sync()
                synced = time.monotonic()

        observer.started(self.name, len(calls))
        with writer.Appender(self.folder, plan) as appender:
            runner = Runner(
                provider,
                plan.requests,
                appender,
                pacer,
                earlier_attempts=earlier_attempts,
                unload=settings.unload,
                probing=self.job.filler == plan.cases.keys(),
            )
            runner.run(calls, settings.concurrency, tick)
        observer.progress(runner.finished, runner.failed)
        return appender.trials

    def read(self, case: Case, text: str) -> Answer:
        if case.id in self.job.filler:
            return read_prose(text)
        return self.job.task.check(case, text, self.info.tolerance_pct)

    def _stopped(self, verdict: str, cause: str) -> Outcome:
        message = redact_urls(cause)
        if self.folder:
            message += f" To finish this run: driftlab resume {shell_path(self.folder)}"
        outcome = Outcome(self.info.id, self.info.labels, verdict, self.folder, error=message)
        self.session.log(self.ref, lambda: stopped_entry(self.info, self.folder, verdict, message))
        self.session.observer.finished(outcome)
        return outcome
