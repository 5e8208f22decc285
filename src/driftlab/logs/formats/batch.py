"""The output of OpenAI's or Anthropic's batch API, joined to its input on `custom_id`."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.files.cases import PROMPT_FIELDS
from driftlab.files.row import Row
from driftlab.logs.record import LogRecord
from driftlab.logs.requests import request_fields
from driftlab.protocols.autodetect import read_any_response
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of

_REQUEST, _OUTCOME = ("body", "params"), ("response", "result", "error")
_NO_INPUT = (
    "A batch's output holds no prompts, and no input file that was given has this custom_id. "
    "Give the batch's input file too."
)


def recognises(row: Row) -> bool:
    is_line = "customid" in row.fields and row.find((*_REQUEST, *_OUTCOME))[0]
    return bool(is_line) and not row.find((*PROMPT_FIELDS, "messages", "case_id"))[0]


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    requests: dict[str | None, Row] = {}
    results = []
    for row in rows:
        if row.find(_REQUEST)[0]:
            first = requests.setdefault(row.label("custom_id"), row)
            if _body(first) != _body(row):
                raise row.error(
                    f"its custom_id has another request at {first.path}, line {first.line}. "
                    "Analyze each batch on its own, with its input."
                )
        if row.find(_OUTCOME)[0]:
            results.append(row)
    if not results:
        raise next(iter(requests.values())).error(
            "this is a batch's input, which holds no replies. Give its output file too."
        )
    outcomes = list(map(_outcome, results))
    answered = {row.label("custom_id") for row in results}
    # Without the input file, `custom_id` can identify a case only if some id has several replies.
    by_id = not requests and (
        len(answered) < len(results)
        or any(len(read_any_response(found["response"]) or ()) > 1 for found in outcomes)
    )
    for row, outcome in zip(results, outcomes, strict=True):
        request = requests.get(id_ := row.label("custom_id"))
        fields = request_fields(_body(request)) if request else {"case_id": id_ if by_id else None}
        source = row.nested((request or row).as_written() | row.as_written())
        yield LogRecord(source, fields | outcome, row.label("id"), missing_prompt_advice=_NO_INPUT)
    for id_, request in requests.items():
        if id_ not in answered:
            error = "The batch's output has no line for it. Give its error file too."
            yield LogRecord(request, request_fields(_body(request)) | {"error": error})


def _body(row: Row) -> Any:
    return parse_if_structured(row.find(_REQUEST)[1])


def _outcome(row: Row) -> Fields:
    if result := fields_of(parse_if_structured(row.find(["result"])[1])):  # Anthropic's
        problem = None if "message" in result else result.get("error") or result.get("type")
        return {"response": result.get("message", result), "error": problem}
    return {
        "response": parse_if_structured(row.find(["response"])[1]) or None,
        "error": row.text("error"),
    }
