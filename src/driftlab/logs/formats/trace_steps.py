"""Reads the spans of models and tools as the steps of a trial."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from driftlab.core.records import Action, Exchange, Reply, Step, ToolResult
from driftlab.logs.formats.spans import TraceSpan
from driftlab.logs.requests import prompt_text, request_messages
from driftlab.protocols.messages import content_text, parse_if_structured
from driftlab.protocols.reply_parts import Fields, read_actions
from driftlab.protocols.responses import (
    actions_of,
    read_any_response,
    read_trajectory,
    reads_as_error,
)
from driftlab.protocols.tool_calls import NOT_LOGGED


def loops_in(spans: Sequence[TraceSpan]) -> list[list[TraceSpan]]:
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


def steps_in(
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
    for step in steps_in(spans, lambda _: []) if spans else ():
        if isinstance(step, ToolResult) and (step.name, step.arguments) not in but:
            yield Exchange(Reply("", actions=(Action(str(step.name), str(step.arguments)),)))
            yield step


def action_in(span: TraceSpan) -> Action:
    arguments = NOT_LOGGED if span.work.inputs is None else span.work.inputs
    call = {"name": str(span.work.tool or span.name or "tool"), "arguments": arguments}
    return read_actions([call], "arguments")[0]


def _tool_steps(span: TraceSpan, waiting: list[Action]) -> Iterator[Step]:
    """Its result; and before that its call, if it was the program that made it and no model."""
    action = action_in(span)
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
    found = (
        None
        if span.error
        else span.work.replies or read_any_response(parse_if_structured(span.work.outputs))
    )
    return found[0][0] if found and not found[0][1] else ()


def _last_turn(messages: list[Fields]) -> tuple[int, Sequence[Step]]:
    """Where the model's last message is, with its steps, if the results of tools follow it."""
    if not messages or messages[-1]["role"] != "tool":
        return 0, ()
    at = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0)
    return at, read_trajectory(messages[at:])[0]
