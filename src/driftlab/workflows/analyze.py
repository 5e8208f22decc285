"""`driftlab analyze`: score replies that were recorded elsewhere. No model is called."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from driftlab.bundle import layout, writer
from driftlab.bundle.reader import Plan
from driftlab.config.compose import compose
from driftlab.config.task_settings import DECISION_KEYS
from driftlab.core.credentials import redact, redact_value
from driftlab.core.errors import DriftlabError
from driftlab.core.records import (
    LOG,
    Action,
    ReaderSettings,
    Step,
    ToolResult,
    Trial,
    UserTurn,
    dataset_hash,
)
from driftlab.core.settings import Functions, Settings
from driftlab.files.text import encoding_notes
from driftlab.files.tools import tools_hash
from driftlab.logs.groups import LogGroup
from driftlab.logs.named_fields import LogFields
from driftlab.logs.reader import read_logs
from driftlab.reports.wording.run_names import full_names
from driftlab.runner.budget import Budget
from driftlab.runner.pacing import CallAllowance
from driftlab.tasks.decision_settings import require_a_score
from driftlab.tracking.entries import run_entry
from driftlab.workflows.rescore import rescore
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.jobs import new_info
from driftlab.workflows.run.outcome import Observer, Outcome, summary_of
from driftlab.workflows.run.outputs import clearing_gate_files, write_gate_files
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.perturbing import check_forms
from driftlab.workflows.run.planning import check_gates
from driftlab.workflows.run.scorers import SCORING_KEYS, columns_of, load_user_functions
from driftlab.workflows.run.session import Session, top_level_ref
from driftlab.workflows.stored.baseline import load_baseline, reader_from_settings
from driftlab.workflows.stored.sealed import load_sealed

_SETTINGS = (
    *(*DECISION_KEYS, "tolerance_pct", "baseline", "change_level", "allow_missing_cases", "gate."),
    *("baseline_key", "task.tools", "segment_by"),
    *("output_dir", "sign_key", "semantic_model", "tracking.", *SCORING_KEYS),
)
_NOT_RUN = (
    "Imported SQL is not run, so its answers are compared as text, even if a query is broken."
)


def analyze(
    files: Sequence[str | Path],
    overrides: Sequence[str] = (),
    *,
    prompt_field: str | None = None,
    response_field: str | None = None,
    case_field: str | None = None,
    expected_field: str | None = None,
    correct_field: str | None = None,
    perturbation_field: str | None = None,
    group_by: Sequence[str] | None = None,
    levels: Functions | None = None,
    checks: Functions | None = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """Score replies that were logged elsewhere, without calling the model again.

    Args:
        files: Log files, or `mlflow:EXPERIMENT` for its traces. One bundle goes to `rescore`.
        overrides: Settings as on the command line, such as "gate.min_agreement=0.9".
        prompt_field: The field that holds the prompt, if its name is not a usual one.
        response_field: The field that holds the reply, likewise.
        case_field: The field that names the case, whatever its prompt.
        expected_field: The field that holds the right answer.
        correct_field: The field that marks a reply as right or wrong.
        perturbation_field: The field that names the form of the case that a row was sent in.
        group_by: Fields that tell runs apart, beside the model, provider, task and temperature.
        levels: Your own rules for sameness, as functions by name.
        checks: Your own checks of one reply, as functions by name.
        observer: Receives notes and progress.

    Returns:
        An `Outcome` for each group of rows, each with a bundle that is marked as imported.

    Example:
        (outcome,) = driftlab.analyze(["replies.csv"], response_field="answer")
    """
    sources = [files] if isinstance(files, str | Path) else list(files)
    named = LogFields(
        prompt_field, response_field, case_field, expected_field, correct_field, perturbation_field
    )
    if len(sources) == 1 and Path(sources[0], layout.RUN).exists() and not (any(named) or group_by):
        return [rescore(sources[0], overrides, levels=levels, checks=checks, observer=observer)]
    with Session(observer) as session:
        with clearing_gate_files(overrides):
            require_allowed_overrides(overrides, _SETTINGS, "analyze")
            settings = compose(overrides, levels=levels, checks=checks).jobs[0]
            if settings.gate.stop_early:
                raise DriftlabError("A log's replies are all there, so remove gate.stop_early.")
            check_gates(settings)
        write_gate_files(settings.gate, None)
        reader = reader_from_settings(settings)
        require_a_score(reader.decisions, is_gated=settings.gate.max_score_sd is not None)
        if settings.tracking.enabled:
            session.tracker.start()
        _check_own_bundles(list(map(Path, sources)))
        with encoding_notes() as encodings:
            groups = read_logs(
                sources,
                named,
                group_by=group_by,
                segment_by=settings.segments,
                scored=columns_of(load_user_functions(settings)),
                traces_of=partial(_traces, session),
            )
        finishers = [
            RunFinisher.of(settings, load_baseline(settings, g.cases, reader)) for g in groups
        ]
        for group, finisher in zip(groups, finishers, strict=True):
            finisher.scorers.require_fillable(group.cases)
            if not (has_forms := any(case.form for case in group.cases)) and perturbation_field:
                raise DriftlabError(
                    f"No case has rows with two values of '{perturbation_field}'. Check "
                    "--perturbation-field and --case-field."
                )
            check_forms(settings, has_forms)
        spare_calls = CallAllowance(settings.max_calls)
        budget = None if settings.max_cost_usd is None else Budget(settings.max_cost_usd)
        names, outcomes = full_names([redact_value(group.labels) for group in groups]), []
        for group, finisher, name in zip(groups, finishers, names, strict=True):
            notes = [encodings[file] for file in group.inputs if file in encodings]
            plan = _plan(replace(group, warnings=(*notes, *group.warnings)), settings, reader)
            plan = replace(plan, info=finisher.with_scorers(plan.info))
            trials = list(map(_redacted, group.trials))
            if "correct" in settings.checks:  # the user's check outranks the log's own marks
                trials = [replace(trial, correct=None) for trial in trials]
            folder = writer.create(Path(settings.output_dir), plan)
            with writer.Appender(folder, plan) as appender:
                for trial in trials:
                    appender.add_trial(trial, None)
            log = folder / layout.JUDGE_CALLS
            with finisher.scorers.in_use(log, spare_calls, budget) as scoring:
                run, outcome = finisher.finish(folder, plan.with_trials(trials), scoring)
            ref = top_level_ref(
                settings.tracking, run.info.id, f"imported · {name}".strip(" ·"), "run"
            )
            summary = summary_of(outcome)
            assert summary is not None
            session.log(ref, partial(run_entry, folder, run, summary))
            if outcome.error:
                session.observer.note(outcome.error)
            outcomes.append(outcome)
        write_gate_files(settings.gate, outcomes)
        return session.with_mlflow_ids(outcomes)


def _traces(session: Session, experiment: str) -> list[str]:
    session.tracker.require_store(f"there is no experiment {experiment}")
    return list(session.tracker.ask("trace_search:traces_of", experiment))


def _check_own_bundles(paths: Sequence[Path]) -> None:
    """Verify inputs that are bundles. A cut, edited or doubled trace would agree too well."""
    folders = {(path.parent if path.name == layout.TRACE else path).resolve() for path in paths}
    imports = set()
    for folder in sorted(folder for folder in folders if (folder / layout.RUN).exists()):
        info = load_sealed(folder)[0].info
        if (source := (info.inputs.get("log_hash", info.id), str(info.labels))) in imports:
            raise DriftlabError(f"{folder} has the same trials as another input. Leave it out.")
        imports.add(source)


def _plan(group: LogGroup, settings: Settings, reader: ReaderSettings) -> Plan:
    cases = [
        replace(
            c,
            prompt=redact(c.prompt),
            expected=_redact_json(c.expected),
            fields=_redact_json(c.fields),
            details=_redact_json(c.details),
        )
        for c in group.cases
    ]
    notes = group.warnings + ((_NOT_RUN,) if group.labels.get("task_type") == "sql" else ())
    inputs = {
        **_log_hashes(group),
        **tools_hash(reader.tools),
        "dataset_hash": dataset_hash(cases),
    }
    info = new_info(
        settings,
        labels=redact_value(group.labels),
        planned=len(group.trials),
        subject=LOG,
        reply_format="imported",
        reader=reader,
        inputs=inputs,
        notes=notes,
        recorded=group.recorded,
    )
    config = {key: value for key, value in info.config.items() if _applies_to_a_log(key)}
    return Plan(replace(info, config=config), {case.id: case for case in cases}, {})


def _log_hashes(group: LogGroup) -> dict[str, str]:
    digests = list(group.inputs.values())
    return {f"log_hash{f'_{i}' if i > 1 else ''}": d for i, d in enumerate(digests, 1)}


def _applies_to_a_log(key: str) -> bool:
    return key in _SETTINGS or f"{key}." in _SETTINGS or key == "regulatory_mappings"


def _redacted(trial: Trial) -> Trial:
    def without_keys(step: Step) -> Step:
        if isinstance(step, ToolResult):
            arguments = step.arguments and redact(step.arguments)
            return replace(step, result=redact(step.result), arguments=arguments)
        if isinstance(step, UserTurn):
            return UserTurn(redact(step.said))
        if (reply := step.reply) is None:
            return step
        actions = tuple(Action(name, redact(arguments)) for name, arguments in reply.actions)
        if (said := (redact(reply.text), actions)) == (reply.text, reply.actions):
            return step
        return replace(step, reply=replace(reply, text=said[0], actions=said[1]))

    found = tuple(map(without_keys, trial.steps)), trial.error and redact(trial.error)
    return (
        trial
        if found == (trial.steps, trial.error)
        else replace(trial, steps=found[0], error=found[1])
    )


def _redact_json(value: Any) -> Any:
    return value and json.loads(redact(json.dumps(value)))
