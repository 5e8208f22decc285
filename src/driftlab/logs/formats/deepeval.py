"""The test runs that DeepEval saves."""

from collections.abc import Iterable, Iterator

from driftlab.answers.figures import lone_figure
from driftlab.files.row import Row, as_text
from driftlab.logs.record import LogRecord, with_defaults
from driftlab.protocols.envelopes import RESPONSE_FIELDS
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, hosted_failure, items_of
from driftlab.protocols.tool_calls import openai_call

_LISTS = ("testCases", "conversationalTestCases")
MARKER_FIELDS = ("testRunData", *_LISTS, "actual_output")


def recognises(row: Row) -> bool:
    return bool(
        row.find(MARKER_FIELDS[:-1])[0]
        or (row.find(["actual_output"])[0] and not row.find(RESPONSE_FIELDS)[0])
    )


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    for row in rows:
        if not row.find(MARKER_FIELDS[:-1])[0]:  # a dataset's row, whose every column is read
            reply = {"response": row.find(["actual_output"])[1]}
            yield LogRecord(with_defaults(row, reply), expected=row.text("expected_output"))
            continue
        run = row.nested(fields_of(row.find(["testRunData"])[1]) or row.as_written())
        cases = [fields_of(case) for name in _LISTS for case in items_of(run.find([name])[1])]
        settings = fields_of(run.find(["hyperparameters"])[1])
        for case in map(row.nested, cases):
            yield _record(case, settings.get("model"))


def _record(case: Row, model: object) -> LogRecord:
    fields: Fields = {"model": model or case.label("model"), "error": case.text("error")}
    if turns := [case.nested(fields_of(turn)) for turn in items_of(case.find(["turns"])[1])]:
        messages: list[Fields] = []
        for turn in turns:  # a message for each call, since their order counts
            messages += ({"role": "assistant", "tool_calls": [call]} for call in _calls(turn))
            messages.append({"role": turn.label("role"), "content": turn.text("content")})
        opening = next((m["content"] for m in messages if m["role"] == "user"), None)
        fields |= {"prompt": case.text("scenario") or opening, "response": messages}
    else:
        reply = case.find(["actual_output"])[1]
        fields |= {
            "prompt": case.find(["input"])[1],
            "response": reply,
            "tools_called": _with_traced_calls(_calls(case), case),
        }
    expected = case.text("expected_output")
    return LogRecord(case, fields, expected=expected, correct=_mark(case, expected))


def _mark(case: Row, expected: str | None) -> bool | None:
    """Return the metrics' verdict. They may be of anything, so they pass no wrong number."""
    success = case.find(["success"])[1]
    if not (isinstance(success, bool) and case.find(["metrics_data"])[1]):
        return None
    return None if success and expected and lone_figure(expected) else success


def _with_traced_calls(listed: list[Fields], case: Row) -> list[Fields]:
    """Return the tool spans of the case's trace, after the `listed` calls of tools with none."""
    spans = map(fields_of, items_of(case.find(["trace.tool_spans"])[1]))
    calls: list[tuple[int, str, str, Fields]] = []
    step, ends = 0, dict[str, str]()  # by parent. Its spans that overlap have no order
    for span in sorted(spans, key=lambda span: str(span.get("startTime"))):
        parent, name = str(span.get("parentUuid")), str(span.get("name"))
        step += str(span.get("startTime")) >= ends.get(parent, "")
        ends[parent] = max(ends.get(parent, ""), str(span.get("endTime") or ""))
        given, failure = span.get("input") or {}, hosted_failure(span)
        arguments = {"input": given} | failure if failure else given
        calls.append((step, name, as_text(given), openai_call(None, name, arguments)))
    traced = {name for _, name, *_ in calls}
    untraced = [call for call in listed if call["function"]["name"] not in traced]
    return untraced + [call for *_, call in sorted(calls, key=lambda each: each[:-1])]


def _calls(holder: Row) -> list[Fields]:
    listed = items_of(parse_if_structured(holder.find(["tools_called"])[1]))
    calls = (holder.nested(fields_of(call)) for call in listed)
    return [
        {"function": {"name": c.label("name"), "arguments": c.find(["input_parameters"])[1] or {}}}
        for c in calls
    ]
