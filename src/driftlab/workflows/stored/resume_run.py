"""Resumes one bundle: checks that it may go on, and makes its missing and failed calls."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from driftlab.bundle import layout, writer
from driftlab.bundle.journal import UnfinishedTrials, read_unfinished
from driftlab.bundle.reader import Plan, read_plan, reparsed_trials
from driftlab.bundle.reading_rules import READING_RULES
from driftlab.bundle.signing import load_signing_key
from driftlab.bundle.storage import read_json
from driftlab.bundle.verify import Verification, verify_bundle
from driftlab.config.compose import with_overrides
from driftlab.core.credentials import was_redacted
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import Run
from driftlab.core.settings import Settings
from driftlab.reports.wording.run_names import run_name
from driftlab.runner.budget import Budget
from driftlab.runner.pacing import CallAllowance
from driftlab.runner.schedule import Call
from driftlab.tracking.entries import run_entry
from driftlab.tracking.messages import RunRef
from driftlab.workflows.run.execute import Execution, all_calls
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.jobs import PLUG_INS, Job, recorded_config
from driftlab.workflows.run.outcome import Outcome, sealed_outcome
from driftlab.workflows.run.outputs import write_junit
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.session import Session, stored_ref
from driftlab.workflows.stored.baseline import load_baseline
from driftlab.workflows.stored.rebuild_job import rebuild_job
from driftlab.workflows.stored.sealed import load_verified

# None of these changes a request.
_CHANGEABLE = (
    *(
        "sign_key",
        "baseline",
        "max_calls",
        "max_cost_usd",
        "requests_per_minute",
        "retry.",
        "tracking.",
    ),
    *("provider.base_url", "provider.api_key_env", "provider.timeout_s", "provider.retry_on"),
    *("judge_provider.base_url", "judge_provider.api_key_env", "judge_provider.timeout_s"),
    *("gate.junit", "baseline_key", "levels.", "checks."),
    *("task.cases", "task.context", "task.corpus", "task.database", "task.schema"),
    *("task.tools", "task.template", "task.system_prompt_file"),
)


@dataclass
class PendingResume:
    """A bundle that may be resumed, with the calls that it still needs."""

    folder: Path
    stored: Plan
    job: Job
    overrides: Sequence[str]
    session: Session
    ref: RunRef | None
    finisher: RunFinisher
    left: list[Call]
    progress: UnfinishedTrials
    done: int

    @property
    def calls(self) -> int:
        return sum(self.job.fewest_calls(call, self.progress.get(call)) for call in self.left)

    def execute(self, spare: int | None, budget: Budget | None) -> Outcome:
        folder, info, job, session = self.folder, self.stored.info, self.job, self.session
        with ExitStack() as stack:
            connection = job.connect(stack) if self.left else None
            if connection:
                _require_same_backend(info.backend, connection.facts, self.overrides)
            changed = [override.partition("=")[0] for override in self.overrides]
            if connection and connection.facts.get("api_version") != info.backend.get(
                "api_version"
            ):
                changed.append("api_version")  # an earlier release may have sent another
            plan = _with_resume_note(folder, self.stored, job, changed, self.done, len(self.left))
            plan = replace(plan, info=self.finisher.with_scorers(plan.info))
            calls = f"{job.call_count_qualifier}{count_of(self.calls, 'call')}"
            session.observer.note(f"About to make {calls}; {self.done:,} are done.")
            name = run_name(info.labels)
            execution = Execution(
                job, session, self.ref, plan.info, name, CallAllowance(spare), budget, folder
            )

            def work() -> tuple[Run, Outcome]:
                writer.reopen(folder, self.stored, plan, self.progress)
                with execution.scoring(self.finisher) as scoring:
                    made = execution.send(connection, plan, self.left, self.progress, scoring)
                    return execution.finish(self.finisher, made, scoring)

            return execution.guard(work)


def prepare_resume(
    folder: Path, overrides: Sequence[str], session: Session
) -> tuple[PendingResume | Outcome, Settings]:
    """Return the work that is left, or the outcome if the run is complete, and its settings."""
    checked = _require_intact(verify_bundle(folder, resuming=True))
    stored = read_plan(folder)
    require_changeable(stored.info.config, overrides)
    info, settings = stored.info, with_overrides(stored.info.config, overrides)
    ref = stored_ref(info, settings.tracking.experiment) if settings.tracking.enabled else None
    if checked.sealed and not read_json(folder / layout.MANIFEST)["trials"]["failed"]:
        signs = settings.sign_key and not _signer(folder, stored)
        baseline = info.config["baseline"], info.config.get("baseline_key")
        if signs or (settings.baseline, settings.baseline_key) != baseline:
            raise DriftlabError(
                "This run is complete, and a sealed bundle does not change, so it cannot take a "
                "signature or a baseline now. Use `driftlab compare`, or start a new run."
            )
        (folder / layout.JOURNAL).unlink(missing_ok=True)
        run, summary = load_verified(checked)
        session.log(ref, lambda: run_entry(folder, run, summary))
        return sealed_outcome(folder, run, summary), settings

    write_junit(settings.gate.junit, None)
    _require_resumable(folder, stored, settings, checked.sealed)
    del checked
    if ref:
        session.tracker.start()
    job = rebuild_job(stored, settings, overrides)
    trials = [trial for _, trial in reparsed_trials(folder, stored)]
    done = {(trial.case_id, trial.repeat) for trial in trials if trial.is_final}
    unfinished = {call.case_id for call in all_calls(job) if call.repeat >= 0 and call not in done}
    left = [call for call in all_calls(job) if call not in done and call.case_id in unfinished]
    finisher = RunFinisher.of(settings, load_baseline(settings, job.cases, job.reader))
    progress = read_unfinished(folder, trials)
    work = PendingResume(
        folder, stored, job, overrides, session, ref, finisher, left, progress, len(done)
    )
    return work, settings


def require_changeable(config: Mapping[str, Any], overrides: Sequence[str]) -> None:
    require_allowed_overrides(
        overrides, [*dict.fromkeys([*_CHANGEABLE, *_redacted_settings(config)])], "resume"
    )


def require_credentials(config: Mapping[str, Any], settings: Settings) -> None:
    for name in _redacted_settings(settings.model_dump()):
        raise DriftlabError(
            f"{name} carried a credential, which the bundle does not keep. "
            f"Give it again: driftlab resume RUN {name}=VALUE"
        )
    now = _redacted_settings(recorded_config(settings))
    for name, before in _redacted_settings(config).items():
        if name not in _CHANGEABLE and now.get(name) != before:
            raise DriftlabError(
                f"{name} was {before}, and only its credential may change. "
                "Restore the rest, or start a new run."
            )


def _require_intact(result: Verification) -> Verification:
    if result.problems:
        raise BundleError(
            f"Cannot resume {result.bundle}, which does not verify: {some_of(result.problems, 3)}."
        )
    return result


def _require_resumable(folder: Path, plan: Plan, settings: Settings, sealed: bool) -> None:
    info = plan.info
    if not info.subject.called or (info.parent and info.parent.kind == "diagnosis"):
        command = "diagnose" if info.subject.called else "analyze"
        raise DriftlabError(f"This bundle cannot be resumed. Run `driftlab {command}` again.")
    require_credentials(info.config, settings)
    if signer := _signer(folder, plan):
        key = load_signing_key(Path(settings.sign_key)) if settings.sign_key else None
        if key is None or key.id != signer:
            raise DriftlabError(
                f"This bundle was signed by {signer}. Give that key with sign_key=PATH."
            )
        if sealed:
            _require_intact(verify_bundle(folder, key.public, resuming=True))


def _redacted_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a bundle holds without their credentials."""
    settings = flatten({section: config.get(section) or {} for section in PLUG_INS})
    return {name: value for name, value in settings if was_redacted(name, value)}


