"""The rules by which `CrossProviderValidator` finds two outputs consistent."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from driftlab.answers.json_text import parse_json
from driftlab.answers.reading import read_answer, read_json
from driftlab.answers.sql_comparison import normalized_query
from driftlab.answers.sql_given_results import as_result
from driftlab.answers.sql_reply import extract_query
from driftlab.answers.text import normalize, unwrap
from driftlab.core.hashing import canonical_json
from driftlab.core.records import Answer, Variant
from driftlab.scoring.level import Context
from driftlab.stats.between_runs import consistency
from driftlab.stats.counting.similarity import similarity

MIN_SIMILARITY = 0.95


def read_output(task_type: str, text: str, result: Any, decision_field: str | None) -> Answer:
    if task_type == "summary":
        return read_json(text, decision_field)[0]
    if task_type != "sql":
        return read_answer(text)
    if (query := extract_query(text)) is None:
        return Answer(None, details={"error": "The reply holds no SQL query."})
    answer = Answer(query, decides=True, details={"query": query})
    if result is None:
        return answer
    if (rows := as_result(result)) is None:
        return Answer(None, details={"query": query, "error": str(result)})
    return replace(answer, result=rows)


def describe_difference(what: str, a: Iterable[str], b: Iterable[str]) -> str:
    ours, theirs = (", ".join(side)[:200] or "none" for side in (a, b))
    return f"The {what} differ: {ours} against {theirs}."


def why_inconsistent(
    task_type: str, a: Variant | None, b: Variant | None, context: Context
) -> list[str]:
    """Why two replies are not consistent: the levels must find them the same, and text be alike."""
    if a is None or b is None:
        return ["An output is missing or blank."]
    if a.answer.value is None or b.answer.value is None:
        error = a.answer.details.get("error") or b.answer.details.get("error")
        return [f"A query gave no result: {error}" if task_type == "sql" else str(error)]
    if task_type == "sql" and (a.answer.result is None or b.answer.result is None):
        is_one_query = normalized_query(a.answer.value) == normalized_query(b.answer.value)
        cause = "The queries differ, and cannot be compared without the results of both."
        return [] if is_one_query else [cause]
    if task_type == "summary" and not (a.answer.schema_valid and b.answer.schema_valid):
        return ["An output is not strictly valid JSON, or does not fit the schema."]
    same, why = consistency(a, b, context)
    reasons = [] if same else [why if same is False else f"Undecided: {why}"]
    for what in ("figures", "citations") if same is not False and task_type != "sql" else ():
        ours, theirs = getattr(a.answer, what), getattr(b.answer, what)
        reasons += [describe_difference(what, ours, theirs)] if ours != theirs else []
    if (
        task_type != "sql"
        and (score := similarity(*(_comparable(v.text) for v in (a, b)))) < MIN_SIMILARITY
    ):
        reasons.append(f"Similarity is {math.floor(score * 1000) / 1000}, below {MIN_SIMILARITY}.")
    return reasons


def _comparable(text: str) -> str:
    """Layout, reasoning and the order of JSON keys neither help nor harm similarity."""
    parsed = parse_json(unwrap(text))
    return canonical_json(parsed.value) if parsed else normalize(text)
