"""Checks a trial of several steps: each request follows from the step before it."""

import json
from collections.abc import Iterator
from dataclasses import replace

from driftlab.bundle.reader import Plan
from driftlab.bundle.trace import steps_from_raw
from driftlab.core.credentials import redact
from driftlab.core.errors import ProviderError
from driftlab.core.records import Exchange, Output, Reply, ToolResult, Trial, WireRequest
from driftlab.protocols.dialects import ToolCall
from driftlab.runner.dialogue import Dialogue, apply_edit

Problem = tuple[str, str]  # the check that fails, and why


def check_steps(
    trial: Trial, dialogue: Dialogue, plan: Plan, same_rules: bool
) -> Iterator[Problem]:
    """Under another release's rules, only the hashes, and each reply's text and actions."""
    request = plan.requests[trial.case_id]
    fixed = {tool.name: tool.result for tool in plan.info.reader.tools}
    for number, step in enumerate(trial.steps, 1):
        move = dialogue.next
        if isinstance(step, Exchange):
            if step.wire is None:
                yield "hashes", f"step {number} has no request"
                return
            request = replace(request, body=apply_edit(request.body, step.wire))
            if request.hash != step.wire.request_hash:
                yield "hashes", f"step {number}: request_hash is not the hash of the request"
            if not _is_as_raw(step, plan.info.reply_format, same_rules):
                yield "replies", f"step {number}: the reply is not as raw_response has it"
                return
            follows = isinstance(move, WireRequest) and _same_body(move, request)
        elif isinstance(step, ToolResult):
            follows = isinstance(move, ToolCall) and move.action == (step.name, step.arguments)
            due = fixed.get(step.name or "")
            if not step.failed and due is not None and redact(due) != step.result:
                yield "replies", f"step {number}: the result is not the tool's fixed one"
        else:
            follows = move == step
        if same_rules:
            if not follows:
                yield "hashes", f"step {number} does not follow from the step before it"
                return
            dialogue.add(step)
    ended = dialogue.next is None and dialogue.unfinished == trial.unfinished
    if same_rules and not ended and not trial.cut_off:
        yield "hashes", "the trial does not end where its steps do"


def _same_body(due: WireRequest, sent: WireRequest) -> bool:
    return due.body == sent.body or json.loads(due.body) == json.loads(sent.body)


def _is_as_raw(step: Exchange, reply_format: str, same_rules: bool) -> bool:
    assert step.wire
    last = step.attempts[-1]
    try:
        (read,) = steps_from_raw(step.wire.raw_response, last, reply_format)
        reply = read.reply if isinstance(read, Exchange) else None
    except (ProviderError, TypeError, AttributeError):
        reply = None
    if step.reply is None:  # the body of an error is no reply, and as text any body reads
        return bool(last.error) and (not reply or last.http_status != 200 or reply_format == "text")
    return reply == step.reply if same_rules else not reply or _said(reply) == _said(step.reply)


def _said(reply: Reply) -> Output:
    return Output(reply.text, reply.actions)
