"""Resumes one bundle: checks that it may go on, and makes its missing and failed calls."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.bundle import layout, writer
from driftlab.bundle.journal import UnfinishedTrials, read_unfinished
from driftlab.bundle.reader import Plan, read_plan, reparsed_trials
from driftlab.bundle.reading_rules import READING_RULES, with_current_settings
from driftlab.bundle.signing import load_signing_key
from driftlab.bundle.storage import read_json
from driftlab.bundle.verify import Verification, verify_bundle
from driftlab.config.compose import with_overrides
from driftlab.config.validation import with_changes
from driftlab.core.credentials import was_redacted
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import MODEL_CALL, Run, Trial
from driftlab.core.settings import Settings
from driftlab.core.source_code import git_state
from driftlab.reports.commands import how_to_finish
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
from driftlab.workflows.run.outputs import write_gate_files
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.perturbing import unperturbed
from driftlab.workflows.run.session import Session, stored_ref
from driftlab.workflows.stored.baseline import load_baseline
from driftlab.workflows.stored.rebuild_job import rebuild_job
from driftlab.workflows.stored.replaced_trials import describe_replaced, trials_to_replace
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
    *("gate.junit", "gate.markdown", "baseline_key", "levels.", "checks."),
    *("task.cases", "task.context", "task.corpus", "task.database", "task.schema"),
    *("task.tools", "task.template", "task.system_prompt_file"),
)


class GivenAgain(NamedTuple):
    """What `driftlab.measure` was given when it was asked to resume."""

    settings: Mapping[str, Any]  # by their dotted names
    plan: Callable[[Settings], Job]  # with its function and cases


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
    replaced: Sequence[Trial]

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
            if info.subject != MODEL_CALL and info.git and git_state() != info.git:
                changed.append("the git commit")
            replaced = list(map(describe_replaced, self.replaced))
            note = {"trials_kept": self.done, "calls_to_make": len(self.left), "changed": changed}
            plan = _with_resume_note(folder, self.stored, job, note | {"replaced": replaced})
            plan = replace(plan, info=self.finisher.with_scorers(plan.info))
            calls = f"{job.call_count_qualifier}{count_of(self.calls, 'call')}"
            session.observer.note(f"About to make {calls}; {self.done:,} are done.")
            name = run_name(info.labels)
            execution = Execution(
                job, session, self.ref, plan.info, name, CallAllowance(spare), budget, folder
            )

            def work() -> tuple[Run, Outcome]:
                writer.reopen(folder, self.stored, plan, self.progress, self.replaced)
                with execution.scoring(self.finisher) as scoring:
                    made = execution.send(connection, plan, self.left, self.progress, scoring)
                    return execution.finish(self.finisher, made, scoring)

            return execution.guard(work)


def prepare_resume(
    folder: Path,
    overrides: Sequence[str],
    session: Session,
    *,
    replace_cut_off: bool = False,
    given: GivenAgain | None = None,
) -> tuple[PendingResume | Outcome, Settings]:
    """Return the work that is left, or the outcome if the run is complete, and its settings."""
    checked = _require_intact(verify_bundle(folder, resuming=True))
    stored = read_plan(folder)
    require_changeable(stored.info.config, overrides)
    info = stored.info
    settings = with_overrides(with_current_settings(info.config), overrides)
    if given:
        settings = _with_given_settings(settings, given.settings)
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

    write_gate_files(settings.gate, None)
    _require_resumable(folder, stored, settings, checked.sealed)
    del checked
    if ref:
        session.tracker.start()
    if info.is_from_measure != bool(given):
        raise DriftlabError(f"Cannot resume it this way. {how_to_finish(info, folder)}")
    job = rebuild_job(stored, settings, overrides, given and given.plan(unperturbed(settings)))
    trials = [trial for _, trial in reparsed_trials(folder, stored)]
    progress = read_unfinished(folder, trials)
    replaced = list(trials_to_replace(stored, trials, progress, cut_off=replace_cut_off))
    anew = {(trial.case_id, trial.repeat) for trial in replaced}
    progress = {call: so_far for call, so_far in progress.items() if call not in anew}
    done = {(trial.case_id, trial.repeat) for trial in trials if trial.is_final} - anew
    unfinished = {call.case_id for call in all_calls(job) if call.repeat >= 0 and call not in done}
    left = [call for call in all_calls(job) if call not in done and call.case_id in unfinished]
    finisher = RunFinisher.of(settings, load_baseline(settings, job.cases, job.reader))
    work = PendingResume(
        folder, stored, job, overrides, session, ref, finisher, left, progress, len(done), replaced
    )
    return work, settings


def require_changeable(config: Mapping[str, Any], overrides: Sequence[str]) -> None:
    require_allowed_overrides(
        overrides, [*dict.fromkeys([*_CHANGEABLE, *_redacted_settings(config)])], "resume"
    )


def _with_given_settings(stored: Settings, given: Mapping[str, Any]) -> Settings:
    """Apply the settings that `measure` was given again. Those of the requests must not differ."""
    settings = with_changes(stored, given)
    before, now = (dict(flatten(recorded_config(each))) for each in (stored, settings))
    for name in (name for name in now if now[name] != before.get(name)):
        if not any(
            name == key or (key[-1] == "." and name.startswith(key))
            for key in (*_CHANGEABLE, "output_dir")
        ):
            raise DriftlabError(
                f"Cannot resume, as {name} was {before.get(name)} and is now {now[name]}. Restore "
                "it, or leave out resume= to start a new run."
            )
    return settings.model_copy(update={"output_dir": stored.output_dir})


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
    if info.rescored:
        raise DriftlabError(
            f"A rescored run makes no calls. Resume {info.first_id}, if it lacks any, and then run "
            "`driftlab rescore` again."
        )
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


def _with_resume_note(folder: Path, plan: Plan, job: Job, facts: Mapping[str, Any]) -> Plan:
    note = {"at": layout.timestamp(), "signer": _signer(folder, plan), **facts}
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
