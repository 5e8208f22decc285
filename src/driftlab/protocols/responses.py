"""Recognises a response or a list of messages in a value of unknown format, and reads it."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from driftlab.core.records import Action, Exchange, Reply, Step, ToolResult, Usage, UserTurn
from driftlab.files.row import as_text
from driftlab.protocols.messages import chat_messages, content_text, is_tool_use
from driftlab.protocols.placeholders import is_placeholder
from driftlab.protocols.replies import (
    read_body,
    read_choice,
    read_message,
    read_ollama,
    reported_outcome,
    response_metadata,
)
from driftlab.protocols.reply_parts import (
    Fields,
    NoReplyError,
    fields_of,
    items_of,
    read_tool_calls,
    read_usage,
    text_of,
)
from driftlab.protocols.tool_calls import as_calls, merge_calls, tool_block
from driftlab.protocols.vendor_fields import (
    OF_THE_RESPONSES_API,
    added_to_response,
    is_only_an_error,
    service_error,
    state_fields,
    user_fields,
)

# A trial's steps, and why it has no reply if it has none.
TrialSteps = tuple[tuple[Step, ...], str | None]

# A list whose blocks say more than this is a reply in JSON, and all of it counts.
_BLOCK_FIELDS = frozenset(
    {
        "type",
        "text",
        "annotations",
        "citations",
        "logprobs",
        "id",
        "index",
        "name",
        "input",
        "caller",
    }
)
_CALL_FIELDS = ("tool_calls", "function_call")
_OF_GEMINI = (
    *("function_call", "finish_reason", "model_version", "response_id", "create_time"),
    *("usage_metadata", "prompt_token_count", "candidates_token_count", "thoughts_token_count"),
)
_INSIDE_GEMINI = ("candidates", "content", "parts", "functionCall", "usageMetadata")


def failed_trial(reason: str) -> TrialSteps:
    return (Exchange(None),), reason


def read_any_response(value: Any) -> list[TrialSteps] | None:
    """A trial for each reply that `value` holds. None if it is no response, but a reply itself."""
    if isinstance(value, list):
        return _listed(value)
    if not isinstance(value, dict):
        return None
    if "status_code" in value and "body" in value:  # the response in a line of a batch
        if str(value["status_code"]) != "200":
            return [failed_trial(f"The log gives the status '{value['status_code']}'.")]
        return _wrapped(value, "body")
    if "custom_id" in value and "response" in value:  # the line itself
        if not value["response"]:
            return read_any_response({"error": value.get("error") or "none sent"})
        return _wrapped(value, "response")
    choices = value.get("choices")
    if isinstance(choices, list) and choices and all(map(_is_choice, choices)):
        return [_choice(value, number) for number in range(len(choices))]
    if value.get("object") == "response":
        return _from_responses_api(value)
    if (messages := chat_messages([value])) and ("role" in value or _has_a_reply(messages)):
        return [read_trajectory(messages)]
    if (messages := chat_messages([value.get("message")])) and "done" in value:
        own = user_fields(messages[-1]) | _around(value, "message")
        return [_with_own(_trial(read_ollama, value, messages[-1]), own)]
    if isinstance(value.get("response"), str) and value.keys() >= {"done", "model"}:
        said = {"content": value["response"]}  # of Ollama's /api/generate
        return [_with_own(_trial(read_ollama, value, said), _around(value, "response"))]
    if "usageMetadata" in value or _has_parts(value.get("candidates")):
        body = _as_gemini_sent_it(value)
        return [_candidate(body, n) for n in range(len(items_of(body.get("candidates"))) or 1)]
    for key in ("message", "messages"):
        if isinstance(inner := value.get(key), dict | list) and (
            len(value) == 1 or _has_a_reply(chat_messages(items_of(inner) or [inner]) or [])
        ):
            return _wrapped(value, key)
    if is_only_an_error(value):
        return [_trial(read_body, "openai", value)]
    return [failed_trial(as_text(cause))] if (cause := service_error(value)) else None


def _wrapped(wrapper: Fields, key: str) -> list[TrialSteps] | None:
    found = read_any_response(wrapper[key])
    # A line of a batch, or a response that says why its message ended, as Cohere's does.
    is_a_vendors = key in ("body", "response") or (key == "message" and "finish_reason" in wrapper)
    own = (added_to_response if is_a_vendors else state_fields)(wrapper, key, *_CALL_FIELDS)
    return found and [_with_own(each, own | _calls_in(wrapper)) for each in found]


def _around(body: Fields, *read: str) -> Fields:
    """The fields that were added to a vendor's response, and any calls that are kept there."""
    return added_to_response(body, *read) | _calls_in(body)


