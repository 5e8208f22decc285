"""Turns settings into a job. All that can be read, built or refused happens before any call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

from driftlab.config.task_settings import build_task, split_task
from driftlab.config.validation import build_section
from driftlab.core import credentials
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import canonical_json
from driftlab.core.records import MODEL_CALL, Case, Tool, dataset_hash
from driftlab.core.settings import MAX_TRIALS, Settings
from driftlab.files.case_files import files_hash
from driftlab.files.row import Row
from driftlab.files.text import encoding_notes
from driftlab.providers.base import Provider
from driftlab.providers.prepared import PreparedRequests, prepare_requests
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.stats.counting.metric_names import names_with
from driftlab.stats.counting.sequential import settled_by_repeats
from driftlab.tasks.base import CaseSource, PromptRegistry, Task
from driftlab.tasks.decision_settings import require_a_score
from driftlab.tasks.forms import Rewordings
from driftlab.tasks.reader import checker_from_settings, reader_settings
from driftlab.tracking.prompt_registry import fetch_prompt
from driftlab.workflows.run.jobs import Job, recorded_config
from driftlab.workflows.run.judge_calls import JudgeModel
from driftlab.workflows.run.perturbing import check_forms, perturbations_of, without_unchanged_forms
from driftlab.workflows.run.provider_setup import build_provider, price_of, refuse_credentials
from driftlab.workflows.run.scorers import (
    columns_of,
    load_user_functions,
    require_a_judge_if_needed,
    require_fillable,
)


def plan_job(
    settings: Settings,
    registry: PromptRegistry = fetch_prompt,
    rows: Iterable[Row] | None = None,
    new_provider: Callable[[], Provider] | None = None,
    rewordings: Rewordings | None = None,
) -> Job:
    """Build the job. If given, `rows` replaces task.cases, and `new_provider` the provider."""
    refuse_credentials(settings)
    require_a_judge_if_needed(settings)
    if settings.judge_provider:
        JudgeModel.of(settings)
    _refuse_secrets("A setting", canonical_json(recorded_config(settings)))
    check_gates(settings)
    # The provider comes first, so that a mistyped key does not wait for a corpus to be indexed.
    new_provider = new_provider or partial(build_provider, settings)
    provider, functions = new_provider(), load_user_functions(settings)
    price = price_of(settings, provider)
    columns = replace(
        provider.case_columns(), segments=settings.segments, scored=columns_of(functions)
    )
    task, loader = build_task(settings.task, has_rows=rows is not None)
    retriever = build_section("retriever", settings.retriever, RetrieverSettings)
    source = CaseSource(columns, rows, registry, perturbations_of(settings, rewordings))
    with encoding_notes() as encodings:
        workload = loader.load_workload(source, retriever)
    paths = _paths(task) | _paths(loader)
    paths |= {"template": workload.template_file} if workload.template_file else {}
    absolute = {name: str(path) for name, path in paths.items()}
    settings = settings.model_copy(update={"task": settings.task | absolute})
    cases, decisions = tuple(workload.cases), split_task(settings.task)[1]
    require_a_score(decisions, is_gated=settings.gate.max_score_sd is not None)
    reader = reader_settings(task, decisions, workload.tools, settings.locale)
    require_fillable(functions, cases)
    prepared = _prepare_requests(provider, settings, cases, task.name, workload.tools)
    cases = without_unchanged_forms(cases, prepared.requests, source.perturbations)
    prepared = replace(prepared, requests={case.id: prepared.requests[case.id] for case in cases})
    check_forms(settings, any(case.form for case in cases))
    if workload.max_steps and prepared.subject != MODEL_CALL:
        raise DriftlabError(
            f"task=agent runs the loop over a model, and your {prepared.subject.kind} runs its "
            "own. Use task=prompt with task.tools, and have it return its list of messages."
        )
    inputs = {name: str(digest) for name, digest in workload.inputs.items()}
    return Job(
        settings=settings,
        new_provider=new_provider,
        prepared=prepared,
        cases=cases,
        inputs=inputs | files_hash(cases) | {"dataset_hash": dataset_hash(cases)},
        task_name=task.name,
        reader=reader,
        check=checker_from_settings(reader) or task.check,
        notes=(*encodings.values(), *workload.warnings),
        max_steps=workload.max_steps,
        price=price,
    )


def _paths(task: Task) -> dict[str, Path]:
    values = {field.name: getattr(task, field.name) for field in fields(task) if field.init}
    return {name: value for name, value in values.items() if isinstance(value, Path)}


def vary_job(job: Job, settings: Settings, cases: Sequence[Case]) -> Job:
    """Return the job with other settings and cases, and only the first call of each trial."""
    cases = [replace(case, turns=()) for case in cases if not case.form]
    new_provider = partial(build_provider, settings)
    return replace(
        job,
        settings=settings,
        new_provider=new_provider,
        prepared=_prepare_requests(
            new_provider(), settings, cases, job.task_name, job.reader.tools
        ),
        max_steps=None,
        cases=tuple(cases),
        inputs={**job.inputs, "dataset_hash": dataset_hash(cases)},
        notes=(),
    )


def _prepare_requests(
    provider: Provider,
    settings: Settings,
    cases: Sequence[Case],
    task_name: str,
    tools: tuple[Tool, ...],
) -> PreparedRequests:
    if not cases or len({case.id for case in cases}) < len(cases):
        raise DriftlabError(f"Task {task_name} must give at least one case, each with its own id.")
    if len(cases) * (settings.repeats + settings.warmup) > MAX_TRIALS:
        warmup = f" and warmup={settings.warmup:,}" if settings.warmup else ""
        raise DriftlabError(
            f"{len(cases):,} cases x {settings.repeats:,} repeats{warmup} is over the limit of "
            f"{MAX_TRIALS:,} trials for one run. Lower "
            f"{'warmup' if settings.warmup > settings.repeats else 'repeats'}, or split the cases."
        )
    _refuse_secrets("task.tools", canonical_json(list(map(asdict, tools))))
    prepared = prepare_requests(provider, cases, settings, tools, split_task(settings.task)[1])
    for case in cases:
        kept = canonical_json([case.expected, case.turns, case.fields, case.details.get("columns")])
        _refuse_secrets(f"Case {case.id}", prepared.requests[case.id].body + case.prompt + kept)
    return prepared


def check_gates(settings: Settings) -> None:
    gate = settings.gate
    if gate.max_accuracy_drop is not None and settings.baseline is None:
        raise DriftlabError(
            "gate.max_accuracy_drop is measured against a baseline. Set baseline=RUN, or give "
            "it to `driftlab compare` afterwards."
        )
    names = names_with(tuple(settings.levels), tuple(settings.checks))
    served = [f"min_{name}" for name in (*settled_by_repeats(names), "case_agreement")]
    gates = [
        k for k, v in gate.model_dump().items() if k.startswith(("min_", "max_")) and v is not None
    ]
    if gate.stop_early and (others := [name for name in gates if name not in served]):
        raise DriftlabError(
            f"gate.stop_early serves the gates that more repeats can settle, and gate.{others[0]} "
            "is not one. Remove either."
        )
    if gate.stop_early and not gates:
        raise DriftlabError(
            "gate.stop_early needs a gate to settle. Set one, as in gate.min_agreement=0.9."
        )


def _refuse_secrets(what: str, text: str) -> None:
    if credentials.redact(text) != text:
        raise DriftlabError(
            f"{what} contains the value of an API key, which would be written to the bundle. "
            "Remove it: keys belong in the environment or .env."
        )
