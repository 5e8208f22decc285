"""Reads the prompt and the settings of a logged request."""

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
# Settings that affect the reply. Rows that differ in one of them are not true repeats.
_SETTINGS = frozenset(
    map(
        field_key,
        (
            *(*_SAMPLING, *SYSTEM_FIELDS, "temp", "effort", "tools", "tool_choice"),
            *("response_format", "previous_response_id", "prompt_version", "history", "context"),
        ),
    )
)
_MAX_SETTING_DEPTH = 4
_PROMPT_KEYS = ("messages", "input", "contents", "prompt")
# These message fields change on every call, and would make each repeat a separate case.
_VOLATILE = frozenset(
    {"id", "tool_call_id", "tool_use_id", "source", "status", "response_metadata", "usage_metadata"}
)
_FIRST_KEYS = {"role": 0, "type": 1}
_MESSAGES = re.compile(r"""\s*\[\s*\{.*?["']role["']\s*:""", re.DOTALL)


def prompt_text(value: Any) -> str:
    """Return a prompt as text. A structured prompt gets a canonical key order and no ids."""
    if isinstance(value, str) and _MESSAGES.match(value):
        value = parse_if_structured(value)
    if not isinstance(value, dict | list):
        return as_text(value)
    if messages := chat_messages(value):
        value = list(map(_without_ids, messages))
    return json.dumps(_sort_keys(value), ensure_ascii=False)


def _without_ids(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {
        key: list(map(_without_ids, value)) if isinstance(value, list) else value
        for key, value in fields.items()
        if key not in _VOLATILE and value not in (None, [], {})
    }


def _sort_keys(value: Any) -> Any:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (_FIRST_KEYS.get(key, 2), key))
        return {key: _sort_keys(value[key]) for key in keys}
    return list(map(_sort_keys, value)) if isinstance(value, list) else value


def request_messages(request: Any) -> list[Fields]:
    if isinstance(said := fields_of(request).get("input"), str):
        return [{"role": "user", "content": said}]
    request_fields = (fields_of(request).get(key) for key in _PROMPT_KEYS)
    return next(filter(None, map(chat_messages, (request, *request_fields))), [])


def request_fields(request: Any) -> Fields:
    """Convert a request body, or a function's arguments, to the fields of a plain log's row."""
    body = dict(request) if isinstance(request, dict) else {"prompt": request}
    found = {key: body.pop(key) for key in ("model", "temperature") if body.get(key) is not None}
    system = [content_text(body.pop(key)) for key in SYSTEM_FIELDS if body.get(key)]
    given = {key: value for key, value in body.items() if value not in (None, "", [], {})}
    key = next((key for key in _PROMPT_KEYS if key in given), None)
    if key and "model" in found and (key != "prompt" or "max_tokens" in given or len(given) == 1):
        prompt, found["settings"] = given.pop(key), given
    else:
        found["settings"] = {key: given.pop(key) for key in _SAMPLING if key in given}
        prompt = next(iter(given.values())) if len(given) == 1 else given or None
    if messages := chat_messages(prompt):
        while len(messages) > 1 and messages[0]["role"] in ("system", "developer"):
            system.append(content_text(messages.pop(0).get("content")))
        keys = _without_ids(messages[0]).keys()
        is_plain_text = len(messages) == 1 and keys <= {"role", "type", "content"}
        prompt = content_text(messages[0].get("content")) if is_plain_text else messages
    return found | {"prompt": prompt, "system": "\n".join(system)}


def settings_of(row: Row, skipped: Collection[str]) -> dict[str, str]:
    """Return the row's settings at any depth, by dotted name. `skipped` holds `field_key`s."""
    found = {}
    for name, key, is_setting in _columns(row.names):
        value = row.fields[key]
        if key in skipped or not (is_setting or isinstance(value, dict | str)):
            continue
        if isinstance(value, str) and not is_setting:
            value = parse_if_structured(value) if value.startswith("{") else None
        for path, setting in [(name, value)] if is_setting else _nested_settings(name, value):
            if isinstance(setting, str | int | float | list | dict) and setting != "":
                text = prompt_text(setting).removesuffix(".0")
                found[path] = text if len(text) < 80 else hash_text(text)
    return found


@lru_cache(maxsize=256)
def _columns(names: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    return [(n, field_key(n), field_key(n.rpartition(".")[2]) in _SETTINGS) for n in names]


def _nested_settings(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    for name, inner in fields_of(value).items():
        if field_key(name) in _SETTINGS:
            yield f"{path}.{name}", inner
        elif path.count(".") < _MAX_SETTING_DEPTH:
            yield from _nested_settings(f"{path}.{name}", inner)