def _calls_in(body: Fields) -> Fields:
    found = {name: as_calls(body.get(name)) for name in _CALL_FIELDS}
    return {name: [call["function"] for call in calls] for name, calls in found.items() if calls}


def _with_own(logged: TrialSteps, own: Fields) -> TrialSteps:
    """Its last reply as JSON, in which the user's own fields stand beside its `content`."""
    if not own:
        return logged
    steps, error = logged
    at, last = [(i, step) for i, step in enumerate(steps) if isinstance(step, Exchange)][-1]
    if last.reply is None or is_placeholder(last.reply.text):
        return logged
    own = {"content": last.reply.text} | {k + "_" * (k == "content"): v for k, v in own.items()}
    reply = replace(last.reply, text=json.dumps(own, ensure_ascii=False, sort_keys=True))
    return (*steps[:at], Exchange(reply), *steps[at + 1 :]), error


def _as_gemini_sent_it(value: Any) -> Any:
    """Its SDK saves `functionCall` as `function_call`, and writes null for all that is unset."""
    if isinstance(value, list):
        return list(map(_as_gemini_sent_it, value))
    if not isinstance(value, dict):
        return value
    found = {}
    for key, inner in value.items():
        if inner is not None:
            name = re.sub(r"_([a-z])", lambda m: m[1].upper(), key) if key in _OF_GEMINI else key
            found[name] = _as_gemini_sent_it(inner) if name in _INSIDE_GEMINI else inner
    return found


def _candidate(body: Fields, number: int) -> TrialSteps:
    one = items_of(body.get("candidates"))[number : number + 1]
    logged = _trial(read_body, "gemini", body | {"candidates": one} | _sample(body, number))
    candidate = fields_of(next(iter(one), None))
    parts = map(fields_of, items_of(fields_of(candidate.get("content")).get("parts")))
    # Such as an image, or code that it ran.
    unread = list(filter(None, (user_fields(part, "text", "thought") for part in parts)))
    return _with_own(
        logged, _around(body) | _around(candidate) | ({"parts": unread} if unread else {})
    )


def _listed(items: list[Any]) -> list[TrialSteps] | None:
    if (messages := chat_messages(items)) and ("role" in items[0] or _has_a_reply(messages)):
        return [read_trajectory(messages)]
    entries = list(map(fields_of, items))
    blocks = [
        entry for entry in entries if entry.get("type") in ("text", "output_text", "tool_use")
    ]
    if any("toolUse" in entry or "toolCallId" in entry for entry in entries):
        return [read_trajectory(chat_messages([{"role": "assistant", "content": items}]) or [])]
    if blocks and all(block.keys() <= _BLOCK_FIELDS for block in blocks):
        return [_message({"role": "assistant", "content": items})]
    if items and all(fields_of(e.get("function")).keys() >= {"name", "arguments"} for e in entries):
        return [_message({"role": "assistant", "tool_calls": items})]
    return read_any_response({"choices": items})


def _has_a_reply(messages: list[Fields]) -> bool:
    return any(message["role"] == "assistant" for message in messages)


