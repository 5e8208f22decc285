"""Applies `task.ignore_fields` and `task.unordered` to a JSON value, before it is compared."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from driftlab.answers.json_text import leaves, without_sentences
from driftlab.core.dotted_names import ROOT, child_path
from driftlab.core.hashing import canonical_json
from driftlab.core.records import DecisionSettings


def counted_value(value: Any, settings: DecisionSettings) -> Any:
    """Return `value` without its ignored fields, and with its unordered lists sorted."""
    kept = without_fields(value, settings.ignore_fields or ())
    return with_sorted_lists(kept, settings.unordered or ())


def turn_name(turn: int) -> str:
    """Return the name under which the JSON of an earlier reply has its fields."""
    return f"turn{turn}"


def settings_for_turn(settings: DecisionSettings, turn: int) -> DecisionSettings:
    """A path may be given as it is, for every turn, or as in `turn1.total`, for that one."""

    def own(paths: Sequence[str] | None) -> tuple[str, ...]:
        return tuple(path.removeprefix(f"{turn_name(turn)}.") for path in paths or ())

    return replace(
        settings, ignore_fields=own(settings.ignore_fields), unordered=own(settings.unordered)
    )


def without_fields(value: Any, names: Sequence[str]) -> Any:
    """Return `value` without these fields. A dotted name leads into objects and lists."""
    if isinstance(value, list):
        return [without_fields(item, names) for item in value]
    if not isinstance(value, dict) or not names:
        return value
    return {
        key: without_fields(
            item, [n.removeprefix(f"{key}.") for n in names if n.startswith(f"{key}.")]
        )
        for key, item in value.items()
        if key not in names
    }


def with_sorted_lists(value: Any, paths: Collection[str], path: str = ROOT) -> Any:
    """Return `value` with the lists at these paths in one fixed order."""
    if not paths:
        return value
    if isinstance(value, dict):
        return {key: with_sorted_lists(v, paths, child_path(path, key)) for key, v in value.items()}
    if not isinstance(value, list):
        return value
    # A list within the list, such as a pair of coordinates, has no path and keeps its order.
    items = [v if isinstance(v, list) else with_sorted_lists(v, paths, path) for v in value]
    return sorted(items, key=_sort_key) if path in paths else items


def _sort_key(item: Any) -> tuple[str, ...]:
    """Sort by labels, then numbers, then sentences.

    So an item keeps its place when its amount changes, or when its description is reworded.
    """
    blanked = without_sentences(item, [])
    labels = [leaf for _, leaf in leaves(blanked) if isinstance(leaf, str)]
    return tuple(map(canonical_json, (labels, blanked, item)))
