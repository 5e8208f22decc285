"""`driftlab analyze`: score replies that were recorded elsewhere. No model is called."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from driftlab.analysis.names import full_names
from driftlab.answers.prose import read_prose
from driftlab.config.compose import compose
from driftlab.credentials import redact, redact_value
from driftlab.errors import DriftlabError
from driftlab.evidence import layout, writer
from driftlab.evidence.outside_logs import LogGroup, read_logs
from driftlab.evidence.reader import Plan
from driftlab.files.text import encoding_notes
from driftlab.records import RunInfo, Trial
from driftlab.settings import Settings
from driftlab.tracking.entries import run_entry
from driftlab.workflows.finish import Finisher, load_baseline
from driftlab.workflows.jobs import dataset_hash, recorded_config, versions
from driftlab.workflows.locate import trusted
from driftlab.workflows.outcome import Observer, Outcome
from driftlab.workflows.outputs import write_junit
from driftlab.workflows.overrides import require_only
from driftlab.workflows.session import Session, top_ref

_SETTINGS = ("output_dir", "sign_key", "baseline", "semantic_model", "gate.", "tracking.")
_NOT_RUN = (
    "Imported SQL is not run, so its answers are compared as text, even if a query is broken."
)


def analyze(
    files: Sequence[str | Path],
    overrides: Sequence[str] = (),
    *,
    prompt_field: str | None = None,
    response_field: str | None = None,
    group_by: Sequence[str] | None = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """One bundle and MLflow run, marked as imported, for each group of rows."""
    require_only(overrides, _SETTINGS, "analyze")
    with Session(observer) as session:
        settings = compose(overrides).jobs[0]
        write_junit(settings.gate.junit, None)
        if settings.tracking.enabled:
            session.tracker.start()
        paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
        _check_own_bundles(paths)
        with encoding_notes() as encodings:
            groups = read_logs(
                paths, prompt_field=prompt_field, response_field=response_field, group_by=group_by
            )
        finishers = [
            Finisher.of(settings, load_baseline(settings.baseline, g.cases)) for g in groups
        ]
        names, outcomes = full_names([redact_value(group.labels) for group in groups]), []
        for group, finisher, name in zip(groups, finishers, names, strict=True):
            notes = [encodings[file] for file in group.inputs if file in encodings]
            plan = _plan(replace(group, warnings=(*notes, *group.warnings)), settings)
            folder = writer.create(Path(settings.output_dir), plan)
            with writer.Appender(folder, plan) as appender:
                for trial in group.trials:
                    appender.add_trial(_redacted(trial), None)
            unread = plan.with_trials(appender.trials)
            run, outcome = finisher.finish(folder, unread, lambda _, text: read_prose(text))
            ref = top_ref(settings.tracking, run.info.id, f"imported · {name}".strip(" ·"), "run")
            if ref and len(groups) > 1:
                ref = replace(ref, mlflow_run_id=None)
            assert outcome.summary is not None
            session.log(ref, partial(run_entry, folder, run, outcome.summary))
            outcomes.append(outcome)
        write_junit(settings.gate.junit, outcomes)
        return session.with_mlflow_ids(outcomes)


def _check_own_bundles(paths: Sequence[Path]) -> None:
    """A trace that is cut short, edited or imported twice would agree better than its run did."""
    folders = {(path.parent if path.name == layout.TRACE else path).resolve() for path in paths}
    imports = set()
    for folder in sorted(folder for folder in folders if (folder / layout.RUN).exists()):
        info = trusted(folder)[0].info
        if (source := (info.inputs.get("log_hash", info.id), str(info.labels))) in imports:
            raise DriftlabError(f"{folder} has the same trials as another input. Leave it out.")
        imports.add(source)


def _plan(group: LogGroup, settings: Settings) -> Plan:
    cases = [replace(case, prompt=redact(case.prompt)) for case in group.cases]
    info = RunInfo(
        id=layout.new_id("run"),
        created=layout.timestamp(),
        labels=redact_value(group.labels),
        config={key: value for key, value in recorded_config(settings).items() if _applies(key)},
        planned=len(group.trials),
        reply_format="imported",
        tolerance_pct=settings.tolerance_pct,
        imported=True,
        inputs={**_log_hashes(group), "dataset_hash": dataset_hash(cases)},
        versions=versions(),
        notes=group.warnings + ((_NOT_RUN,) if group.labels.get("task_type") == "sql" else ()),
    )
    return Plan(info, {case.id: case for case in cases}, {})


def _log_hashes(group: LogGroup) -> dict[str, str]:
    digests = list(group.inputs.values())
    return {f"log_hash{f'_{i}' if i > 1 else ''}": d for i, d in enumerate(digests, 1)}


def _applies(key: str) -> bool:
    return key in _SETTINGS or f"{key}." in _SETTINGS or key == "regulatory_mappings"


def _redacted(trial: Trial) -> Trial:
    if trial.reply is None:
        return replace(trial, error=trial.error and redact(trial.error))
    text = redact(trial.reply.text)
    return (
        trial if text == trial.reply.text else replace(trial, reply=replace(trial.reply, text=text))
    )
