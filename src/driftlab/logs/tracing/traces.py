"""Finds the trials in a trace. Each is an application's answer or a model's agent loop."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from driftlab.core.records import Step
from driftlab.files.row import Row
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.requests import prompt_text, request_fields
from driftlab.logs.tracing.steps import action_of_span, agent_loops, steps_from_spans
from driftlab.protocols.app_spans import app_spans
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields
from driftlab.protocols.spans import TraceSpan

_NO_CONTENT = (
    "Its spans do not hold the messages, which OpenTelemetry records only on request. Set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, and record them again."
)
_LABELS = ("model", "temperature")
_STEP_KINDS = ("model", "tool")


class Trace:
    """The spans of one trace, as a tree."""

    def __init__(self, source: Row, spans: Sequence[TraceSpan], expected: Any = None) -> None:
        self.source, self.spans, self.expected = source, spans, expected
        self._children = defaultdict(list)
        ids = {span.id for span in spans}
        for span in sorted(spans, key=_start):
            self._children[span.parent if span.parent in ids else None].append(span)
        self.roots = self._children[None]
        self._model_ancestors: set[str | None] = set()
        parents = {span.id: span.parent for span in spans}
        for above in (span.parent for span in spans if span.operation.kind == "model"):
            while above and above not in self._model_ancestors:
                self._model_ancestors.add(above)
                above = parents.get(above)

    def calls(self, answering: Collection[str]) -> list[LogRecord]:
        """Return one record per trial. `answering` names the spans with output in any trace."""
        outermost = self._outermost(self.roots, partial(self._is_an_app, answering=answering))
        apps = [span for span in outermost if span.operation.kind not in _STEP_KINDS]
        rest = [span for span in outermost if span.operation.kind in _STEP_KINDS]
        loops = agent_loops(rest)
        loose_tools = [] if loops else rest  # tool spans outside any application span
        if loose_tools and not apps:  # the application called tools but returned nothing
            apps, loose_tools = (
                [s for s in self.roots if s.operation.kind == "app" and s.operation.inputs],
                [],
            )
        calls = [self._app_record(app, loose_tools if app is apps[-1] else ()) for app in apps]
        for loop in loops:
            model_spans = [span for span in loop if span.operation.kind == "model"]
            steps = steps_from_spans(loop, self._nested_spans)
            calls.append(
                _record(
                    self.source,
                    model_spans[0],
                    model_spans[-1],
                    request_fields(model_spans[0].operation.inputs),
                    steps,
                )
            )
        counted = {span.id for span in outermost}
        around = (root for root in self.roots if root.id not in counted and self._children_of(root))
        if calls and (error := next((root.error for root in around if root.error), None)):
            calls[-1] = replace(calls[-1], fields={**calls[-1].fields, "error": error})
        return [replace(call, expected=self.expected) for call in calls]

    def _children_of(self, span: TraceSpan) -> list[TraceSpan]:
        return self._children.get(span.id, []) if span.id else []

    def _is_an_app(self, span: TraceSpan, answering: Collection[str]) -> bool:
        kind, inputs, outputs, *_ = span.operation
        if outputs is not None and kind not in _STEP_KINDS and span.id in self._model_ancestors:
            return True  # whatever its kind, its output comes after the model's
        answers = outputs is not None or span.error or span.name in answering
        return bool(kind == "app" and inputs and (answers or not self._children_of(span)))

    def _outermost(
        self,
        start: Sequence[TraceSpan],
        is_an_app: Callable[[TraceSpan], bool] | None = None,
        *,
        deep: bool = False,
    ) -> list[TraceSpan]:
        """Return the outermost model and tool spans, and any that `is_an_app` accepts.

        A model call inside a tool is not the agent's own, so nested spans are listed only with
        `deep`.
        """
        found, stack, opened = [], list(reversed(start)), set()
        while stack:
            kind, inputs, *_ = (span := stack.pop()).operation
            inside = self._children_of(span)
            only_wraps = not inputs and any(child.operation.kind == "model" for child in inside)
            counts = (
                kind == "tool"
                or (kind == "model" and not only_wraps)
                or (is_an_app and is_an_app(span))
            )
            found += [span] if counts else []
            if (deep or not counts) and span.id not in opened:
                opened.add(span.id)
                stack += reversed(inside)
        return sorted(found, key=_start)

    def _nested_spans(self, outer: TraceSpan) -> list[TraceSpan]:
        nested = self._outermost(self._children_of(outer), deep=True)
        # Two instrumentation libraries may each record a span for the same call.
        return [
            s
            for s in nested
            if s.operation.kind != "tool" or action_of_span(s) != action_of_span(outer)
        ]

    def _app_record(self, app: TraceSpan, loose_tools: Sequence[TraceSpan]) -> LogRecord:
        inside = self._outermost([*self._children_of(app), *loose_tools])
        first = next(
            (request_fields(s.operation.inputs) for s in inside if s.operation.kind == "model"), {}
        )
        labels = {key: first[key] for key in _LABELS if key in first}
        fields = labels | request_fields(app.operation.inputs or self._first_inputs(app))
        # The application generated this system prompt, so it must not split cases. As a setting, a
        # difference in it is still reported.
        fields["settings"] = (
            first.get("settings", {}) | fields["settings"] | {"system": first.get("system")}
        )
        if app.operation.outputs is None and (inside or self._children_of(app)):
            app = app._replace(operation=app.operation._replace(outputs=""))
        call = _record(self.source, app, app, fields, steps_from_spans(inside, self._nested_spans))
        spans = self._with_descendants(app)
        kept = app_spans(spans) if len(spans) > 1 else ()
        return replace(call, steps_are_internal=True, spans=kept)

    def _with_descendants(self, outer: TraceSpan) -> list[TraceSpan]:
        found, opened = [outer], set()
        for span in found:  # which grows as it is read
            if span.id not in opened:
                opened.add(span.id)
                found += self._children_of(span)
        return found

    def _first_inputs(self, app: TraceSpan) -> Any:
        """For an application with no arguments, use the first inner span's inputs as a prompt."""
        inner = self._outermost(self._children_of(app), lambda span: bool(span.operation.inputs))
        return next(
            (span.operation.inputs for span in inner if span.operation.kind != "tool"), None
        )


