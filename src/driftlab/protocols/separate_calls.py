"""Gives a trial the tool calls that its log keeps apart from the reply."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftlab.core.records import Action, Exchange, Reply, Step, ToolResult
from driftlab.files.row import FieldSet, field_key
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.placeholders import is_placeholder
from driftlab.protocols.reply_parts import Fields
from driftlab.protocols.responses import TrialSteps, actions_of, failed_trial, read_trajectory
from driftlab.protocols.tool_calls import (
    AT_ONCE,
    IN_TURN,
    NOT_LOGGED,
    action_of,
    as_calls,
    merge_calls,
)

_CONVERSATIONS = ("messages", "trajectory", "traj", "transcript", "conversation")
_KEYS = frozenset(map(field_key, (*AT_ONCE, *IN_TURN, *_CONVERSATIONS)))
_TEXTS = re.compile(r'"((?:[^"\\]|\\.)*)"(:?)')


def calls_beside(row: FieldSet) -> list[Fields]:
    """Those that came with the row's reply."""
    if _KEYS.isdisjoint(row.fields):
        return []
    return merge_calls(as_calls(parse_if_structured(row.find([name])[1])) for name in AT_ONCE)


def steps_beside(
    row: FieldSet, reply: str, prompt_fields: Sequence[str]
) -> Iterator[Sequence[Step]]:
    """What led up to the row's reply, by each field that tells of it."""
    if _KEYS.isdisjoint(row.fields):
        return
    for name in (*_CONVERSATIONS, *IN_TURN):
        if field_key(name) == field_key(reply) or not (
            value := parse_if_structured(row.find([name])[1])
        ):
            continue
        if messages := chat_messages(value):
            prompt = next((field for field in prompt_fields if row.text(field)), "")
            if field_key(prompt) == field_key(name):
                start = len(request_in(messages))
            else:
                start = _after_the_prompt(messages, row.text(prompt) if prompt else None)
            yield read_trajectory(messages[start:])[0]
        elif name in IN_TURN:
            yield [Exchange(Reply("", actions=(action_of(call),))) for call in as_calls(value)]


def request_in(messages: list[Fields]) -> list[Fields]:
    """Without the model's last turn, if they end with one. It would make a case of each reply."""
    if messages[-1]["role"] != "assistant":
        return messages
    asked = (i for i, m in enumerate(messages, 1) if m["role"] not in ("assistant", "tool"))
    return messages[: max(asked, default=len(messages))]


def _after_the_prompt(messages: list[Fields], prompt: str | None) -> int:
    said = (m["role"] == "user" and content_text(m.get("content")) for m in messages)
    return next((i for i, text in enumerate(said) if text == prompt), 0)


def with_earlier_calls(logged: list[TrialSteps], before: Sequence[Step]) -> list[TrialSteps]:
    """Each trial after those calls in `before`, and their results, that it does not tell of."""
    told = _told(logged)
    missing: list[Step] = []
    added: tuple[Action, ...] = ()
    for step in before:
        if isinstance(step, Exchange) and (added := _untold(actions_of([step]), told)):
            missing.append(Exchange(Reply("", actions=added)))
        elif isinstance(step, ToolResult) and (step.name, step.arguments) in added:
            missing.append(step)
    return [(steps if error else _inserted(missing, steps), error) for steps, error in logged]


def with_calls(logged: list[TrialSteps], calls: list[Fields]) -> list[TrialSteps]:
    """Each trial with those of `calls` that it does not tell of, as its last reply's."""
    if not calls or not (added := _untold(sorted(map(action_of, calls)), _told(logged))):
        return logged
    found: list[TrialSteps] = []
    for steps, error in logged:
        at, last = [(i, s) for i, s in enumerate(steps) if isinstance(s, Exchange)][-1]
        if reply := last.reply:
            last = Exchange(replace(reply, actions=tuple(sorted(reply.actions + added))))
        found.append(((*steps[:at], last, *steps[at + 1 :]), error))
    return found


def _inserted(missing: list[Step], steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """After the user's opening words."""
    at = next(i for i, step in enumerate(steps) if isinstance(step, Exchange))
    return (*steps[:at], *missing, *steps[at:])


def _told(logged: list[TrialSteps]) -> Counter[Action]:
    return Counter(a for steps, _ in logged for step in steps for a in actions_of([step]))


def _untold(actions: Sequence[Action], told: Counter[Action]) -> tuple[Action, ...]:
    """Takes the others from `told`."""
    found = []
    for action in actions:
        if action.arguments == NOT_LOGGED:
            action = next((a for a in +told if a.name == action.name), action)
        if told[action]:
            told[action] -= 1
        else:
            found.append(action)
    return tuple(found)


def fail_if_arguments_masked(logged: TrialSteps) -> TrialSteps:
    """A failure if a call's arguments were left out or masked, since those would always agree."""
    for name, arguments in (a for step in logged[0] for a in actions_of([step])):
        if arguments == NOT_LOGGED:
            return failed_trial(
                f"The log lacks the arguments of the tool '{name}'. Record them on its span, as "
                "gen_ai.tool.call.arguments, or record the model's messages."
            )
        # A bare word, as in {"state": "redacted"}, may well be what was meant.
        values = (text for text, is_key in _TEXTS.findall(arguments) if not is_key)
        texts = (arguments, *(text for text in values if not text[:1].isalpha() or "-by-" in text))
        if hidden := next(filter(is_placeholder, texts), None):
            return failed_trial(
                f"The log holds the placeholder {hidden!r} for what the tool '{name}' was given. "
                "Export it unmasked, or with a hash of each masked value."
            )
    return logged
