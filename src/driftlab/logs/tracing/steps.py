"""Converts model spans and tool spans to the steps of a trial."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from driftlab.core.records import Action, Exchange, Reply, Step, ToolResult
from driftlab.logs.requests import prompt_text, request_messages
from driftlab.protocols.autodetect import read_any_response
from driftlab.protocols.messages import content_text, parse_if_structured
from driftlab.protocols.reply_parts import (
    Fields,
    fields_of,
    is_a_call,
    items_of,
    read_actions,
    text_of,
)
from driftlab.protocols.spans import TraceSpan
from driftlab.protocols.tool_calls import NOT_LOGGED
from driftlab.protocols.transcripts import is_error_text, read_transcript
from driftlab.protocols.trial_steps import actions_of, last_reply


def agent_loops(spans: Sequence[TraceSpan]) -> list[list[TraceSpan]]:
    """Group spans into agent loops.

    A model call continues an earlier one if it sends the results of that call's tools: after the
    history, or alone, with the id of that call's stored response.
    """
    loops: list[list[TraceSpan]] = []
    pending: dict[tuple[str, tuple[Action, ...]], list[list[TraceSpan]]] = defaultdict(list)
    by_response: dict[str | None, list[TraceSpan]] = {}
    early: list[TraceSpan] = []  # tools that the program called before any model
    for span in spans:
        if span.operation.kind == "tool":
            (loops[-1] if loops else early).append(span)
            continue
        messages = request_messages(span.operation.inputs)
        at, answered = _last_turn(messages)
        earlier = (
            pending.get((prompt_text(messages[:at]), actions_of(answered))) if answered else None
        )
        previous = text_of(fields_of(span.operation.inputs).get("previous_response_id"))
        if earlier:
            loop = earlier.pop(0)
        elif previous and previous in by_response and messages and messages[-1]["role"] == "tool":
            loop = by_response[previous]
        else:
            loops.append(loop := [] if loops else early)
        loop.append(span)
        if actions := actions_of(steps := _model_steps(span)):
            pending[prompt_text(messages), actions].append(loop)
            by_response[reply.response_id if (reply := last_reply(steps)) else None] = loop
    return loops


def steps_from_spans(
    spans: Sequence[TraceSpan], within: Callable[[TraceSpan], list[TraceSpan]]
) -> list[Step]:
    """Convert spans to steps. `within` returns the model and tool spans nested in a span."""
    steps: list[Step] = []
    nested: list[Step] = []  # steps from nested spans, which go after the enclosing tools' results
    pending: list[Action] = []
    for span in spans:
        if span.operation.kind == "tool":
            steps += _tool_steps(span, pending)
            nested += _nested_tool_steps(within(span))
            continue
        for step in _last_turn(request_messages(span.operation.inputs))[1] if pending else ():
            if isinstance(step, ToolResult) and (step.name, step.arguments) in pending:
                pending.remove(Action(str(step.name), str(step.arguments)))
                steps.append(step)
        exchange = _model_steps(span)
        # A client that runs the tools itself nests their spans inside the model call's span.
        nested += _nested_tool_steps(within(span), exclude=actions_of(exchange))
        if exchange:
            steps += [*nested, *exchange]
            pending, nested = list(actions_of(exchange)), []
    return steps + nested


def _nested_tool_steps(spans: list[TraceSpan], exclude: Sequence[Action] = ()) -> Iterator[Step]:
    """Yield each completed tool call in nested spans, such as a sub-agent's, with its result."""
    for step in steps_from_spans(spans, lambda _: []) if spans else ():
        if isinstance(step, ToolResult) and (step.name, step.arguments) not in exclude:
            yield Exchange(Reply("", actions=(Action(str(step.name), str(step.arguments)),)))
            yield step


def action_of_span(span: TraceSpan) -> Action:
    arguments = NOT_LOGGED if span.operation.inputs is None else span.operation.inputs
    call = {"name": str(span.operation.tool or span.name or "tool"), "arguments": arguments}
    return read_actions([call], "arguments")[0]


def _tool_steps(span: TraceSpan, pending: list[Action]) -> Iterator[Step]:
    """Yield a tool's result, preceded by its call if the program and not a model made the call."""
    action = action_of_span(span)
    matches = [a for a in pending if a == action] or [a for a in pending if a.name == action.name]
    if matches:
        pending.remove(action := matches[0])
    else:
        yield Exchange(Reply("", actions=(action,)))
    result = span.error or content_text(span.operation.outputs)
    yield ToolResult(
        action.name, result, action.arguments, bool(span.error) or is_error_text(result)
    )


def _model_steps(span: TraceSpan) -> Sequence[Step]:
    """Return a model span's steps, or none if it failed. Its parent decides if the trial failed."""
    if span.error:
        return ()
    output = parse_if_structured(span.operation.outputs)
    items = map(fields_of, items_of(fields_of(output).get("output", output)))
    found = span.operation.replies or read_any_response(output)
    if not found and (calls := list(filter(is_a_call, items))):  # beside an item of unknown kind
        found = read_any_response(calls)
    return found[0][0] if found and not found[0][1] else ()


def _last_turn(messages: list[Fields]) -> tuple[int, Sequence[Step]]:
    """If the messages end in tool results, return the last model turn's index and its steps."""
    if not messages or messages[-1]["role"] != "tool":
        return 0, ()
    at = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0)
    return at, read_transcript(messages[at:])[0]
