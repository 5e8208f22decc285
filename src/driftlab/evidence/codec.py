"""Records to and from the JSON of a bundle's files, other than the trace."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from driftlab.evidence.layout import FORMAT_VERSION
from driftlab.hashing import hash_text
from driftlab.records import (
    Answer,
    Case,
    Message,
    RunInfo,
    Snippet,
    Span,
    SqlResult,
    Variant,
    WireRequest,
)

Json = dict[str, Any]

_ANSWER_FIELDS = [field.name for field in fields(Answer)]


def info_to_json(info: RunInfo) -> Json:
    values = asdict(info)
    del values["config"]  # it has a file of its own
    return {"format_version": FORMAT_VERSION, **values}


def info_from_json(values: Mapping[str, Any], config: Json) -> RunInfo:
    known = {key: value for key, value in values.items() if key != "format_version"}
    sequences: Json = {name: tuple(values[name]) for name in ("resumes", "notes")}
    return RunInfo(**known | sequences, config=config)


def case_to_json(case: Case, request: WireRequest | None) -> Json:
    return {
        "id": case.id,
        "prompt": case.prompt,
        "expected": case.expected,
        "request_hash": request.hash if request else None,
        "messages": [{"role": m.role, "content": m.content} for m in case.messages],
        "snippets": [snippet._asdict() for snippet in case.snippets],
        "retrieval": _span_to_json(case.retrieval),
        "details": dict(case.details),
    }


def case_from_json(values: Json) -> Case:
    return Case(
        id=values["id"],
        prompt=values["prompt"],
        messages=tuple(Message(**message) for message in values["messages"]),
        expected=values["expected"],
        snippets=tuple(Snippet(**snippet) for snippet in values["snippets"]),
        retrieval=_span_from_json(values["retrieval"]),
        details=values["details"],
    )


def request_to_json(request: WireRequest) -> Json:
    return {"request_hash": request.hash, **asdict(request)}


def request_from_json(values: Json) -> WireRequest:
    return WireRequest(values["path"], values["body"], values["model_in_path"])


def answer_to_json(answer: Answer) -> Json:
    values = {name: getattr(answer, name) for name in _ANSWER_FIELDS}
    if result := answer.result:
        values["result"] = {
            "columns": result.columns,
            "rows": result.rows,
            "ordered": result.ordered,
        }
    return values


def answer_from_json(values: Json) -> Answer:
    # A case's replies mostly share these, so keep one copy of each.
    restored: Json = {
        name: tuple(map(sys.intern, values[name])) for name in ("figures", "citations", "stances")
    }
    restored["result"] = values["result"] and SqlResult(
        tuple(values["result"]["columns"]),
        tuple(map(tuple, values["result"]["rows"])),
        values["result"]["ordered"],
    )
    return Answer(**values | restored)


def variant_to_json(case_id: str, variant: Variant) -> Json:
    return {
        "case_id": case_id,
        "response_hash": hash_text(variant.text),
        "answer": answer_to_json(variant.answer),
        "validation": _span_to_json(variant.validation),
        "semantic_similarity": variant.semantic_similarity,
    }


def variant_from_json(values: Json, text: str) -> Variant:
    answer = answer_from_json(values["answer"])
    return Variant(
        text, answer, _span_from_json(values["validation"]), values["semantic_similarity"]
    )


def _span_to_json(span: Span | None) -> Json | None:
    return None if span is None else {"started": span.started, "duration_ms": span.duration_ms}


def _span_from_json(values: Json | None) -> Span | None:
    return None if values is None else Span(**values)