def read_trajectory(messages: list[Fields]) -> TrialSteps:
    """One trial. Its steps begin with the user's opening words, if the list has them."""
    steps: list[Step] = []
    waiting: list[tuple[Any, Action]] = []
    own: Fields = {}  # of the messages since the user last spoke
    for message in messages:
        if message["role"] == "assistant":
            found, error = (
                _trial(read_body, "openai", message)
                if is_only_an_error(message)
                else _message(message)
            )
            if error:
                return failed_trial(error)
            more = user_fields(message)
            own |= {k: [own[k], v] if own.get(k, v) != v else v for k, v in more.items()}
            steps += _with_own((found, None), own)[0]
            waiting = _calls(message, actions_of(found))
        elif message["role"] == "tool":
            steps.append(_result(message, waiting))
        elif message["role"] == "user":
            steps.append(UserTurn(content_text(message.get("content"))))
            own = {}
    if not any(isinstance(step, Exchange) for step in steps):
        return failed_trial("The log holds no message from the assistant.")
    return tuple(steps), None


def actions_of(steps: Sequence[Step]) -> tuple[Action, ...]:
    """Those of the message that these steps begin with."""
    first = steps[0] if steps else None
    return first.reply.actions if isinstance(first, Exchange) and first.reply else ()


def _calls(message: Fields, made: Sequence[Action]) -> list[tuple[Any, Action]]:
    """`made`, in the message's own order. They keep their ids only if those tell them apart."""
    calls = items_of(_without_tool_blocks(message).get("tool_calls"))
    if len(calls) < 2 or len(calls) != len(made):
        return [(None, action) for action in made]
    actions = [read_tool_calls({"tool_calls": [call]})[0] for call in calls]
    ids = [call.get("id") for call in calls]
    telling = len({str(id_) for id_ in ids if id_}) == len(ids)
    return [(id_ if telling else None, action) for id_, action in zip(ids, actions, strict=True)]


def _result(message: Fields, waiting: list[tuple[Any, Action]]) -> ToolResult:
    """Takes the call that it answers from `waiting`: by its id, or else the first that fits."""
    name = message.get("name") or message.get("tool_name") or message.get("function")
    fitting = [c for c in waiting if c[0] and c[0] == message.get("tool_call_id")] or [
        call for call in waiting if name in (None, call[1].name)
    ]
    arguments = None
    if fitting:
        waiting.remove(fitting[0])
        name, arguments = fitting[0][1]
    error = message.get("error")
    text = content_text(message.get("content") or fields_of(error).get("message") or error)
    marked = error or message.get("is_error") or message.get("status") == "error"
    return ToolResult(name and str(name), text, arguments, bool(marked) or reads_as_error(text))


def reads_as_error(result: str) -> bool:
    return result.lstrip().startswith("Error:")


def _message(message: Fields) -> TrialSteps:
    blocks = message.get("content")
    of_openai = ("tool_calls", "function_call", "finish_reason", "response_metadata")
    if isinstance(blocks, list) and not any(map(message.get, of_openai)):
        return _trial(read_body, "anthropic", message | {"content": list(map(_block, blocks))})
    facts = fields_of(message.get("response_metadata"))  # LangChain's
    finish = message.get("finish_reason") or facts.get("finish_reason") or facts.get("stop_reason")
    return _trial(read_message, _without_tool_blocks(message), finish)


def _without_tool_blocks(message: Fields) -> Fields:
    """With its calls where OpenAI's reader looks for them."""
    if not isinstance(message.get("content"), list):
        return message
    blocks = list(map(_block, message["content"]))
    uses = list(filter(is_tool_use, blocks))
    calls = merge_calls([items_of(message.get("tool_calls")), as_calls(uses)])
    return message | {"content": blocks, "tool_calls": calls}


def _block(block: Any) -> Any:
    """One of a kind that we do not know stays as its JSON, so that a difference in it shows."""
    fields = fields_of(block := tool_block(block))
    kind = str(fields.get("type", ""))
    if kind == "tool_use":
        return block
    is_aside = kind in ("reasoning", "step-start") or kind.endswith("_tool_result")
    if is_aside or "thinking" in kind or "reasoningContent" in fields:
        return {"type": "thinking" if "thinking" in kind else "aside"}
    said = fields.get("text")
    if (kind == "text" or isinstance(said, str)) and not user_fields(fields, "text", "citations"):
        return {"type": "text", "text": said}
    kept = {key: value for key, value in fields.items() if key not in ("id", "call_id")}
    return {"type": "text", "text": as_text(kept or block)}


