"""Reads what a log says was asked: the prompt, and the settings that came with it."""

import json
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from driftlab.core.hashing import hash_text
from driftlab.files.row import Row, as_text, field_key
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of

SYSTEM_FIELDS = ("system", "system_prompt", "system_message", "system_instruction", "instructions")

_SAMPLING = (
    *("model", "temperature", "top_p", "top_k", "seed", "max_tokens", "max_output_tokens"),
    *("max_completion_tokens", "frequency_penalty", "presence_penalty", "reasoning_effort"),
)
# What changes a reply, so that rows which differ in one are not quite repeats.
_SETTINGS = frozenset(
    map(
        field_key,
        (
            *(*_SAMPLING, *SYSTEM_FIELDS, "temp", "effort", "tools", "tool_choice"),
            *("response_format", "previous_response_id", "prompt_version", "history", "context"),
        ),
    )
)
_DEEPEST_SETTING = 4
_ASKED = ("messages", "input", "contents", "prompt")
# Made anew for each call, so that they would turn repeats into cases of their own.
_VOLATILE = frozenset(
    {"id", "tool_call_id", "tool_use_id", "source", "status", "response_metadata", "usage_metadata"}
)
_FIRST_KEYS = {"role": 0, "type": 1}
_MESSAGES = re.compile(r"""\s*\[\s*\{.*?["']role["']\s*:""", re.DOTALL)


def prompt_text(value: Any) -> str:
    """One spelling for a prompt that has structure, whatever the order of its keys."""
    if isinstance(value, str) and _MESSAGES.match(value):
        value = parse_if_structured(value)
    if not isinstance(value, dict | list):
        return as_text(value)
    if messages := chat_messages(value):
        value = list(map(_without_ids, messages))
    return json.dumps(_in_order(value), ensure_ascii=False)


def _without_ids(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {
        key: list(map(_without_ids, value)) if isinstance(value, list) else value
        for key, value in fields.items()
        if key not in _VOLATILE and value not in (None, [], {})
    }


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (_FIRST_KEYS.get(key, 2), key))
        return {key: _in_order(value[key]) for key in keys}
    return list(map(_in_order, value)) if isinstance(value, list) else value


def request_messages(request: Any) -> list[Fields]:
    request_fields = (fields_of(request).get(key) for key in _ASKED)
    return next(filter(None, map(chat_messages, (request, *request_fields))), [])


def request_fields(request: Any) -> Fields:
    """The body of a request, or a function's arguments, as the fields of a plain log's row."""
    body = dict(request) if isinstance(request, dict) else {"prompt": request}
    found = {key: body.pop(key) for key in ("model", "temperature") if body.get(key) is not None}
    system = [content_text(body.pop(key)) for key in SYSTEM_FIELDS if body.get(key)]
    given = {key: value for key, value in body.items() if value not in (None, "", [], {})}
    key = next((key for key in _ASKED if key in given), None)
    if key and "model" in found and (key != "prompt" or "max_tokens" in given or len(given) == 1):
        prompt, found["settings"] = given.pop(key), given
    else:
        found["settings"] = {key: given.pop(key) for key in _SAMPLING if key in given}
        prompt = next(iter(given.values())) if len(given) == 1 else given or None
    if messages := chat_messages(prompt):
        while len(messages) > 1 and messages[0]["role"] in ("system", "developer"):
            system.append(content_text(messages.pop(0).get("content")))
        lone = len(messages) == 1 and _without_ids(messages[0]).keys() <= {
            "role",
            "type",
            "content",
        }
        prompt = content_text(messages[0].get("content")) if lone else messages
    return found | {"prompt": prompt, "system": "\n".join(system)}


def settings_of(row: Row, skipped: Collection[str]) -> dict[str, str]:
    """Each setting in the row, at any depth, by its name. `skipped` holds keys of fields."""
    found = {}
    for name, key, is_setting in _columns(row.names):
        value = row.fields[key]
        if key in skipped or not (is_setting or isinstance(value, dict | str)):
            continue
        if isinstance(value, str) and not is_setting:
            value = parse_if_structured(value) if value.startswith("{") else None
        for path, setting in [(name, value)] if is_setting else _nested(name, value):
            if isinstance(setting, str | int | float | list | dict) and setting != "":
                text = prompt_text(setting).removesuffix(".0")
                found[path] = text if len(text) < 80 else hash_text(text)
    return found


@lru_cache(maxsize=256)
def _columns(names: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    return [(n, field_key(n), field_key(n.rpartition(".")[2]) in _SETTINGS) for n in names]


def _nested(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    for name, inner in fields_of(value).items():
        if field_key(name) in _SETTINGS:
            yield f"{path}.{name}", inner
        elif path.count(".") < _DEEPEST_SETTING:
            yield from _nested(f"{path}.{name}", inner)
