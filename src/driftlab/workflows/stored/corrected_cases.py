"""Reads a corrected file of cases for a stored run, and refuses any whose input has changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.config.validation import build_section
from driftlab.core.errors import DriftlabError
from driftlab.core.names import OPTION_ORDER
from driftlab.core.phrases import scalar_text, some_of
from driftlab.core.records import Case, CaseResult, Run, RunInfo
from driftlab.core.settings import Settings
from driftlab.files.answer_keys import read_answer_key
from driftlab.files.case_messages import message_text
from driftlab.files.cases import Columns
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import CaseSource
from driftlab.tasks.case_task import CaseTask
from driftlab.tasks.forms import Perturbations
from driftlab.tasks.prompt import PromptTask
from driftlab.tasks.reader import ReplyChecker
from driftlab.tasks.sql import SqlTask
from driftlab.tracking.prompt_registry import fetch_prompt

# The settings of a task that say how its cases are read, and how its queries are run.
_OF_CASES = ("template", "send", "files", "limit")
_OF_QUERIES = ("database", "timeout_s", "max_rows", "max_memory_mb", "now")
FILE_KEYS = ("cases", "template", "database")  # which may be given again
_NEW_RUN = "Rescoring sends nothing, so restore the input, or start a new run."


def with_corrected_cases(
    run: Run, settings: Settings, scored: Sequence[str]
) -> tuple[Run, ReplyChecker | None]:
    """Return the run with any `task.cases`, and the check of its task if that runs queries."""
    info, given = run.info, {k: v for k in FILE_KEYS if (v := settings.task.get(k))}
    is_sql = info.reader.kind == "sql"
    keeps_its_marks = info.reader.kind in ("sql", "plugin")
    is_marked_anew = bool(given) or info.tolerance_pct != settings.tolerance_pct
    if not ("cases" in given or (keeps_its_marks and is_marked_anew)):
        return run, None
    if info.reader.kind == "plugin":
        raise DriftlabError(
            "This run's replies were checked by a task of your own, which is never run from a "
            "bundle. Give the check as checks.correct=module:function, or start a new run."
        )
    if not is_sql and "cases" in given:
        columns = {name for result in run.cases for name in result.case.fields}
        path = Path(given["cases"]).expanduser()
        if key := read_answer_key(path, [*columns, *settings.segments, *scored]):
            return _corrected(run, _cases_of_key(run, key)), None
    stored = info.settings.get("task", {"send": []})
    names = (*(_OF_CASES if "cases" in given else ()), *(_OF_QUERIES if is_sql else ()))
    values = {name: stored[name] for name in names if stored.get(name) is not None} | given
    values |= {} if "cases" in given else {"prompt": "?"}
    task: CaseTask = build_section("task", values, SqlTask if is_sql else PromptTask)
    source = _source(run, settings, scored) if "cases" in given else CaseSource()
    workload = task.load_workload(source, RetrieverSettings())
    if is_sql and workload.inputs["database_hash"] != info.inputs["database_hash"]:
        raise DriftlabError(
            "The database has changed since the run. Give it as task.database=FILE."
        )
    if "cases" in given:
        run = _with_notes(_corrected(run, workload.cases), workload.warnings)
    return run, task.check if is_sql else None


def _cases_of_key(run: Run, key: Mapping[str, Any]) -> list[Case]:
    """Return the stored cases that `key` names, each with its expected answer from there."""
    sent = {result.case.id: result.case for result in run.cases_and_forms}
    if unknown := [case_id for case_id in key if case_id not in sent]:
        raise DriftlabError(
            f"The run has no case {some_of(unknown)}. Its cases are: {some_of(list(sent))}."
        )
    if any(case.form and case.form.perturbation == OPTION_ORDER for case in sent.values()):
        raise DriftlabError(
            "This run reordered its options, and `expected` must follow them. Give the whole cases."
        )
    return [replace(sent[case_id], expected=expected) for case_id, expected in key.items()]


def _source(run: Run, settings: Settings, scored: Sequence[str]) -> CaseSource:
    """Read the columns that the stored cases have, and make their forms as they were made."""
    config = run.info.settings
    taken = dict.fromkeys(
        name for r in run.cases for name in r.case.fields if name not in r.case.files
    )
    added = [name for name in (*scored, *settings.segments) if name not in taken]
    built_in = [name for name in config.get("perturb", ()) if name == OPTION_ORDER]
    perturbations = Perturbations(built_in, swaps=config.get("swap", {}))
    columns = Columns(optional=tuple(taken), scored=tuple(added))
    return CaseSource(columns, None, fetch_prompt, perturbations)


def _corrected(run: Run, cases: Sequence[Case]) -> Run:
    sent = {result.case.id: result.case for result in run.cases_and_forms}
    prompts = Counter(result.case.prompt for result in run.cases)
    by_prompt = {r.case.prompt: r.case for r in run.cases if prompts[r.case.prompt] == 1}
    found, kept = dict[str, Case](), list[str]()
    for case in cases:
        old = sent.get(case.id) or (None if case.form else by_prompt.get(case.prompt))
        if old is None and case.form:
            continue  # it was dropped, since it sent what its original did
        if old is None or old.id in found:
            raise DriftlabError(f"The case {case.id} was not sent in this run. {_NEW_RUN}")
        if changed := _changed_inputs(old, case, run.info):
            raise DriftlabError(
                f"Case {case.id} differs from what was sent, in its {some_of(changed)}. {_NEW_RUN}"
            )
        columns = {**old.details.get("columns", {}), **case.details.get("columns", {})}
        details = {**old.details, **case.details} | ({"columns": columns} if columns else {})
        expected = old.expected if case.expected is None else case.expected
        if case.expected is None and old.expected is not None:
            kept.append(old.id)
        found[old.id] = replace(old, expected=expected, details=details)

    def corrected(result: CaseResult) -> CaseResult:
        old = result.case
        case = found.get(old.id, old)
        first = found.get(old.form.original) if old.form and old.id not in found else None
        if first and old.expected == sent[first.id].expected:
            case = replace(old, expected=first.expected)
        if case.expected == old.expected:
            return replace(result, case=case)
        # A log's own marks were made against another answer.
        trials = tuple(replace(trial, correct=None) for trial in result.trials)
        return replace(result, case=case, trials=trials)

    notes = [f"A blank `expected` keeps its stored value, in: {some_of(kept)}."] if kept else []
    return _with_notes(run.with_results(map(corrected, run.cases_and_forms)), notes)


def _with_notes(run: Run, notes: Sequence[str]) -> Run:
    all_notes = tuple(dict.fromkeys((*run.info.notes, *notes)))
    return replace(run, info=replace(run.info, notes=all_notes))


def _changed_inputs(old: Case, new: Case, info: RunInfo) -> list[str]:
    def text(value: Any) -> str:
        return "" if value is None else scalar_text(value).strip()

    same = {
        "prompt": old.prompt == new.prompt,
        "turns": old.turns == new.turns,
        "messages": not old.messages or _has_same_messages(old, new, info),
        "files": _hashes(old) == _hashes(new),
        **{
            f"column {name}": text(value) == text(new.fields.get(name))
            for name, value in old.fields.items()
            if name not in old.files and (info.subject.called or name in new.fields)
        },
    }
    return [name for name, is_same in same.items() if not is_same]


def _has_same_messages(old: Case, new: Case, info: RunInfo) -> bool:
    """Compare what comes before the prompt. A task may put instructions and examples first."""
    before, now = ([(m.role, message_text(m)) for m in case.messages[:-1]] for case in (old, new))
    if info.reader.kind == "sql" or before == now:
        return True
    task = info.settings["task"]
    is_bare = not (task.get("system_prompt") or task.get("system_prompt_file") or info.max_steps)
    if info.reader.kind == "prompt" and is_bare:
        return False
    said = "\n\n".join(text for _, text in before)
    return all(f"\n\n{text}\n\n" in f"\n\n{said}\n\n" for _, text in now)


def _hashes(case: Case) -> dict[str, str]:
    return {name: file.hash for name, file in case.files.items()}
