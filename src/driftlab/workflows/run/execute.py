"""Runs one job: calls, bundle and MLflow run. Whatever stops it, the trials so far are kept."""

import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.answers.reading import read_answer
from driftlab.bundle import layout, writer
from driftlab.bundle.journal import UnfinishedTrials
from driftlab.bundle.lock import exclusive_lock
from driftlab.bundle.reader import Plan, read_trials, read_unscored_run
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError, RejectedRequestError
from driftlab.core.records import Answer, Case, Parent, Run, RunInfo, Trial
from driftlab.core.resources import release_memory
from driftlab.reports.commands import how_to_finish
from driftlab.reports.wording.run_names import run_name
from driftlab.runner.budget import Budget
from driftlab.runner.connection import Connection
from driftlab.runner.pacing import CallAllowance, Pacer
from driftlab.runner.runner import Runner
from driftlab.runner.schedule import Call, schedule
from driftlab.stats.counting.summary_types import Summary
from driftlab.tracking.entries import halted_entry, run_entry, stopped_entry, traces_entry
from driftlab.tracking.messages import RunRef
from driftlab.tracking.values import storable
from driftlab.workflows.run.costs import cost_estimator
from driftlab.workflows.run.early_stopping import EarlyStopping
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.jobs import Job, job_info
from driftlab.workflows.run.outcome import Outcome, reporting_view_errors, summary_of
from driftlab.workflows.run.scorers import ActiveScorers
from driftlab.workflows.run.session import Session, describe_exit, top_level_ref

_SYNC_EVERY_S = 1.0
_LARGE_RUN = 50_000  # trials, whose scoring should not share the memory with MLflow's process


@dataclass(frozen=True)
class JobContext:
    """What a job gets from its command: its sweep, its baseline, and its share of the caps."""

    parent: RunRef | None = None  # set even with tracking off, so that `sync` can rebuild it
    name: str | None = None
    jobs: tuple[str, ...] = ()  # the names of all in its sweep
    job: int | None = None
    baseline: Run | None = None
    spare_calls: int | None = None
    parallel_jobs: int = 1
    budget: Budget | None = None


def execute(job: Job, place: JobContext, session: Session) -> Outcome:
    settings, parent = job.settings, place.parent
    info = replace(
        job_info(job),
        parent=Parent(parent.id, parent.name, parent.kind, place.jobs, place.job)
        if parent
        else None,
        parallel_jobs=place.parallel_jobs,
    )
    name = place.name or run_name(job.labels)
    ref = top_level_ref(settings.tracking, info.id, name, "run")
    ref = ref and (
        replace(ref, name=storable(name), parent=parent, mlflow_run_id=None) if parent else ref
    )
    execution = Execution(
        job, session, ref, info, name, CallAllowance(place.spare_calls), place.budget
    )

    def work() -> tuple[Run, Outcome]:
        finisher = RunFinisher.of(settings, place.baseline)
        with ExitStack() as held:
            with ExitStack() as connected:
                connection = job.connect(connected)
                cases = {case.id: case for case in job.cases}
                plan = Plan(
                    replace(finisher.with_scorers(info), backend=connection.facts),
                    cases,
                    job.prepared.requests,
                )
                execution.folder = writer.create(Path(settings.output_dir), plan)
                held.enter_context(exclusive_lock(execution.folder))
                scoring = held.enter_context(execution.scoring(finisher))
                plan = execution.send(connection, plan, all_calls(job), {}, scoring)
            return execution.finish(finisher, plan, scoring)

    return execution.guard(work)


def all_calls(job: Job) -> list[Call]:
    settings, forms = job.settings, defaultdict(list)
    for case in job.cases:
        forms[case.form.original if case.form else case.id].append(case.id)
    return schedule(list(forms.values()), settings.repeats, settings.order, settings.warmup)