def _from_responses_api(body: Fields) -> list[TrialSteps] | None:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete") and not body.get("error"):
        return [failed_trial(f"The log gives the status '{status}'.")]
    messages = chat_messages(body.get("output")) or [{"role": "assistant", "content": ""}]
    if body.get("output") and not chat_messages(body["output"]):
        return None
    if len(messages) > 1:  # an agent that reports its tools' results too
        return [_with_own(read_trajectory(messages), _around(body, *OF_THE_RESPONSES_API))]
    own = user_fields(messages[0]) | _around(body, *OF_THE_RESPONSES_API)
    return [_with_own(_trial(_responses_api_reply, body, messages[0], status), own)]


def _responses_api_reply(body: Fields, message: Fields, status: str) -> Reply:
    reason = fields_of(body.get("incomplete_details")).get("reason") or "length"
    counts = fields_of(body.get("usage"))
    cached = fields_of(counts.get("input_tokens_details")).get("cached_tokens")
    reasoning = fields_of(counts.get("output_tokens_details")).get("reasoning_tokens")
    usage = read_usage(
        [counts.get("input_tokens")], [counts.get("output_tokens")], cached, reasoning
    )
    metadata = response_metadata(body) | {"created": text_of(body.get("created_at"))}
    finish = "stop" if status == "completed" else reason
    return reported_outcome(body) or read_message(
        message, finish, reasoned=bool(reasoning), usage=usage, **metadata
    )


def read_samples(
    messages: list[Fields],
    finish: Any,
    response_id: str | None,
    model: str | None,
    usage: Usage | None,
) -> list[TrialSteps]:
    """A trial for each message that one call brought back, as a trace's span lists them."""
    found = []
    for number, message in enumerate(map(_as_reply, messages)):
        read = partial(
            read_message,
            served_model=model,
            response_id=f"{response_id}#{number}" if number and response_id else response_id,
            usage=None if number else usage,
        )
        logged = _trial(read, _without_tool_blocks(message), message.get("finish_reason", finish))
        found.append(_with_own(logged, user_fields(message)))
    return found


def _trial(read: Callable[..., Reply], *given: Any) -> TrialSteps:
    try:
        return (Exchange(read(*given)),), None
    except NoReplyError as problem:
        return failed_trial(str(problem))


def _as_reply(message: Fields) -> Fields:
    return (chat_messages([{"content": None} | message | {"role": "assistant"}]) or [message])[-1]


def _choice(body: Fields, number: int) -> TrialSteps:
    choice = body["choices"][number]
    message = _as_reply(fields_of(choice.get("message")) or {"content": choice.get("text")})
    one = choice | {"message": _without_tool_blocks(message)}
    logged = _trial(read_choice, body | _sample(body, number), one)
    own = _around(body) | _around(choice, "message", "text") | user_fields(message)
    return _with_own(logged, own)


def _sample(body: Fields, number: int) -> Fields:
    """The later samples of a response are fresh, though they share its id and its tokens."""
    ids = {key: f"{body[key]}#{number}" for key in ("id", "responseId") if body.get(key)}
    return ids | {"usage": None, "usageMetadata": None} if number else {}


def _is_choice(value: Any) -> bool:
    """A reply that is itself JSON may have a field named "choices"."""
    fields = fields_of(value)
    message = fields_of(fields.get("message"))
    return "finish_reason" in fields or not message.keys().isdisjoint(
        ("content", "tool_calls", "function_call")
    )


def _has_parts(candidates: Any) -> bool:
    first = candidates[0] if isinstance(candidates, list) and candidates else None
    return isinstance(first, dict) and isinstance(first.get("content"), dict)