def _signer(folder: Path, plan: Plan) -> str | None:
    """Return the id of its signing key. Reopening drops the signature, so resumes note it."""
    if (folder / layout.MANIFEST).exists():
        return read_json(folder / layout.MANIFEST)["signer"] or None
    return plan.info.resumes[-1]["signer"] if plan.info.resumes else None


def _require_same_backend(
    before: Mapping[str, Any], now: Mapping[str, Any], overrides: Sequence[str]
) -> None:
    moved = any(override.startswith("provider.base_url=") for override in overrides)
    for name in ("model_digest", "server_version", "dtype", *(() if moved else ("endpoint",))):
        if before.get(name) != now.get(name):
            fix = "Give provider.base_url=URL to choose" if name == "endpoint" else "Restore it"
            raise DriftlabError(
                f"Cannot resume, as {name} has changed from {before.get(name)} to {now.get(name)}, "
                f"and one run must measure one model. {fix}, or start a new run."
            )


def _with_resume_note(
    folder: Path, plan: Plan, job: Job, changed: Sequence[str], kept: int, calls: int
) -> Plan:
    note = {
        "at": layout.timestamp(),
        "trials_kept": kept,
        "calls_to_make": calls,
        "signer": _signer(folder, plan),
        "changed": changed,
    }
    info = replace(
        plan.info,
        labels=job.labels,
        config=recorded_config(job.settings),
        reader=job.reader,
        reply_format=job.prepared.reply_format,
        rules=READING_RULES,
        planned=len(job.cases) * job.settings.repeats,
        stopping=plan.info.stopping and replace(plan.info.stopping, rounds=None),
        resumes=(*plan.info.resumes, note),
    )
    return Plan(info, plan.cases, plan.requests)
