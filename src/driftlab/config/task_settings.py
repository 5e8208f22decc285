"""The `task.` keys that every task takes: where its cases come from, and where a decision is."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from driftlab.config.validation import build_plugin, build_section, plugin_class
from driftlab.core.errors import DriftlabError
from driftlab.core.records import DecisionSettings
from driftlab.tasks.base import Task
from driftlab.tasks.case_task import CaseTask
from driftlab.tasks.prompt import PromptTask
from driftlab.tasks.reader import check_decisions

DECISION_KEYS = tuple(f"task.{field.name}" for field in fields(DecisionSettings))


CASE_KEYS = tuple(f.name for f in fields(CaseTask) if f.init and f.name != "name")


def build_task(values: Mapping[str, Any], *, has_rows: bool) -> tuple[Task, Task]:
    """The task, and the task that loads its cases.

    They are one, unless a plug-in is given cases, which are then loaded as free prompts are. A
    plug-in that has a field named like one of those settings keeps it for itself.
    """
    declared = {field.name for field in fields(plugin_class("task", values, Task))}
    own = split_task(values)[0]
    given = {key: own.pop(key) for key in CASE_KEYS if key in own and key not in declared}
    given = {key: value for key, value in given.items() if value is not None}
    task = build_plugin("task", own, Task)
    if task.reads_given_cases or not (given or has_rows):
        return task, task
    if not has_rows and given.keys().isdisjoint(("cases", "prompt")):
        raise DriftlabError(
            f"task.{next(iter(given))} applies to the cases that you give, and task {task.name} "
            "builds its own. Set task.cases too, or remove it."
        )
    return task, build_section("task", given, PromptTask)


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
