"""Recognises a provider's response or messages in a log, and has the live reader read them."""

import json
from collections.abc import Sequence
from typing import Any

from driftlab.errors import ProviderError
from driftlab.files.logged_messages import chat_messages, content_text
from driftlab.files.row import as_text
from driftlab.records import Action, Exchange, RawResponse, Step, ToolResult, UserTurn
from driftlab.replies import read_reply
from driftlab.reply_parts import Fields, fields_of, items_of, read_tool_calls

# A trial's steps, and why it has no reply if it has none.
Logged = tuple[tuple[Step, ...], str | None]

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


def failed(reason: str) -> Logged:
    return (Exchange(None),), reason


def logged_responses(value: Any) -> list[Logged] | None:
    """A trial for each reply that `value` holds. None if it is no response, but a reply itself."""
    if isinstance(value, list):
        return _listed(value)
    if not isinstance(value, dict):
        return None
    if "status_code" in value and "body" in value:  # the response in a line of a batch
        if str(value["status_code"]) != "200":
            return [failed(f"The log gives the status '{value['status_code']}'.")]
        return logged_responses(value["body"])
    if "custom_id" in value and "response" in value:  # the line itself
        return logged_responses(value["response"] or {"error": value.get("error") or "none sent"})
    choices = value.get("choices")
    if isinstance(choices, list) and choices and all(map(_is_choice, choices)):
        return [_read("openai", _with_choice(value, number)) for number in range(len(choices))]
    if value.get("object") == "response":
        return _from_responses_api(value)
    if (messages := chat_messages([value])) and ("role" in value or _has_a_reply(messages)):
        return [trajectory(messages)]
    if chat_messages([value.get("message")]) and "done" in value:
        return [_read("ollama", value)]
    if "usageMetadata" in value or _has_parts(value.get("candidates")):
        candidates = [{"candidates": [one]} for one in items_of(value.get("candidates"))] or [{}]
        return [
            _read("gemini", value | one | _sample(value, n)) for n, one in enumerate(candidates)
        ]
    if value.keys() in ({"message"}, {"messages"}) and isinstance(
        inner := next(iter(value.values())), dict | list
    ):
        return logged_responses(inner)
    return [_read("openai", value)] if value.get("error") else None


def _listed(items: list[Any]) -> list[Logged] | None:
    if (messages := chat_messages(items)) and ("role" in items[0] or _has_a_reply(messages)):
        return [trajectory(messages)]
    entries = list(map(fields_of, items))
    blocks = [
        entry for entry in entries if entry.get("type") in ("text", "output_text", "tool_use")
    ]
    if blocks and all(block.keys() <= _BLOCK_FIELDS for block in blocks):
        return [_message({"role": "assistant", "content": items})]
    if items and all(fields_of(e.get("function")).keys() >= {"name", "arguments"} for e in entries):
        return [_message({"role": "assistant", "tool_calls": items})]
    return logged_responses({"choices": items})


def _has_a_reply(messages: list[Fields]) -> bool:
    return any(message["role"] == "assistant" for message in messages)


def trajectory(messages: list[Fields]) -> Logged:
    """One trial. Its steps begin with the user's opening words, if the list has them."""
    steps: list[Step] = []
    waiting: list[tuple[Any, Action]] = []
    for message in messages:
        if message["role"] == "assistant":
            found, error = _message(message)
            if error:
                return failed(error)
            steps += found
            waiting = _calls(message, actions_of(found))
        elif message["role"] == "tool":
            steps.append(_result(message, waiting))
        elif message["role"] == "user":
            steps.append(UserTurn(content_text(message.get("content"))))
    if not any(isinstance(step, Exchange) for step in steps):
        return failed("The log holds no message from the assistant.")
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


def _message(message: Fields) -> Logged:
    blocks = message.get("content")
    of_openai = ("tool_calls", "function_call", "finish_reason", "response_metadata")
    if isinstance(blocks, list) and not any(map(message.get, of_openai)):
        return _read("anthropic", message | {"content": list(map(_block, blocks))})
    facts = fields_of(message.get("response_metadata"))  # LangChain's
    finish = message.get("finish_reason") or facts.get("finish_reason") or facts.get("stop_reason")
    choice = {"message": _without_tool_blocks(message), "finish_reason": finish}
    return _read("openai", {"choices": [choice]})


def _without_tool_blocks(message: Fields) -> Fields:
    """With its calls where OpenAI's reader looks for them."""
    if not isinstance(message.get("content"), list):
        return message
    blocks = list(map(_block, message["content"]))
    uses = (block for block in blocks if block["type"] == "tool_use")
    calls = [{"id": u.get("id"), "name": u.get("name"), "arguments": u.get("input")} for u in uses]
    return message | {"content": blocks, "tool_calls": message.get("tool_calls") or calls}


def _block(block: Any) -> Any:
    """One of a kind that we do not know stays as its JSON, so that a difference in it shows."""
    fields = fields_of(block)
    kind = str(fields.get("type", ""))
    if kind in ("text", "tool_use") or "thinking" in kind or kind == "reasoning":
        return block
    said = fields.get("text")
    return {"type": "text", "text": said if isinstance(said, str) else as_text(block)}


def _from_responses_api(body: Fields) -> list[Logged] | None:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete") and not body.get("error"):
        return [failed(f"The log gives the status '{status}'.")]
    messages = chat_messages(body.get("output")) or [{"role": "assistant", "content": ""}]
    if body.get("output") and not chat_messages(body["output"]):
        return None
    if len(messages) > 1:  # an agent that reports its tools' results too
        return [trajectory(messages)]
    reason = fields_of(body.get("incomplete_details")).get("reason") or "length"
    usage = fields_of(body.get("usage"))
    choice = {"message": messages[0], "finish_reason": "stop" if status == "completed" else reason}
    completion = {
        "created": body.get("created_at"),
        "choices": [choice],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
    }
    return [_read("openai", body | completion)]


def _read(reply_format: str, body: Fields) -> Logged:
    try:
        return (Exchange(read_reply(reply_format, RawResponse(json.dumps(body)))),), None
    except ProviderError as error:
        return failed(str(error))


def _with_choice(body: Fields, number: int) -> Fields:
    choice = body["choices"][number]
    message = fields_of(choice.get("message")) or {"content": choice.get("text")}
    message = (chat_messages([message]) or [message])[-1]
    one = choice | {"message": _without_tool_blocks(message)}
    return body | {"choices": [one]} | _sample(body, number)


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
