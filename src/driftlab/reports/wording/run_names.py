"""Readable names for runs, and short labels that can still be told apart."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from driftlab.core.dotted_names import flatten

RunSettings = Mapping[str, Any]

# The model comes last, since MLflow's tables cut long names short.
_MAIN = ("task_type", "temperature", "concurrency", "provider", "model")
_BARE = ("task_type", "provider", "model")
_SHORT = {"temperature": "T", "concurrency": "c"}
_LONGEST_PART = 32
_LONGEST_PROMPT = 40


def naming_settings(labels: RunSettings, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's labels and the other settings that a sweep may vary: a summary's `facets`."""
    provider = config.get("provider", {})
    others = {key: provider.get(key) for key in ("dtype", "base_url")}
    others |= dict(flatten(provider.get("params", {})))
    others |= {key: config.get(key) for key in ("order", "warmup")}
    if labels.get("task_type") == "rag":
        others["retriever"] = config.get("retriever", {}).get("mode")
    for key in ("prompt", "system_prompt"):
        if isinstance(text := config.get("task", {}).get(key), str):
            others[key] = " ".join(text[:_LONGEST_PROMPT].split())
    if isinstance(cases := config.get("task", {}).get("cases"), str):
        others["cases"] = PurePath(cases).name
    return {**labels, **{key: value for key, value in others.items() if value is not None}}


def run_name(labels: RunSettings) -> str:
    """Return a name such as "sql · T=0 · c=4 · openai · gpt-5.4-mini"."""
    keys = [key for key in _MAIN if labels.get(key) is not None]
    return _joined([labels], keys)[0] or "imported"


def distinct_names(runs: Sequence[RunSettings]) -> list[str]:
    """Short names, from only what tells these runs apart."""
    return _unique_names(runs, [key for key in _MAIN if _varies(runs, key)], ["model"])


def full_names(runs: Sequence[RunSettings]) -> list[str]:
    """Each run's `run_name`, and whatever more tells these runs apart."""
    return _unique_names(runs, [k for k in _MAIN if any(r.get(k) is not None for r in runs)], [])


def shortened(texts: Sequence[str], most: int) -> list[str]:
    """Cut each text to about `most` characters: its start, and where it differs from the nearest.

    Texts that differ never come out the same.
    """
    forks = dict.fromkeys(sorted(texts), 0)
    for a, b in pairwise(forks):
        forks[b] = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
        forks[a] = max(forks[a], forks[b])
    while True:
        short = {text: _cut(text, fork, most) for text, fork in forks.items()}
        if len(set(short.values())) == len(short):
            return [short[text] for text in texts]
        most *= 2


def _cut(text: str, fork: int, most: int) -> str:
    if len(text) <= most:
        return text
    head, rest = most // 2, most - most // 2
    if not fork:  # a model's date or size is at its end
        fork = len(text) if " " not in text else 0
    start = min(fork - rest // 2, len(text) - rest)
    if start <= head:
        return f"{text[:most]}…"
    return f"{text[:head]}…{text[start : start + rest]}{'…' * (start + rest < len(text))}"


def _unique_names(runs: Sequence[RunSettings], keys: list[str], fallback: list[str]) -> list[str]:
    def distinct(chosen: list[str]) -> int:
        return len(set(_joined(runs, chosen)))

    for key in dict.fromkeys(key for run in runs for key in run):
        if key not in keys and distinct([*keys, key]) > distinct(keys):
            keys = [*keys, key]
    names = _joined(runs, keys or fallback)
    if len(set(names)) == len(names):
        return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _varies(runs: Sequence[RunSettings], key: str) -> bool:
    return any(run.get(key) != runs[0].get(key) for run in runs)


def _joined(runs: Sequence[RunSettings], keys: Sequence[str]) -> list[str]:
    columns = [_parts([run.get(key) for run in runs], key) for key in keys]
    return [" · ".join(column[place] for column in columns) for place in range(len(runs))]


def _parts(values: Sequence[Any], key: str) -> list[str]:
    texts = [
        f"{value:g}" if isinstance(value, float) else "default" if value is None else str(value)
        for value in values
    ]
    if key == "model":
        bare = [text.rstrip("/").rpartition("/")[2] for text in texts]
        texts = bare if len(set(bare)) == len(set(texts)) else texts
    title = "" if key in _BARE else f"{_SHORT.get(key, key)}="
    return [title + text for text in shortened(texts, _LONGEST_PART)]