@dataclass
class Execution:
    """The steps that a new run and a resumed one share."""

    job: Job
    session: Session
    ref: RunRef | None
    info: RunInfo
    name: str
    spare_calls: CallAllowance
    budget: Budget | None
    folder: Path | None = None

    def guard(self, work: Callable[[], tuple[Run, Outcome]]) -> Outcome:
        """Do `work`, and record how it ended. An interrupt is recorded, then raised again."""
        self.session.open(self.ref, self.folder or Path(self.job.settings.output_dir, self.info.id))
        try:
            run, outcome = work()
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(str(self._stopped("interrupted", "Interrupted.").error))
            raise
        except RejectedRequestError as error:
            return self._stopped("error", f"{error} Then start a new run.", resumable=False)
        except DriftlabError as error:
            return self._stopped("incomplete" if error.exit_code == 3 else "error", str(error))
        except SystemExit as error:
            return self._stopped("error", describe_exit(error))
        except OSError as error:
            where = self.folder or self.job.settings.output_dir
            cause = f"Cannot write to {where}: {error.strerror or error}."
            if self.folder:
                return self._stopped("incomplete", f"{cause} Free some space.")
            return self._stopped("error", f"{cause} Choose another output_dir.")
        except Exception as error:
            self._stopped("error", f"{type(error).__name__}: {error}")
            raise
        summary = summary_of(outcome)
        assert outcome.bundle and summary
        entry = None
        with reporting_view_errors("the MLflow run", self.session.observer):
            entry = self.ref and run_entry(outcome.bundle, run, summary)
        del run
        if self.info.planned > _LARGE_RUN:
            # What is kept lies scattered through the run's memory, and would hold on to it.
            kept = pickle.dumps((outcome, entry))
            del outcome, entry, summary
            release_memory()
            outcome, entry = pickle.loads(kept)
        # Without its entry, the MLflow run is still closed with the verdict.
        self.session.log(self.ref, lambda: entry or halted_entry(outcome.verdict))
        self.session.observer.finished(outcome)
        return outcome

    def scoring(self, finisher: RunFinisher) -> AbstractContextManager[ActiveScorers]:
        assert self.folder
        log, resumable = self.folder / layout.JUDGE_CALLS, not self.info.is_from_measure
        return finisher.scorers.in_use(log, self.spare_calls, self.budget, resumable=resumable)

    def send(
        self,
        connection: Connection | None,
        plan: Plan,
        calls: Sequence[Call],
        unfinished: UnfinishedTrials,
        scoring: ActiveScorers,
    ) -> Plan:
        """Make the calls, and return the plan as it ended, since early stopping may shorten it."""
        assert self.folder
        if not plan.info.stopping:
            if connection:
                self._run(connection, plan, [calls], len(calls), unfinished, None)
            return plan
        rounds = EarlyStopping(plan, self.job.check, scoring.scorers)
        for _, _, trial in read_trials(self.folder, plan):
            rounds.on_trial(trial)
        batches = rounds.batches(calls)
        if connection:
            self._run(connection, plan, batches, len(calls), unfinished, rounds.on_trial)
        else:
            list(batches)  # all are empty, and say where it stops
        stopping, planned = (
            replace(plan.info.stopping, rounds=rounds.made),
            rounds.made * len(plan.cases),
        )
        plan = replace(plan, info=replace(plan.info, stopping=stopping, planned=planned))
        writer.write_info(self.folder, plan)
        return plan

    def _run(
        self,
        connection: Connection,
        plan: Plan,
        batches: Iterable[Sequence[Call]],
        calls: int,
        unfinished: UnfinishedTrials,
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        assert self.folder
        settings, observer = self.job.settings, self.session.observer
        estimator = cost_estimator(self.job)
        spending_limit = (self.budget, estimator) if self.budget and estimator else None
        pacer = Pacer(
            settings.retry, settings.requests_per_minute, self.spare_calls, spending_limit
        )
        synced = time.monotonic()

        def tick() -> None:
            nonlocal synced
            observer.progress(runner.finished, runner.failed)
            if time.monotonic() - synced > _SYNC_EVERY_S:
                appender.sync()
                synced = time.monotonic()

        observer.started(self.name, calls)
        with writer.Appender(self.folder, plan) as appender:
            runner = Runner(
                connection,
                plan,
                appender,
                pacer,
                progress=unfinished,
                cases=plan.cases.keys() - self.job.filler,
                probing=self.job.filler == plan.cases.keys(),
                on_trial=on_trial,
                gives_up=not plan.info.resumes,
            )
            runner.run(batches, settings.concurrency, tick)
        observer.progress(runner.finished, runner.failed)

    def finish(
        self, finisher: RunFinisher, plan: Plan, scoring: ActiveScorers
    ) -> tuple[Run, Outcome]:
        """Score and seal the run as its bundle has it, so that only what is recorded counts."""
        assert self.folder
        if self.info.planned > _LARGE_RUN:
            self.session.stop_worker()
        return finisher.finish(
            self.folder,
            read_unscored_run(self.folder, plan),
            scoring,
            self.job.check and self._check,
            self._log_traces,
        )

    def _log_traces(self, run: Run, summary: Summary) -> None:
        """Have MLflow's process store the traces while this one makes the report."""
        if self.ref and self.ref.is_new and self.info.planned <= _LARGE_RUN:
            with suppress(Exception):  # the run's entry meets the same error, and reports it
                self.session.tracker.log_traces(self.ref, traces_entry(run, summary))

    def _check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        assert self.job.check
        if case.id in self.job.filler:
            return read_answer(text)
        return self.job.check(case, text, tolerance_pct)

    def _stopped(self, verdict: str, cause: str, *, resumable: bool = True) -> Outcome:
        message = redact_urls(cause)
        if self.folder and resumable:
            message += f" {how_to_finish(self.info, self.folder)}"
        outcome = Outcome(self.info.id, self.info.labels, verdict, self.folder, error=message)
        self.session.log(self.ref, lambda: stopped_entry(self.info, self.folder, verdict, message))
        self.session.observer.finished(outcome)
        return outcome
