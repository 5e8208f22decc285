"""Verify a multi-step trial by replaying it: each step must follow from the one before."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from driftlab.bundle.reader import Plan
from driftlab.bundle.trace import steps_from_raw
from driftlab.core.credentials import redact
from driftlab.core.errors import ProviderError
from driftlab.core.records import (
    Exchange,
    Output,
    Reply,
    Step,
    ToolResult,
    Trial,
    UserTurn,
    WireRequest,
)
from driftlab.protocols.dialects import ToolCall
from driftlab.protocols.follow_ups import latest_turn
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.protocols.trial_steps import last_reply
from driftlab.runner.dialogue import Dialogue, apply_edit

Problem = tuple[str, str]  # the name of the failed check, and the message


def check_steps(
    trial: Trial, dialogue: Dialogue, plan: Plan, same_rules: bool
) -> Iterator[Problem]:
    """Yield the problems in a trial's steps.

    If the bundle used other rule versions (`same_rules` is false), the steps are not replayed. Only
    request hashes, fixed tool results, and each reply's text and actions are checked.
    """
    request = plan.requests[trial.case_id]
    is_application = request.follow_up is not None
    turns = [list(steps) for is_user, steps in groupby(trial.steps, _is_user_turn) if not is_user]
    if is_application and any(not any(getattr(s, "wire", None) for s in turn) for turn in turns):
        yield "hashes", "a turn has no request"
        return
    fixed_results = {tool.name: tool.result for tool in plan.info.reader.tools}
    for number, step in enumerate(trial.steps, 1):
        next_step = dialogue.next
        if is_application and not (isinstance(step, UserTurn) or getattr(step, "wire", None)):
            continue  # it is checked with the response that reported it
        if isinstance(step, Exchange):
            if step.wire is None:
                yield "hashes", f"step {number} has no request"
                return
            slots = next_step.slots if isinstance(next_step, WireRequest) else request.slots
            request = replace(request, body=apply_edit(request.body, step.wire), slots=slots)
            reported = turns.pop(0) if is_application and turns else [step]
            if request.hash != step.wire.request_hash and (same_rules or not request.slots):
                yield "hashes", f"step {number}: request_hash is not the hash of the request"
            if not _matches_raw_response(step, reported, plan.info.reply_format, same_rules):
                yield "replies", f"step {number}: the reply is not as raw_response has it"
                return
            follows = isinstance(next_step, WireRequest) and _same_body(next_step, request)
        elif isinstance(step, ToolResult):
            follows = isinstance(next_step, ToolCall) and next_step.action == (
                step.name,
                step.arguments,
            )
            expected = fixed_results.get(step.name or "")
            if not step.failed and expected is not None and redact(expected) != step.result:
                yield "replies", f"step {number}: the result is not the tool's fixed one"
        else:
            follows = next_step == step
        if same_rules:
            if not follows:
                yield "hashes", f"step {number} does not follow from the step before it"
                return
            dialogue.add(step)
    ended = dialogue.next is None and dialogue.unfinished == trial.unfinished
    if same_rules and not ended and not trial.cut_off:
        yield "hashes", "the trial does not end where its steps do"


def _same_body(expected: WireRequest, sent: WireRequest) -> bool:
    return expected.body == sent.body or json.loads(expected.body) == json.loads(sent.body)


def _matches_raw_response(
    step: Exchange, reported: Sequence[Step], reply_format: str, same_rules: bool
) -> bool:
    """`reported` has `step`, and any other steps that its one response told of."""
    assert step.wire
    last = step.attempts[-1]
    try:
        parsed = latest_turn(steps_from_raw(step.wire.raw_response, last, reply_format))
    except (ProviderError, TypeError, AttributeError):
        parsed = ()
    reply = last_reply(parsed) if parsed else None
    # An error's body is not a reply even if it parses as one, and in the `text` format every body
    # does.
    if step.reply is None:
        return bool(last.error) and (not reply or last.http_status != 200 or reply_format == "text")
    if same_rules:
        return parsed == [Exchange(step.reply) if each is step else each for each in reported]
    if not reply or ReturnedFormat.parse(reply_format):  # releases differ on what a function said
        return True
    return _text_and_actions(reply) == _text_and_actions(step.reply)


def _is_user_turn(step: Step) -> bool:
    return isinstance(step, UserTurn)


def _text_and_actions(reply: Reply) -> Output:
    return Output(reply.text, reply.actions)
