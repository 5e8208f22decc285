"""Finds the trials in a trace: an application's answer, or a loop of a model and its tools."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from driftlab.files.log_formats.call import Call, LeftOut, part_of
from driftlab.files.log_formats.spans import TraceSpan
from driftlab.files.logged_calls import NOT_LOGGED
from driftlab.files.logged_messages import content_text, parsed
from driftlab.files.logged_reply import as_written
from driftlab.files.logged_request import asked, prompt_text, request_messages
from driftlab.files.logged_response import actions_of, logged_responses, reads_as_error, trajectory
from driftlab.files.row import Row
from driftlab.records import Action, Exchange, Reply, Step, ToolResult
from driftlab.reply_parts import Fields, read_actions

_NO_CONTENT = (
    "Its spans do not hold the messages, which OpenTelemetry records only on request. Set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, and record them again."
)
_LABELS = ("model", "temperature")


def calls_in(source: Row, spans: Sequence[TraceSpan]) -> Iterator[Call | LeftOut]:
    children = defaultdict(list)
    ids = {span.id for span in spans}
    for span in sorted(spans, key=lambda span: span.started or 0):
        children[span.parent if span.parent in ids else None].append(span)

    def outermost(start: Sequence[TraceSpan], *, apps: bool, deep: bool = False) -> list[TraceSpan]:
        """A model inside a tool is not the agent's. With `deep`, what they hold is listed too."""
        found, waiting, opened = [], list(reversed(start)), set()
        while waiting:
            kind, inputs, outputs, _ = (span := waiting.pop()).work
            inside = children.get(span.id, []) if span.id else []
            answers = inputs and (outputs is not None or span.error or not inside)
            only_wraps = not inputs and any(child.work.kind == "model" for child in inside)
            counts = (
                kind == "tool"
                or (kind == "model" and not only_wraps)
                or (apps and kind == "app" and answers)
            )
            found += [span] if counts else []
            if (deep or not counts) and span.id not in opened:
                opened.add(span.id)
                waiting += reversed(inside)
        return sorted(found, key=lambda span: span.started or 0)

    def within(outer: TraceSpan) -> list[TraceSpan]:
        held = outermost(children.get(outer.id, []) if outer.id else [], apps=False, deep=True)
        # Two instrumentations may each make a span of one call.
        return [s for s in held if s.work.kind != "tool" or _action(s) != _action(outer)]

    tops = outermost(children[None], apps=True)
    apps = [span for span in tops if span.work.kind == "app"]
    rest = [span for span in tops if span.work.kind != "app"]
    loops = _loops(rest)
    beside = [] if loops else rest  # tools that lie in no application's span
    if beside and not apps:  # an application that acted, and returned nothing
        silent = (s for s in children[None] if s.work.kind == "app" and s.work.inputs)
        apps, beside = [s._replace(work=s.work._replace(outputs="")) for s in silent], []
    for app in apps:
        own = children.get(app.id, []) if app.id else []
        inside = outermost([*own, *(beside if app is apps[-1] else ())], apps=False)
        models = (asked(span.work.inputs) for span in inside if span.work.kind == "model")
        first = next(models, {})
        labels = {key: first[key] for key in _LABELS if key in first}
        fields = labels | asked(app.work.inputs)
        # The application made this system prompt, so it parts no cases. A difference is named.
        fields["settings"] = (
            first.get("settings", {}) | fields["settings"] | {"system": first.get("system")}
        )
        yield _call(source, app, app, fields, _steps(inside, within))
    for loop in loops:
        asks = [span for span in loop if span.work.kind == "model"]
        yield _call(source, asks[0], asks[-1], asked(asks[0].work.inputs), _steps(loop, within))
    if not loops and not apps:
        yield LeftOut("traces that hold no reply, such as those of a search or a tool")


def with_known_labels(found: Iterable[Call | LeftOut]) -> Iterator[Call | LeftOut]:
    """A trial that ended before any model was called belongs with the others of its prompt."""
    calls = list(found)
    labels: dict[str, Fields] = {}
    for call in calls:
        if isinstance(call, Call) and call.fields.get("model"):
            known = {key: call.fields.get(key) for key in _LABELS}
            labels.setdefault(prompt_text(call.fields["prompt"]), known)
            labels.setdefault(prompt_text(None), known)
    for call in calls:
        if isinstance(call, Call) and not call.fields.get("model"):
            known = labels.get(prompt_text(call.fields["prompt"]), {})
            call = replace(call, fields={**call.fields, **known})
        yield call


