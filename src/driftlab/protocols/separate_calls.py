"""Adds to a trial the tool calls that its log stores separately from the reply."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftlab.core.records import Action, Exchange, Reply, Step, ToolResult
from driftlab.files.row import FieldSet, field_key
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.non_replies import is_placeholder, lost_value, string_values
from driftlab.protocols.reply_parts import Fields
from driftlab.protocols.tool_calls import (
    CALL_SEQUENCE_FIELDS,
    MESSAGE_CALL_FIELDS,
    NOT_LOGGED,
    action_of,
    as_calls,
    merge_calls,
)
from driftlab.protocols.transcripts import read_transcript
from driftlab.protocols.trial_steps import (
    TrialSteps,
    actions_of,
    failed_trial,
    last_reply,
    last_text,
    with_last_reply,
)

_TRANSCRIPT_FIELDS = ("messages", "trajectory", "traj", "transcript", "conversation")
_CALL_KEYS = frozenset(
    map(field_key, (*MESSAGE_CALL_FIELDS, *CALL_SEQUENCE_FIELDS, *_TRANSCRIPT_FIELDS))
)


def calls_in_row(row: FieldSet) -> list[Fields]:
    """Return the tool calls in the row's own fields, such as `tool_calls`."""
    if _CALL_KEYS.isdisjoint(row.fields):
        return []
    return merge_calls(
        as_calls(parse_if_structured(row.find([name])[1])) for name in MESSAGE_CALL_FIELDS
    )


def earlier_steps_in_row(
    row: FieldSet, reply: str, prompt_fields: Sequence[str]
) -> Iterator[Sequence[Step]]:
    """Yield the steps before the reply, once for each field that holds a transcript or calls."""
    if _CALL_KEYS.isdisjoint(row.fields):
        return
    for name in (*_TRANSCRIPT_FIELDS, *CALL_SEQUENCE_FIELDS):
        if field_key(name) == field_key(reply) or not (
            value := parse_if_structured(row.find([name])[1])
        ):
            continue
        if messages := chat_messages(value):
            prompt = next((field for field in prompt_fields if row.text(field)), "")
            if field_key(prompt) == field_key(name):
                start = len(without_final_turn(messages))
            else:
                start = _prompt_index(messages, row.text(prompt) if prompt else None)
            yield read_transcript(messages[start:])[0]
        elif name in CALL_SEQUENCE_FIELDS:
            yield [Exchange(Reply("", actions=(action_of(call),))) for call in as_calls(value)]


def without_final_turn(messages: list[Fields]) -> list[Fields]:
    """Drop the model's final turn, if any. In the prompt, it would make each reply a new case."""
    if messages[-1]["role"] != "assistant":
        return messages
    request_ends = (i for i, m in enumerate(messages, 1) if m["role"] not in ("assistant", "tool"))
    return messages[: max(request_ends, default=len(messages))]


def _prompt_index(messages: list[Fields], prompt: str | None) -> int:
    user_texts = (m["role"] == "user" and content_text(m.get("content")) for m in messages)
    return next((i for i, text in enumerate(user_texts) if text == prompt), 0)


def with_earlier_calls(trials: list[TrialSteps], before: Sequence[Step]) -> list[TrialSteps]:
    """Insert into each trial the calls in `before` that it lacks, with their results."""
    recorded = _recorded_actions(trials)
    missing: list[Step] = []
    added: tuple[Action, ...] = ()
    for step in before:
        if isinstance(step, Exchange) and (added := _missing_actions(actions_of([step]), recorded)):
            missing.append(Exchange(Reply("", actions=added)))
        elif isinstance(step, ToolResult) and (step.name, step.arguments) in added:
            missing.append(step)
    return [(steps if error else _insert_steps(missing, steps), error) for steps, error in trials]


def with_calls(trials: list[TrialSteps], calls: list[Fields]) -> list[TrialSteps]:
    """Add to each trial's last reply the `calls` that the trials lack."""
    if not calls or not (
        added := _missing_actions(sorted(map(action_of, calls)), _recorded_actions(trials))
    ):
        return trials
    found: list[TrialSteps] = []
    for steps, error in trials:
        if reply := last_reply(steps):
            actions = tuple(sorted(reply.actions + added))
            steps = with_last_reply(steps, replace(reply, actions=actions))
        found.append((steps, error))
    return found


def _insert_steps(missing: list[Step], steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Insert the missing steps after any opening user messages."""
    at = next(i for i, step in enumerate(steps) if isinstance(step, Exchange))
    return (*steps[:at], *missing, *steps[at:])


def _recorded_actions(trials: list[TrialSteps]) -> Counter[Action]:
    return Counter(a for steps, _ in trials for step in steps for a in actions_of([step]))


def _missing_actions(actions: Sequence[Action], recorded: Counter[Action]) -> tuple[Action, ...]:
    """Return the actions that are not in `recorded`, and subtract the others from it."""
    found = []
    for action in actions:
        if action.arguments == NOT_LOGGED:
            action = next((a for a in +recorded if a.name == action.name), action)
        if recorded[action]:
            recorded[action] -= 1
        else:
            found.append(action)
    return tuple(found)


def fail_if_arguments_masked(trial: TrialSteps) -> TrialSteps:
    """Fail the trial if a call's arguments are missing or masked, since they would always agree."""
    for name, arguments in (a for step in trial[0] for a in actions_of([step])):
        if arguments == NOT_LOGGED:
            return failed_trial(
                f"The log lacks the arguments of the tool '{name}'. Record them on its span, as "
                "gen_ai.tool.call.arguments, or record the model's messages."
            )
        # A bare word, as in {"state": "redacted"}, may be a real value.
        values = string_values(arguments)
        texts = (arguments, *(text for text in values if not text[:1].isalpha() or "-by-" in text))
        if hidden := next(filter(is_placeholder, texts), None):
            return failed_trial(
                f"The log holds the placeholder {hidden!r} for what the tool '{name}' was given. "
                "Export it unmasked, or with a hash of each masked value."
            )
    return trial


def fail_if_tracer_lost_values(trial: TrialSteps) -> TrialSteps:
    """Fail a traced trial whose reply or arguments stand for values that were never written."""
    texts = (last_text(trial[0]), *(action.arguments for action in actions_of(trial[0])))
    if (checked := fail_if_arguments_masked(trial)) is not trial:
        return checked
    if lost := next(filter(None, map(lost_value, texts)), None):
        return failed_trial(
            f"The log holds {lost!r} in place of a value. Have the tracer record it as text."
        )
    return trial
