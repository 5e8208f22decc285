"""Readable names for runs."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from driftlab.analysis.differences import flatten

Facets = Mapping[str, Any]

# The model comes last, since MLflow's tables cut long names short.
_MAIN = ("task_type", "temperature", "concurrency", "provider", "model")
_BARE = ("task_type", "provider", "model")
_SHORT = {"temperature": "T", "concurrency": "c"}
_LONGEST_PART = 40


def facets(labels: Facets, config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's labels, and the other settings that a sweep is likely to vary."""
    provider = config.get("provider", {})
    others = {key: provider.get(key) for key in ("dtype", "base_url")}
    others |= dict(flatten(provider.get("params", {})))
    others |= {key: config.get(key) for key in ("order", "warmup")}
    if labels.get("task_type") == "rag":
        others["retriever"] = config.get("retriever", {}).get("mode")
    for key in ("prompt", "system_prompt"):
        if isinstance(text := config.get("task", {}).get(key), str):
            others[key] = " ".join(text[:_LONGEST_PART].split())
    if isinstance(cases := config.get("task", {}).get("cases"), str):
        others["cases"] = PurePath(cases).name
    return {**labels, **{key: value for key, value in others.items() if value is not None}}


def run_name(labels: Facets) -> str:
    """Such as "sql · T=0 · c=4 · openai · gpt-5.4-mini"."""
    return _join(labels, [key for key in _MAIN if labels.get(key) is not None]) or "imported"


def distinct_names(runs: Sequence[Facets]) -> list[str]:
    """Short names, from only what tells these runs apart."""
    return _told_apart(runs, [key for key in _MAIN if _varies(runs, key)], ["model"])


def full_names(runs: Sequence[Facets]) -> list[str]:
    """Each run's `run_name`, and whatever more tells these runs apart."""
    return _told_apart(runs, [k for k in _MAIN if any(r.get(k) is not None for r in runs)], [])


def _told_apart(runs: Sequence[Facets], keys: list[str], fallback: list[str]) -> list[str]:
    def distinct(chosen: list[str]) -> int:
        return len({_join(run, chosen) for run in runs})

    for key in dict.fromkeys(key for run in runs for key in run):
        if key not in keys and distinct([*keys, key]) > distinct(keys):
            keys = [*keys, key]
    names = [_join(run, keys or fallback) for run in runs]
    if len(set(names)) == len(names):
        return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _varies(runs: Sequence[Facets], key: str) -> bool:
    return any(run.get(key) != runs[0].get(key) for run in runs)


def _join(labels: Facets, keys: Sequence[str]) -> str:
    def part(key: str) -> str:
        value = labels.get(key)
        shown = (
            f"{value:g}" if isinstance(value, float) else "default" if value is None else str(value)
        )
        if key == "model":
            shown = shown.rstrip("/").rpartition("/")[2]
        shown = shown[:_LONGEST_PART]
        return shown if key in _BARE else f"{_SHORT.get(key, key)}={shown}"

    return " · ".join(map(part, keys))
