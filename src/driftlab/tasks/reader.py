"""Parse a run's outputs into answers, using its task and then the user's decision settings."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any

from driftlab.answers.decisions import find_choice, find_decision
from driftlab.answers.expected import CORRECT, WRONG, Mark, mark_json, parse_expected, with_mark
from driftlab.answers.json_edits import counted_value, settings_for_turn
from driftlab.answers.json_text import leaves, parse_json, recover_json, text_beside_json
from driftlab.answers.question import Question
from driftlab.answers.reading import read_answer, read_value
from driftlab.answers.scores import as_score, band_of, find_score
from driftlab.answers.text import unwrap, without_courtesies
from driftlab.answers.tolerance import is_close
from driftlab.answers.typography import strip_markup
from driftlab.answers.writes import counted_actions, find_writes, labelled_action
from driftlab.core.dotted_names import ROOT
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import scalar_text
from driftlab.core.reasoning import final_text
from driftlab.core.records import (
    Answer,
    Case,
    CaseResult,
    DecisionSettings,
    Output,
    ReaderSettings,
    Run,
    Span,
    Tool,
    Trial,
    UserTurn,
    Variant,
)
from driftlab.tasks.agent import AgentTask
from driftlab.tasks.base import Task
from driftlab.tasks.prompt import PromptTask
from driftlab.tasks.rag import RagTask
from driftlab.tasks.sql import SqlTask
from driftlab.tasks.summary import SummaryTask

ReplyChecker = Callable[[Case, str, float], Answer]

_READER_KINDS: Mapping[type, Any] = {
    PromptTask: "prompt",
    AgentTask: "prompt",
    RagTask: "rag",
    SummaryTask: "summary",
    SqlTask: "sql",
}
# These `Answer` fields describe the whole reply, even with `ignore_fields`. They include the
# figures, since `factual_drift` flags a changed figure wherever it is.
_WHOLE_REPLY_FIELDS = (
    *("figures", "citations", "decides", "decision", "details"),
    *("schema_valid", "citation_accuracy", "correct", "exact", "unproven"),
)
_EMPTY_ANSWER = Answer("", kind="text")
_YES_OR_NO = {"true": "yes", "false": "no"}


def reader_settings(
    task: Task, decisions: DecisionSettings, tools: tuple[Tool, ...] = (), locale: str | None = None
) -> ReaderSettings:
    """Collect the settings that say how replies are parsed. `task` must already be prepared."""
    schema = task.schema_text if isinstance(task, SummaryTask) else None
    if schema and decisions.decision_field:
        _require_field(schema, decisions.decision_field)
    return ReaderSettings(_READER_KINDS.get(type(task), "plugin"), schema, decisions, tools, locale)


def checker_from_settings(settings: ReaderSettings) -> ReplyChecker | None:
    """Rebuild the task's `check` from stored settings, or return None if they are not enough."""
    if settings.kind == "summary" and settings.json_schema:
        return partial(SummaryTask.with_schema(settings.json_schema).check, settings=settings)
    check = {"prompt": PromptTask().check, "rag": RagTask().check}.get(settings.kind)
    return check and partial(check, settings=settings)


