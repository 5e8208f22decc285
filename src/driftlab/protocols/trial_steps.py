"""`TrialSteps`, the result of parsing a logged or returned value, and helpers to edit it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from driftlab.core.records import Action, Exchange, Reply, Step
from driftlab.protocols.non_replies import is_placeholder
from driftlab.protocols.reply_parts import Fields, NoReplyError

# A trial's steps, and its error message if it failed.
TrialSteps = tuple[tuple[Step, ...], str | None]


def failed_trial(reason: str) -> TrialSteps:
    return (Exchange(None),), reason


def trial_from(parse: Callable[..., Reply], *arguments: Any) -> TrialSteps:
    """Call `parse` and return a one-step trial, which has failed if there is no reply."""
    try:
        return (Exchange(parse(*arguments)),), None
    except NoReplyError as problem:
        return failed_trial(str(problem))


def actions_of(steps: Sequence[Step]) -> tuple[Action, ...]:
    """Return the tool calls of the first step, if that step is a model's reply."""
    first = steps[0] if steps else None
    return first.reply.actions if isinstance(first, Exchange) and first.reply else ()


def last_reply(steps: Sequence[Step]) -> Reply | None:
    return next(step.reply for step in reversed(steps) if isinstance(step, Exchange))


def last_text(steps: Sequence[Step]) -> str:
    return reply.text if (reply := last_reply(steps)) else ""


def with_last_exchange(steps: Sequence[Step], **changes: Any) -> tuple[Step, ...]:
    """Return the steps with these fields of the last exchange changed."""
    at, last = [(at, step) for at, step in enumerate(steps) if isinstance(step, Exchange)][-1]
    return (*steps[:at], replace(last, **changes), *steps[at + 1 :])


def with_last_reply(steps: tuple[Step, ...], reply: Reply) -> tuple[Step, ...]:
    return with_last_exchange(steps, reply=reply)


def with_user_fields(trial: TrialSteps, fields: Fields) -> TrialSteps:
    """Rewrite the last reply as JSON, with its text as `content` next to the user's `fields`."""
    steps, error = trial
    if not fields or (reply := last_reply(steps)) is None or is_placeholder(reply.text):
        return trial
    fields = {"content_" if name == "content" else name: value for name, value in fields.items()}
    text = json.dumps({"content": reply.text} | fields, ensure_ascii=False, sort_keys=True)
    return with_last_reply(steps, replace(reply, text=text)), error
