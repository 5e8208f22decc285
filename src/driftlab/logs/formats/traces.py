"""Finds the trials in a trace: an application's answer, or a loop of a model and its tools."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from driftlab.core.records import Step
from driftlab.files.row import Row
from driftlab.logs.formats.spans import TraceSpan
from driftlab.logs.formats.trace_steps import action_in, loops_in, steps_in
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.requests import prompt_text, request_fields
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields

_NO_CONTENT = (
    "Its spans do not hold the messages, which OpenTelemetry records only on request. Set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, and record them again."
)
_LABELS = ("model", "temperature")
_STEPS = ("model", "tool")


class Trace:
    def __init__(self, source: Row, spans: Sequence[TraceSpan], expected: Any = None) -> None:
        self.source, self.spans, self.expected = source, spans, expected
        self._children = defaultdict(list)
        ids = {span.id for span in spans}
        for span in sorted(spans, key=_start):
            self._children[span.parent if span.parent in ids else None].append(span)
        self.roots = self._children[None]
        self._over_a_model: set[str | None] = set()
        parents = {span.id: span.parent for span in spans}
        for above in (span.parent for span in spans if span.work.kind == "model"):
            while above and above not in self._over_a_model:
                self._over_a_model.add(above)
                above = parents.get(above)

    def calls(self, answering: Collection[str]) -> list[LogRecord]:
        """`answering` names the spans that return a reply in some trace."""
        tops = self._outermost(self.roots, partial(self._is_an_app, answering=answering))
        apps = [span for span in tops if span.work.kind not in _STEPS]
        rest = [span for span in tops if span.work.kind in _STEPS]
        loops = loops_in(rest)
        beside = [] if loops else rest  # tools that lie in no application's span
        if beside and not apps:  # an application that acted, and returned nothing
            apps, beside = [s for s in self.roots if s.work.kind == "app" and s.work.inputs], []
        calls = [self._of_an_app(app, beside if app is apps[-1] else ()) for app in apps]
        for loop in loops:
            asks = [span for span in loop if span.work.kind == "model"]
            steps = steps_in(loop, self._within)
            calls.append(
                _call(self.source, asks[0], asks[-1], request_fields(asks[0].work.inputs), steps)
            )
        counted = {span.id for span in tops}
        around = (root for root in self.roots if root.id not in counted and self._inside(root))
        if calls and (error := next((root.error for root in around if root.error), None)):
            calls[-1] = replace(calls[-1], fields={**calls[-1].fields, "error": error})
        return [replace(call, expected=self.expected) for call in calls]

    def _inside(self, span: TraceSpan) -> list[TraceSpan]:
        return self._children.get(span.id, []) if span.id else []

    def _is_an_app(self, span: TraceSpan, answering: Collection[str]) -> bool:
        kind, inputs, outputs, *_ = span.work
        if outputs is not None and kind not in _STEPS and span.id in self._over_a_model:
            return True  # whatever its kind, it had the last word
        answers = outputs is not None or span.error or span.name in answering
        return bool(kind == "app" and inputs and (answers or not self._inside(span)))

    def _outermost(
        self,
        start: Sequence[TraceSpan],
        is_an_app: Callable[[TraceSpan], bool] | None = None,
        *,
        deep: bool = False,
    ) -> list[TraceSpan]:
        """A model inside a tool is not the agent's. With `deep`, what they hold is listed too."""
        found, waiting, opened = [], list(reversed(start)), set()
        while waiting:
            kind, inputs, *_ = (span := waiting.pop()).work
            inside = self._inside(span)
            only_wraps = not inputs and any(child.work.kind == "model" for child in inside)
            counts = (
                kind == "tool"
                or (kind == "model" and not only_wraps)
                or (is_an_app and is_an_app(span))
            )
            found += [span] if counts else []
            if (deep or not counts) and span.id not in opened:
                opened.add(span.id)
                waiting += reversed(inside)
        return sorted(found, key=_start)

    def _within(self, outer: TraceSpan) -> list[TraceSpan]:
        held = self._outermost(self._inside(outer), deep=True)
        # Two instrumentations may each make a span of one call.
        return [s for s in held if s.work.kind != "tool" or action_in(s) != action_in(outer)]

    def _of_an_app(self, app: TraceSpan, beside: Sequence[TraceSpan]) -> LogRecord:
        inside = self._outermost([*self._inside(app), *beside])
        first = next((request_fields(s.work.inputs) for s in inside if s.work.kind == "model"), {})
        labels = {key: first[key] for key in _LABELS if key in first}
        fields = labels | request_fields(app.work.inputs or self._first_inputs(app))
        # The application made this system prompt, so it parts no cases. A difference is named.
        fields["settings"] = (
            first.get("settings", {}) | fields["settings"] | {"system": first.get("system")}
        )
        if app.work.outputs is None and (inside or self._inside(app)):
            app = app._replace(work=app.work._replace(outputs=""))
        call = _call(self.source, app, app, fields, steps_in(inside, self._within))
        return replace(call, inside=True)

    def _first_inputs(self, app: TraceSpan) -> Any:
        """They stand for the prompt of an application that takes no arguments."""
        inner = self._outermost(self._inside(app), lambda span: bool(span.work.inputs))
        return next((span.work.inputs for span in inner if span.work.kind != "tool"), None)


def trace_calls(records: Iterable[Trace | LogRecord | LeftOut]) -> Iterator[LogRecord | LeftOut]:
    """A trace with no reply is a trial too, if others of its name have one."""
    listed = list(records)
    spans = (span for record in listed if isinstance(record, Trace) for span in record.spans)
    answering = {s.name for s in spans if s.work.kind == "app" and s.work.outputs is not None}
    calls = {id(each): each.calls(answering) for each in listed if isinstance(each, Trace)}
    serving = {
        root.name
        for each in listed
        if isinstance(each, Trace) and calls[id(each)]
        for root in each.roots
    }

    def of(trace: Trace) -> Sequence[LogRecord | LeftOut]:
        crashed = (root for root in trace.roots if root.error and root.name in serving)
        return (
            calls[id(trace)]
            or [_call(trace.source, root, root, request_fields(None), []) for root in crashed]
            or [LeftOut("traces that hold no reply, such as those of a search or a tool")]
        )

    found = (call for each in listed for call in (of(each) if isinstance(each, Trace) else [each]))
    return _with_known_labels(found)


def _start(span: TraceSpan) -> float:
    return span.started or 0


def _with_known_labels(found: Iterable[LogRecord | LeftOut]) -> Iterator[LogRecord | LeftOut]:
    """A trial that ended before any model was called belongs with the others of its prompt."""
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


def _call(
    source: Row, first: TraceSpan, last: TraceSpan, fields: Fields, steps: list[Step]
) -> LogRecord:
    request, response = first.work.inputs, last.work.outputs
    own = {"request": request, "response": parse_if_structured(response), "name": first.name}
    fields |= {"response": response, "error": last.error, "timestamp": first.started}
    if fields["prompt"] is None and (last.error or response is not None):
        fields |= {"case_id": "no-prompt", "error": last.error or "The span holds no prompt."}
    return LogRecord(
        source.nested(source.as_written() | first.attributes | own),
        fields,
        first.id and f"{first.trace} {first.id}",
        replies=last.work.replies,
        before=tuple(steps),
        no_prompt=_NO_CONTENT,
    )