def read_outputs(run: Run, check: ReplyChecker | None = None) -> Run:
    """Return `run` with each distinct output parsed as `run.info.reader` specifies.

    Recorded timings and similarity scores are kept. If `check` is not given and cannot be rebuilt,
    the task's recorded answers are reused.
    """
    settings, tolerance_pct = run.info.reader, run.info.tolerance_pct
    check = check or checker_from_settings(settings)

    def read_case(result: CaseResult) -> CaseResult:
        recorded = {variant.text: variant for variant in result.variants.values()}
        variants = {}
        read_turn = cache(partial(_read_turn, settings=settings))
        # In an imported log the user's turns may differ between trials. Replies to different turns
        # cannot be compared.
        scripted = len({_user_turns(trial) for trial in result.replies if trial.output}) == 1
        comparable = None if scripted else _count_comparable_turns(result.replies)
        for output, trial in {o: t for t in result.trials if (o := t.output)}.items():
            actions = counted_actions(output, trial, settings, scripted) if output.actions else []
            previous = recorded.get(output.text)
            started, clock = time.time(), time.perf_counter()
            if output.actions and not final_text(output.text):
                answer = _tool_only_answer(result.case, settings)
            elif check:
                answer = check(result.case, output.text, tolerance_pct)
                answer = _coerce_types(answer) if settings.kind == "plugin" else answer
            else:
                answer = previous.answer if previous else Answer(None)
            answer = _with_decisions(answer, result.case, output, settings, tolerance_pct)
            score = find_score(output, settings) if settings.decisions.has_score else None
            if settings.decisions.has_score:
                answer = _with_score(answer, score, result.case, settings, tolerance_pct)
            span = Span(round(started, 6), round(1000 * (time.perf_counter() - clock), 3))
            variants[output] = Variant(
                output,
                answer,
                previous.validation if previous else span,
                previous.semantic_similarity if previous else None,
                find_writes(actions, settings.tools),
                settings.decisions.declared,
                tuple(map(read_turn, output.earlier[:comparable], count(1))),
                any(tool.may_write for tool in settings.tools),
                tuple(map(labelled_action, actions)),
                read_turn("\n".join(output.asides)) if output.asides else None,
                same.checks if (same := result.variants.get(output)) else None,
                score,
            )
        # A judgement refers to variants by index, so it is valid only for the same variants.
        judgements = result.judgements if variants.keys() == result.variants.keys() else {}
        kept = {name: found for name, found in judgements.items() if found.judge}
        return replace(result, variants=variants, judgements=kept)

    return run.with_results(map(read_case, run.cases_and_forms))


def _read_turn(text: str, turn: int = 0, *, settings: ReaderSettings) -> Answer:
    """Read an earlier reply, or what an agent said between its calls."""
    if not final_text(text):
        return _EMPTY_ANSWER
    answer = read_answer(text, question=Question(locale=settings.locale))
    settings = replace(settings, decisions=settings_for_turn(settings.decisions, turn))
    return _with_counted_value(answer, text, settings)


def _user_turns(trial: Trial) -> tuple[str, ...]:
    return tuple(step.said for step in trial.steps if isinstance(step, UserTurn))


def _count_comparable_turns(trials: Sequence[Trial]) -> int:
    """Count the leading replies for which most trials have had the same user turns."""
    scripts = [(_user_turns(t), isinstance(t.steps[0], UserTurn)) for t in trials if t.output]
    for turn in range(max((len(said) for said, _ in scripts), default=0) + 1):
        alike = Counter(said[: turn + has_opening] for said, has_opening in scripts)
        if 2 * max(alike.values(), default=0) <= len(scripts):
            break
    return turn


def _tool_only_answer(case: Case, settings: ReaderSettings) -> Answer:
    """Return the answer of a reply that only calls tools. It matches no expected text."""
    valid = False if settings.kind == "summary" else None
    mark = None if case.expected is None else False
    return replace(_EMPTY_ANSWER, schema_valid=valid, correct=mark, exact=mark)


def _coerce_types(answer: Answer) -> Answer:
    """Coerce a plug-in's answer to the types that bundles store, such as a list to a tuple."""

    def optional(kind: type, value: Any) -> Any:
        return None if value is None else kind(value)

    result = answer.result and replace(
        answer.result,
        columns=tuple(answer.result.columns),
        rows=tuple(map(tuple, answer.result.rows)),
    )
    return replace(
        answer,
        value=optional(str, answer.value),
        result=result,
        figures=tuple(map(str, answer.figures)),
        citations=tuple(map(str, answer.citations)),
        decides=bool(answer.decides),
        decision=optional(str, answer.decision),
        schema_valid=optional(bool, answer.schema_valid),
        citation_accuracy=optional(float, answer.citation_accuracy),
        correct=optional(bool, answer.correct),
        exact=optional(bool, answer.exact),
    )


