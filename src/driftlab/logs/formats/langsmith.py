"""LangSmith's runs, as `list_runs` and its exports give them, and an experiment's table."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.core.records.trials import CALLS_LEFT_OUT
from driftlab.files.row import Row
from driftlab.files.timestamps import epoch_seconds
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.tracing.traces import trace_records, traces_of
from driftlab.protocols.messages import chat_messages, parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.span_conventions import Kind, Operation
from driftlab.protocols.spans import TraceSpan
from driftlab.protocols.transcripts import read_transcript

MARKER_FIELDS = ("run_type", "reference_outputs", "execution_time")
# A data frame of an experiment has a column for each field of these, as in `inputs.question`.
_PREFIXES = {"inputs": "inputs", "outputs": "outputs", "reference_outputs": "reference"}
_KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "chain": "app"}


def recognises(row: Row) -> bool:
    is_a_run = row.label("run_type") in (*_KINDS, "retriever", "embedding", "prompt", "parser")
    is_a_frame = all(row.find([name])[0] for name in ("execution_time", "example_id"))
    return (is_a_frame and bool(_columns_of(row, "inputs"))) or bool(
        (is_a_run or row.find(["reference_outputs"])[0]) and row.find(["inputs"])[0]
    )


def _columns_of(row: Row, name: str) -> Fields:
    found = {}
    for column in row.names if name in _PREFIXES else ():
        prefix, _, field = column.strip().partition(".")
        if field and prefix.lower() == _PREFIXES[name] and row.text(column):
            found[field] = parse_if_structured(row.find([column])[1])
    return found


def read(rows: Iterable[Row]) -> Iterator[LogRecord | LeftOut]:
    traces = traces_of((row, span) for row in rows for span in _spans(row, None))
    for trace in traces:
        for root in trace.roots[:1]:
            expected = list(fields_of(root.attributes["reference_outputs"]).values())
            trace.expected = expected[0] if len(expected) == 1 else None
        named = {id_ for span in trace.spans for id_ in items_of(span.attributes["child_run_ids"])}
        # Tokens are those of model calls, so a run that counts some has such a run inside it.
        lacks_calls = len(trace.spans) == 1 and trace.spans[0].attributes["counts_inner_tokens"]
        if lacks_calls or named - {span.id for span in trace.spans}:
            yield LeftOut(f"{CALLS_LEFT_OUT}, as the export lacks their child runs")
    yield from trace_records(traces)


def _spans(run: Row, parent: TraceSpan | None) -> Iterator[TraceSpan]:
    def cell(name: str) -> Any:
        return parse_if_structured(run.find([name])[1]) or _columns_of(run, name) or None

    metadata = fields_of(fields_of(cell("extra")).get("metadata")) | fields_of(cell("metadata"))
    operation = _operation(
        run.label("run_type") or "chain", cell("inputs"), cell("outputs"), metadata
    )
    is_unfinished = run.label("status") == "pending" or not (
        cell("outputs") or run.text("end_time")
    )
    id_ = run.label("id") if run.text("run_type") else None  # a table's is that of its example
    tokens = run.label("total_tokens") or ""
    columns = run.as_written() if _columns_of(run, "inputs") else {}  # for the flags that name them
    span = TraceSpan(
        trace=run.label("trace_id") or (parent.trace if parent else id_),
        id=id_,
        parent=run.label("parent_run_id") or (parent.id if parent else None),
        name=run.label("name") or "",
        started=epoch_seconds(cell("start_time")),
        ended=epoch_seconds(cell("end_time")),
        error=run.text("error") or ("The run is unfinished." if is_unfinished else None),
        attributes={
            **columns,
            "metadata": metadata,
            "reference_example_id": run.label("reference_example_id"),
            "reference_outputs": cell("reference_outputs"),
            "child_run_ids": cell("child_run_ids"),
            "counts_inner_tokens": operation.kind == "app" and bool(tokens.strip("0.")),
        },
        operation=operation,
    )
    yield span
    for child in items_of(cell("child_runs")):
        yield from _spans(run.nested(fields_of(child)), span)


def _operation(run_type: str, inputs: Any, outputs: Any, metadata: Fields) -> Operation:
    if fields_of(outputs).keys() == {"output"}:  # how a value that is no object is logged
        outputs = outputs["output"]
    if (kind := _KINDS.get(run_type)) != "model":
        is_a_message = kind == "tool" and fields_of(outputs).get("type") == "tool"
        return Operation(kind, inputs, outputs.get("content") if is_a_message else outputs)
    request = {
        "model": metadata.get("ls_model_name"),
        "temperature": metadata.get("ls_temperature"),
    }
    match inputs:  # LangChain logs a batch of one
        case {"messages": [list(messages)]} | {"prompts": [messages]}:
            inputs = {"messages": messages}
    inputs = inputs and request | fields_of(inputs)
    match outputs:
        case {"generations": [list(samples)]}:
            said = (
                s.get("message") or {"role": "assistant", "content": s.get("text")}
                for s in map(fields_of, samples)
            )
            received = chat_messages(list(said)) or []
            return Operation(
                kind, inputs, received, replies=[read_transcript([m]) for m in received]
            )
    return Operation(kind, inputs, outputs)
