"""The `task.` keys that say where a decision is. Every task takes them, and none declares them."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from driftlab.config.validation import build_section, plugin_class
from driftlab.core.records import DecisionSettings
from driftlab.tasks.base import Task
from driftlab.tasks.reader import check_decisions

DECISION_KEYS = tuple(f"task.{field.name}" for field in fields(DecisionSettings))


def split_task(values: Mapping[str, Any]) -> tuple[dict[str, Any], DecisionSettings]:
    """The task's own settings, and these. A plug-in that has such a field keeps it for itself."""
    declared = {field.name for field in fields(plugin_class("task", values, Task))}
    ours = {k: v for k, v in values.items() if f"task.{k}" in DECISION_KEYS and k not in declared}
    own = {key: value for key, value in values.items() if key not in ours}
    for name in ("choices", "ignore_fields"):
        if (given := ours.get(name)) is not None:
            items = given if isinstance(given, list) else [given]
            ours[name] = [item if isinstance(item, str) else json.dumps(item) for item in items]
    decisions = build_section("task", ours, DecisionSettings)
    check_decisions(decisions)
    return own, decisions