def _with_decisions(
    answer: Answer, case: Case, output: Output, settings: ReaderSettings, tolerance_pct: float
) -> Answer:
    decisions = settings.decisions
    answer = _with_counted_value(answer, output.text, settings)
    if not decisions.has_label:
        return answer
    decision = find_decision(output, decisions)
    answer = replace(answer, decides=True, decision=decision)
    expected = parse_expected(case.expected)
    graded_by_task = settings.kind in ("sql", "plugin") and answer.correct is not None
    if expected is None or isinstance(expected, dict) or graded_by_task:
        return answer
    if decisions.choices:
        wanted = expected if isinstance(expected, list) else [expected]
        labels = {_as_label(item, decisions.choices) for item in wanted} - {None}
        if not labels:
            return answer
        return with_mark(answer, Mark(decision in labels), exact=decision in labels)
    if decision is None:
        return with_mark(answer, WRONG, exact=False)
    # Whole numbers here are codes or grades, so no tolerance applies.
    is_a_code = scalar_text(expected).strip().isdecimal() and decision.isdecimal()
    value = found.value if (found := parse_json(decision)) else decision
    value = value if isinstance(value, dict | list) else decision
    is_unordered = decisions.decision_field in (decisions.unordered or ())
    question = Question(locale=settings.locale, unordered=(ROOT,) if is_unordered else ())
    mark = mark_json(value, expected, None if is_a_code else tolerance_pct, question)
    return with_mark(answer, mark, exact=mark_json(value, expected, None, question) == CORRECT)


def _with_score(
    answer: Answer, score: float | None, case: Case, settings: ReaderSettings, tolerance_pct: float
) -> Answer:
    """Add the score's band to the decision, and check a numeric `expected` against the score."""
    decisions, thresholds = settings.decisions, settings.decisions.thresholds
    if thresholds:
        parts = [answer.decision] if answer.decides else []
        parts.append(None if score is None else band_of(score, thresholds))
        decision = None if None in parts else "; ".join(map(str, parts))
        answer = replace(answer, decides=True, decision=decision)
    expected = as_score(case.expected, settings.locale)
    graded_by_task = settings.kind in ("sql", "plugin") and answer.correct is not None
    if expected is None or decisions.has_label or graded_by_task:
        return answer
    if score is None:
        return with_mark(answer, WRONG, exact=False)
    if thresholds:
        is_correct = band_of(score, thresholds) == band_of(expected, thresholds)
    else:
        is_correct = is_close(score, expected, tolerance_pct)
    return with_mark(answer, Mark(is_correct), exact=is_close(score, expected))


def _with_counted_value(answer: Answer, text: str, settings: ReaderSettings) -> Answer:
    """Apply `task.ignore_fields` and `task.unordered` to the answer, if the reply holds JSON."""
    is_edited = settings.decisions.ignore_fields or settings.decisions.unordered
    if not (is_edited and answer.value and answer.result is None):
        return answer
    # For a plug-in, this edits the answer that it parsed, and not the reply.
    text = str(answer.value) if settings.kind == "plugin" else unwrap(final_text(text))
    if not (parsed := recover_json(text)):
        return answer
    kept = counted_value(parsed.value, settings.decisions)
    # A list that was in order already must be read just as one that had to be sorted.
    if kept == parsed.value and not settings.decisions.unordered:
        return answer
    if settings.kind != "summary" and (prose := _prose_beside_json(text)):
        kept = [prose, kept]
    if not isinstance(kept, dict | list):
        return answer
    has_a_value = any(not isinstance(leaf, dict | list) for _, leaf in leaves(kept))
    is_emptied = not has_a_value and kept != parsed.value
    rest = Answer(None) if is_emptied else read_value(kept)
    rest = replace(rest, kind="exact") if answer.kind == "exact" else rest
    return replace(rest, **{name: getattr(answer, name) for name in _WHOLE_REPLY_FIELDS})


def _prose_beside_json(text: str) -> str:
    """Return it as a string of sentence length, which is compared as prose and not as a label."""
    prose = text_beside_json(text)
    prose = prose if "```" in prose else without_courtesies(strip_markup(prose))
    return "" if prose in ("", "{…}") else f"Beside its JSON, it says:\n{prose}"


def _as_label(expected: Any, choices: Sequence[str]) -> str | None:
    text = scalar_text(expected)
    return find_choice(text, choices) or find_choice(_YES_OR_NO.get(text.lower(), ""), choices)


def _require_field(schema_text: str, field: str) -> None:
    """Reject a field that the schema lacks, or every pair would count as a flipped decision."""
    schema = json.loads(schema_text)
    names = list(schema.get("properties", ())) if isinstance(schema, dict) else []
    mentioned = (json.dumps(name, ensure_ascii=False) for name in (field.partition(".")[0], field))
    if names and not any(name in schema_text for name in mentioned):
        raise DriftlabError(
            f"task.decision_field is '{field}', which the schema does not have. "
            f"Choose one of: {', '.join(names)}."
        )