def _call(
    source: Row, first: TraceSpan, last: TraceSpan, fields: Fields, steps: list[Step]
) -> Call:
    request, response = first.work.inputs, last.work.outputs
    own = {"request": request, "response": parsed(response), "name": first.name}
    fields |= {"response": response, "error": last.error, "timestamp": first.started}
    if fields["prompt"] is None and (last.error or response is not None):
        fields |= {"case_id": "no-prompt", "error": last.error or "The span holds no prompt."}
    return Call(
        part_of(source, as_written(source) | first.attributes | own),
        fields,
        first.id and f"{first.trace} {first.id}",
        before=tuple(steps),
        no_prompt=_NO_CONTENT,
    )


def _loops(spans: Sequence[TraceSpan]) -> list[list[TraceSpan]]:
    """A model's call goes on from an earlier one if it sends the results of that one's tools."""
    loops: list[list[TraceSpan]] = []
    waiting: dict[tuple[str, tuple[Action, ...]], list[list[TraceSpan]]] = defaultdict(list)
    early: list[TraceSpan] = []  # tools that the program called before any model
    for span in spans:
        if span.work.kind == "tool":
            (loops[-1] if loops else early).append(span)
            continue
        messages = request_messages(span.work.inputs)
        at, answered = _last_turn(messages)
        earlier = (
            waiting.get((prompt_text(messages[:at]), actions_of(answered))) if answered else None
        )
        if earlier:
            loop = earlier.pop(0)
        else:
            loops.append(loop := [] if loops else early)
        loop.append(span)
        if actions := actions_of(_exchange(span)):
            waiting[prompt_text(messages), actions].append(loop)
    return loops


def _steps(
    spans: Sequence[TraceSpan], within: Callable[[TraceSpan], list[TraceSpan]]
) -> list[Step]:
    steps: list[Step] = []
    nested: list[Step] = []  # they follow the results of the tools that they are inside
    waiting: list[Action] = []
    for span in spans:
        if span.work.kind == "tool":
            steps += _tool_steps(span, waiting)
            nested += _carried_out(within(span))
            continue
        for step in _last_turn(request_messages(span.work.inputs))[1] if waiting else ():
            if isinstance(step, ToolResult) and (step.name, step.arguments) in waiting:
                waiting.remove(Action(str(step.name), str(step.arguments)))
                steps.append(step)
        exchange = _exchange(span)
        # A client that runs the tools itself has their spans inside its own.
        nested += _carried_out(within(span), but=actions_of(exchange))
        if exchange:
            steps += [*nested, *exchange]
            waiting, nested = list(actions_of(exchange)), []
    return steps + nested


def _carried_out(spans: list[TraceSpan], but: Sequence[Action] = ()) -> Iterator[Step]:
    """Of what happened inside a span, as in a sub-agent, the calls that a tool answered."""
    for step in _steps(spans, lambda _: []) if spans else ():
        if isinstance(step, ToolResult) and (step.name, step.arguments) not in but:
            yield Exchange(Reply("", actions=(Action(str(step.name), str(step.arguments)),)))
            yield step


def _action(span: TraceSpan) -> Action:
    arguments = NOT_LOGGED if span.work.inputs is None else span.work.inputs
    call = {"name": str(span.work.tool or span.name or "tool"), "arguments": arguments}
    return read_actions([call], "arguments")[0]


def _tool_steps(span: TraceSpan, waiting: list[Action]) -> Iterator[Step]:
    """Its result; and before that its call, if it was the program that made it and no model."""
    action = _action(span)
    fitting = [a for a in waiting if a == action] or [a for a in waiting if a.name == action.name]
    if fitting:
        waiting.remove(action := fitting[0])
    else:
        yield Exchange(Reply("", actions=(action,)))
    result = span.error or content_text(span.work.outputs)
    yield ToolResult(
        action.name, result, action.arguments, bool(span.error) or reads_as_error(result)
    )


def _exchange(span: TraceSpan) -> Sequence[Step]:
    """None if it failed: the span above it says whether that ended the trial."""
    found = None if span.error else logged_responses(parsed(span.work.outputs))
    return found[0][0] if found and not found[0][1] else ()


def _last_turn(messages: list[Fields]) -> tuple[int, Sequence[Step]]:
    """Where the model's last message is, with its steps, if the results of tools follow it."""
    if not messages or messages[-1]["role"] != "tool":
        return 0, ()
    at = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0)
    return at, trajectory(messages[at:])[0]
