"""Prepares what the user's function returned for being recorded as JSON."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import hmac
import importlib
import inspect
import json
import os
import secrets
import uuid
from collections.abc import Mapping
from itertools import groupby
from typing import Any

MASKED_SECRET = "**********"  # as pydantic shows every secret
_HASH_KEY = secrets.token_bytes()


def without_framework_wrapper(value: Any) -> Any:
    """Return the messages of an agent framework's result, which also holds live objects."""
    package = type(value).__module__.partition(".")[0]
    if package == "agents" and hasattr(value, "to_input_list"):  # OpenAI's Agents SDK
        if not getattr(value, "is_complete", True):
            raise ValueError("the streamed run has not ended. Consume its events first")
        usage = value.context_wrapper.usage
        counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return {"messages": value.to_input_list(), "usage": counts}
    if package == "pydantic_ai" and hasattr(value, "all_messages"):
        return value.all_messages()
    if isinstance(value, bytes) and value.startswith(b'[{"parts":'):  # its `all_messages_json()`
        return json.loads(value)
    return value


def joined_parts(parts: list[Any]) -> Any:
    """Join what a generator yielded. Where one chunk ends and the next begins is no part of it."""
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    if all(type(part).__name__ == "AIMessageChunk" for part in parts):  # LangChain's
        messages = importlib.import_module("langchain_core.messages")
        return messages.message_chunk_to_message(sum(parts[1:], parts[0]))
    if (said := _langgraph_messages(parts)) is not None:
        return {"messages": said}
    ends_in_an_error = isinstance(parts[-1], dict) and parts[-1].get("error")
    return parts[-1] if ends_in_an_error else parts


def _langgraph_messages(parts: list[Any]) -> list[Any] | None:
    """Return the messages of a graph's stream, in any of its modes, if it holds nothing else."""
    details = [part[-1] if isinstance(part, tuple) and len(part) == 2 else None for part in parts]
    if all(isinstance(each, dict) and "langgraph_node" in each for each in details):
        runs = [[p[0] for p in run] for _, run in groupby(parts, key=lambda part: part[0].id)]
        return [joined_parts(run) if len(run) > 1 else run[0] for run in runs]
    if all(map(_is_only_messages, parts)):
        states = [_listed(state) for state in parts]
        is_growing = all(now[: len(states[at])] == states[at] for at, now in enumerate(states[1:]))
        return states[-1] if is_growing else None
    updates = [u for part in parts if isinstance(part, dict) for u in part.values()]
    changes = [update for update in updates if update is not None]
    if changes and len(updates) == len(parts) and all(map(_is_only_messages, changes)):
        return [message for update in changes for message in _listed(update)]
    return None


def _is_only_messages(state: Any) -> bool:
    return isinstance(state, dict) and list(state) == ["messages"]


def _listed(state: dict[str, Any]) -> list[Any]:
    return state["messages"] if isinstance(state["messages"], list) else [state["messages"]]


def hashed_secret(secret: Any) -> str:
    """Name one of pydantic's secrets by a keyed hash. The key is never stored, so nothing leaks.

    Pydantic masks all secrets alike, so different ones would agree.
    """
    value = repr(secret.get_secret_value()).encode(errors="backslashreplace")
    return f"[secret {hmac.digest(_HASH_KEY, value, 'sha256').hex()[:12]}]"


def plain_value(item: Any) -> Any:
    """The `default` of `json.dumps`, for an interpreter that may have any pydantic, or none."""
    if hasattr(item, "get_secret_value"):
        return hashed_secret(item)
    if hasattr(item, "model_dump"):
        return _model_fields(item)
    if hasattr(item, "__fields__"):  # pydantic 1
        return item.dict(by_alias=True)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if isinstance(item, enum.Enum):
        return item.value
    if isinstance(item, (set, frozenset)):
        return sorted(item, key=repr)
    if isinstance(item, (decimal.Decimal, uuid.UUID, os.PathLike, datetime.timedelta)):
        return str(item)
    if hasattr(item, "isoformat"):
        return item.isoformat()
    if isinstance(item, bytes):
        return item.decode()
    return dict(item) if isinstance(item, Mapping) else array_value(item)


def array_value(item: Any) -> Any:
    """Convert an array. Any other object is refused, since its `repr` may hold an address."""
    if not hasattr(item, "tolist"):
        raise ValueError(f"a value of type {type(item).__name__} has no JSON form")
    return list(item.items()) if hasattr(item, "items") else item.tolist()  # a Series has labels


def _model_fields(model: Any) -> Any:
    # Without one of these, a field that is typed as a base class loses its subclass's fields.
    known = inspect.signature(model.model_dump).parameters
    names = [name for name in ("polymorphic_serialization", "serialize_as_any") if name in known]
    options = dict.fromkeys(["by_alias", *names[:1]], True)
    try:
        fields = model.model_dump(mode="json", **options)
    except TypeError:  # the older option fails on OpenAI's models, which are built lazily
        return dict(model)
    return model.model_dump(**options) if MASKED_SECRET in repr(fields) else fields
