"""Settings into a job: everything that can be read, built and refused before the first call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

from driftlab.config.decisions import split_task
from driftlab.config.validation import build_plugin, build_section
from driftlab.core import credentials
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import canonical_json, hash_json
from driftlab.core.records import Case, Tool, dataset_hash
from driftlab.core.settings import MAX_TRIALS, Settings
from driftlab.files.cases import Columns
from driftlab.files.row import Row
from driftlab.files.text import encoding_notes
from driftlab.files.tools import read_tools
from driftlab.providers.base import Provider
from driftlab.providers.own_system import OwnSystem
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.runner.model_call import ModelCall
from driftlab.runner.toolbox import Toolbox
from driftlab.stats.counting.metric_names import names_with
from driftlab.stats.counting.sequential import settled_by_repeats
from driftlab.tasks.agent import AgentTask
from driftlab.tasks.base import Task, Workload
from driftlab.tasks.case_task import CaseTask, Registry, Surroundings
from driftlab.tasks.reader import own_check, reader_settings
from driftlab.tracking.registry import fetch_prompt
from driftlab.workflows.run.jobs import Job, recorded_config
from driftlab.workflows.run.judge_calls import JudgeModel
from driftlab.workflows.run.provider_setup import build_provider, price_of, refuse_credentials
from driftlab.workflows.run.scorers import (
    columns_of,
    own_functions,
    require_a_judge_if_needed,
    require_fillable,
)


def plan_job(
    settings: Settings,
    registry: Registry = fetch_prompt,
    rows: Iterable[Row] | None = None,
    new_provider: Callable[[], Provider] | None = None,
) -> Job:
    """`rows` and `new_provider` stand in for task.cases and the provider of the settings."""
    refuse_credentials(settings)
    require_a_judge_if_needed(settings)
    if settings.judge_provider:
        JudgeModel.of(settings)
    _refuse_secrets("A setting", canonical_json(recorded_config(settings)))
    check_gates(settings)
    # A mistyped key should not wait for a corpus to be indexed.
    provider = new_provider() if new_provider else build_provider(settings)
    price = price_of(settings, provider)
    functions = own_functions(settings)
    columns = provider.columns if isinstance(provider, OwnSystem) else Columns()
    own, decisions = split_task(settings.task)
    task = build_plugin("task", own, Task)
    with encoding_notes() as encodings:
        around = Surroundings(
            replace(columns, segments=settings.segments, scored=columns_of(functions)),
            rows,
            registry,
        )
        workload, tools = _prepare(task, around, settings)
    settings = settings.model_copy(update={"task": settings.task | _absolute_paths(task)})
    inputs = {name: str(digest) for name, digest in workload.inputs.items()}
    inputs["dataset_hash"] = dataset_hash(workload.cases)
    reader, cases = reader_settings(task, decisions, tools, settings.locale), tuple(workload.cases)
    require_fillable(functions, cases)
    subject = _subject(settings, cases, task.name, tools, new_provider)
    max_steps = task.max_steps if isinstance(task, AgentTask) else None
    if max_steps and isinstance(provider, OwnSystem):
        raise DriftlabError(
            f"task=agent runs the loop over a model, and your {provider.kind} runs its own. Use "
            "task=prompt with task.tools, and have it return its list of messages."
        )
    subject = replace(subject, new_toolbox=toolbox_for(settings, tools if max_steps else ()))
    notes = (*encodings.values(), *workload.warnings)
    planned = (
        settings,
        subject,
        cases,
        inputs,
        task.name,
        reader,
        own_check(reader) or task.check,
        notes,
    )
    return Job(*planned, max_steps=max_steps, price=price)


def _prepare(
    task: Task, around: Surroundings, settings: Settings
) -> tuple[Workload, tuple[Tool, ...]]:
    retriever = build_section("retriever", settings.retriever, RetrieverSettings)
    if not isinstance(task, CaseTask):
        workload = task.prepare(retriever)
        _require_fields(workload.cases, (*around.columns.inputs, *around.columns.segments))
        return workload, ()
    task.surroundings = around
    tools = read_tools(task.tools_file) if task.tools_file else ()
    workload = task.prepare(retriever)
    task.surroundings = Surroundings()  # the task is pickled, for its `check`
    inputs = {**workload.inputs, **tool_inputs(tools)}
    return Workload(workload.cases, inputs, (*task.notes, *workload.warnings)), tools


def _require_fields(cases: Sequence[Case], names: Sequence[str]) -> None:
    for case, name in ((c, n) for c in cases for n in names if n not in c.fields):
        raise DriftlabError(f"Case {case.id} has no '{name}'. Have your task put it in `fields`.")


def tool_inputs(tools: Sequence[Tool]) -> dict[str, str]:
    marked = [asdict(tool) | {"writes": bool(tool.writes)} for tool in tools]
    return {"tools_hash": hash_json(marked)} if tools else {}


def _absolute_paths(task: Task) -> dict[str, str]:
    paths = {f.name: getattr(task, f.name) for f in fields(task) if f.init}
    if isinstance(task, CaseTask) and task.template_file:
        paths["template"] = task.template_file
    return {name: str(path) for name, path in paths.items() if isinstance(path, Path)}


def toolbox_for(settings: Settings, tools: Sequence[Tool]) -> Callable[[], Toolbox]:
    file = settings.task.get("tools") if tools else None
    return partial(Toolbox, tools, file and str(Path(file).parent))


def varied(job: Job, settings: Settings, cases: Sequence[Case]) -> Job:
    """The same task, with other settings and cases, and only the first call of each trial."""
    cases = [replace(case, turns=()) for case in cases]
    return replace(
        job,
        settings=settings,
        subject=_subject(settings, cases, job.task_name, job.reader.tools),
        max_steps=None,
        cases=tuple(cases),
        inputs={**job.inputs, "dataset_hash": dataset_hash(cases)},
        notes=(),
    )


def _subject(
    settings: Settings,
    cases: Sequence[Case],
    task_name: str,
    tools: tuple[Tool, ...],
    new_provider: Callable[[], Provider] | None = None,
) -> ModelCall:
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
    subject = ModelCall.of(
        new_provider or partial(build_provider, settings),
        cases,
        settings,
        tools,
        split_task(settings.task)[1],
    )
    for case in cases:
        kept = canonical_json([case.expected, case.turns, case.fields, case.details.get("columns")])
        _refuse_secrets(f"Case {case.id}", subject.requests[case.id].body + case.prompt + kept)
    return subject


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
