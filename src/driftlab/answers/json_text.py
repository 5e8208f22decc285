"""Reads JSON out of a reply: strictly, or from inside what a model wrapped around it."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from driftlab.answers.text import unwrap
from driftlab.core.json_numbers import read_decimal
from driftlab.core.reasoning import final_text

_MAX_DEPTH = 100  # keeps every recursive reader of the value far from Python's limit
_FENCED = re.compile(r"```(?:json\w?)?[ \t]*\r?\n?(.*?)```", re.S | re.I)
_OPENING = re.compile(r'\{\s*["}]|\[\s*[{"\[]|^\[(?=[-\d\]])', re.M)


class Json(NamedTuple):
    value: Any
    strict: bool  # the whole reply was this value and nothing else


def parse_json(text: str) -> Json | None:
    """The value that all of `text` is, under RFC 8259 and with no repeated key."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return Json(value, strict=True) if _shallow(value, text) else None


def recover_json(text: str) -> Json | None:
    """The one value that a reply offers, after its reasoning and within fences or prose."""
    if whole := parse_json(text):
        return whole
    text = final_text(text).removeprefix("\ufeff")
    if unwrapped := parse_json(unwrap(text)):
        return Json(unwrapped.value, strict=False)
    values = [found.value for block in _FENCED.findall(text) if (found := parse_json(block))]
    values = values or [value for value, _ in _embedded(text)]
    # Choosing between two different values would be a guess.
    if values and all(value == values[0] for value in values):
        return Json(values[0], strict=False)
    return None


def text_beside_json(text: str) -> str:
    """Return the prose around the value that `recover_json` finds, with `{…}` in its place."""
    if parse_json(text):
        return ""
    blocks = [block.span() for block in _FENCED.finditer(text) if parse_json(block[1])]
    edges = [0, *chain.from_iterable(blocks or (span for _, span in _embedded(text))), len(text)]
    parts = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    said = [part.strip() for part in parts]
    return " {…} ".join(said).strip() if any(said) else ""


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each scalar or empty container with the keys that lead to it, whatever their order."""
    if isinstance(value, dict) and value:
        for key in sorted(value):
            yield from leaves(value[key], (*path, key))
    elif isinstance(value, list) and value:
        for item in value:
            yield from leaves(item, path)
    else:
        yield path, value


def is_finite(value: Any) -> bool:
    """Whether a value holds no NaN or infinity, which stand for a calculation that failed."""
    return all(math.isfinite(leaf) for _, leaf in leaves(value) if isinstance(leaf, float))


def _embedded(text: str) -> list[tuple[Any, tuple[int, int]]]:
    """Return each value within prose, with where it starts and ends."""
    values, position = [], 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = _LENIENT_DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return []  # what follows lies inside a broken value, and is only a part of it
        if not _shallow(value, text):
            return []
        values.append((value, (opening.start(), position)))
    return values


def _shallow(value: Any, text: str) -> bool:
    if text.count("[") + text.count("{") <= _MAX_DEPTH:
        return True
    level = [value]
    for _ in range(_MAX_DEPTH):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return not level


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("a key is repeated")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=read_decimal, parse_constant=read_decimal
)
# Python writes a missing float as NaN. That is no valid JSON, but the other fields can be read.
_LENIENT_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=read_decimal)


def is_sentence(value: Any) -> bool:
    """Whether a JSON value is a string as long as a sentence, and so may be reworded."""
    if not isinstance(value, str):
        return False
    size = 0 if value.isascii() else len(value.encode(errors="surrogatepass"))
    is_long = len(value.split(maxsplit=4)) >= 4 or size >= 45
    # An account number in groups of four is as long as a sentence, but cannot be reworded.
    return is_long and 3 * sum(map(value.count, "0123456789")) < len(value)


def without_sentences(value: Any, sentences: list[str]) -> Any:
    """Return `value` with a blank for each string of sentence length. They join `sentences`."""
    if isinstance(value, dict):
        return {key: without_sentences(value[key], sentences) for key in sorted(value)}
    if isinstance(value, list):
        return [without_sentences(item, sentences) for item in value]
    if is_sentence(value):
        sentences.append(value)
        return "\0"
    return value
