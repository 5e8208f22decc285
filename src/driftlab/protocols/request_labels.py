"""Reads settings and messages back from requests, to check a run's labels and cases."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.core.records import Case, WireRequest

# Each setting, with its names in the providers' request bodies.
SETTING_FIELDS = {
    "temperature": ("temperature",),
    "seed": ("seed", "random_seed"),
    "top_p": ("top_p", "topP"),
    "max_tokens": (
        "max_tokens",
        "max_completion_tokens",
        "max_new_tokens",
        "maxOutputTokens",
        "max_output_tokens",
        "num_predict",
    ),
    "logprobs": ("logprobs", "top_logprobs", "responseLogprobs", "response_logprobs"),
}
_SECTIONS = ("options", "generationConfig", "generation_config", "parameters", "params")
_NOT_SETTINGS = ("reasoning", "thinking", "metadata", "response_format", "format")


def sent_labels(requests: Iterable[WireRequest]) -> dict[str, Any]:
    """Return each sampling setting's value in these requests, and the model if they name one.

    A setting is None if it is absent or has more than one value.
    """
    values: dict[str, set[Any]] = {name: set() for name in SETTING_FIELDS}
    models = set()
    for request in requests:
        body = json.loads(request.body)
        body = body if isinstance(body, dict) else {}
        models |= {body[key] for key in ("model", "model_id") if isinstance(body.get(key), str)}
        usual = [body, *(body[key] for key in _SECTIONS if isinstance(body.get(key), dict))]
        deeper = list(_nested_objects({k: v for k, v in body.items() if k not in _NOT_SETTINGS}))
        for name, keys in SETTING_FIELDS.items():
            values[name] |= _numbers(usual, keys) or _numbers(deeper, keys[:1]) or {None}
    labels = {name: found.pop() if len(found) == 1 else None for name, found in values.items()}
    return labels | ({"model": models.pop()} if len(models) == 1 else {})


def contains_case(request: WireRequest, case: Case) -> bool:
    """Whether the request contains the case's messages, and those its prompt and snippets."""
    strings = set(strings_in(json.loads(request.body)))
    messages = [message.content for message in case.messages]
    if not all(isinstance(content, str) for content in messages):
        return False
    parts = [case.prompt, *(snippet.text for snippet in case.snippets)]
    return strings.issuperset(messages) and all(any(p in m for m in messages) for p in parts)


def _numbers(sections: Iterable[dict[str, Any]], keys: Iterable[str]) -> set[Any]:
    found = (section.get(key) for section in sections for key in keys)
    written = (int(v) if isinstance(v, str) and v.isascii() and v.isdecimal() else v for v in found)
    return {value for value in written if type(value) in (int, float)}


def _nested_objects(section: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for value in section.values():
        if isinstance(value, dict):
            yield value
            yield from _nested_objects(value)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