def traces_of(spans: Iterable[tuple[Row, TraceSpan]]) -> list[Trace]:
    """Group spans, each with the row that it is from, by their trace."""
    traces: dict[object, list[TraceSpan]] = defaultdict(list)
    sources: dict[object, Row] = {}
    known: dict[tuple[str | None, str | None], TraceSpan] = {}
    for row, span in spans:
        if span.id and known.get((span.trace, span.id)) == span:
            continue  # exported twice
        known[span.trace, span.id] = span
        traces[trace := span.trace or object()].append(span)
        sources.setdefault(trace, row.nested({"trace_id": span.trace}))
    return [Trace(sources[trace], own) for trace, own in traces.items()]


def trace_records(records: Iterable[Trace | LogRecord | LeftOut]) -> Iterator[LogRecord | LeftOut]:
    """Convert traces to records.

    A crashed trace with no reply is a failed trial if other traces with its root's name have
    replies.
    """
    listed = list(records)
    spans = (span for record in listed if isinstance(record, Trace) for span in record.spans)
    answering = {
        s.name for s in spans if s.operation.kind == "app" and s.operation.outputs is not None
    }
    calls = {id(each): each.calls(answering) for each in listed if isinstance(each, Trace)}
    roots_with_replies = {
        root.name
        for each in listed
        if isinstance(each, Trace) and calls[id(each)]
        for root in each.roots
    }

    def records_of(trace: Trace) -> Sequence[LogRecord | LeftOut]:
        crashed = (root for root in trace.roots if root.error and root.name in roots_with_replies)
        return (
            calls[id(trace)]
            or [_record(trace.source, root, root, request_fields(None), []) for root in crashed]
            or [LeftOut("traces that hold no reply, such as those of a search or a tool")]
        )

    found = (
        call
        for each in listed
        for call in (records_of(each) if isinstance(each, Trace) else [each])
    )
    return _with_known_labels(found)


def _start(span: TraceSpan) -> float:
    return span.started or 0


def _with_known_labels(found: Iterable[LogRecord | LeftOut]) -> Iterator[LogRecord | LeftOut]:
    """Give a trial that ended before any model call the labels of others with the same prompt."""
    calls = list(found)
    labels: dict[str, Fields] = {}
    for call in calls:
        if isinstance(call, LogRecord) and call.fields.get("model"):
            known = {key: call.fields.get(key) for key in _LABELS}
            labels.setdefault(prompt_text(call.fields["prompt"]), known)
            labels.setdefault(prompt_text(None), known)
    for call in calls:
        if isinstance(call, LogRecord) and not call.fields.get("model"):
            known = labels.get(prompt_text(call.fields["prompt"]), {})
            call = replace(call, fields={**call.fields, **known})
        yield call


def _record(
    source: Row, first: TraceSpan, last: TraceSpan, fields: Fields, steps: list[Step]
) -> LogRecord:
    request, response = first.operation.inputs, last.operation.outputs
    own = {"request": request, "response": parse_if_structured(response), "name": first.name}
    fields |= {"response": response, "error": last.error, "timestamp": first.started}
    if fields["prompt"] is None and (last.error or response is not None):
        fields |= {"case_id": "no-prompt", "error": last.error or "The span holds no prompt."}
    return LogRecord(
        source.nested(source.as_written() | first.attributes | own),
        fields,
        first.id and f"{first.trace} {first.id}",
        replies=last.operation.replies,
        before=tuple(steps),
        missing_prompt_advice=_NO_CONTENT,
        is_input_cut=first.is_input_cut,
    )
