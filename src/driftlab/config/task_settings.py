"""Builds a task from its settings, including the case and decision settings all tasks share."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from driftlab.config.validation import build_plugin, build_section, plugin_class
from driftlab.core.errors import DriftlabError
from driftlab.core.records import DecisionSettings
from driftlab.tasks.base import Task
from driftlab.tasks.case_task import CaseTask
from driftlab.tasks.decision_settings import validate_decision_settings
from driftlab.tasks.prompt import PromptTask

DECISION_KEYS = tuple(f"task.{field.name}" for field in fields(DecisionSettings))
_CASE_KEYS = tuple(f.name for f in fields(CaseTask) if f.init and f.name != "name")


def build_task(values: Mapping[str, Any], *, has_rows: bool) -> tuple[Task, Task]:
    """Return the task, and the task that loads its cases.

    These are the same object, unless the user gives cases to a plug-in that builds its own. A
    `PromptTask` then loads them. If a plug-in has a field with the name of a shared setting, the
    value goes to the plug-in.
    """
    declared = {field.name for field in fields(plugin_class("task", values, Task))}
    own = split_task(values)[0]
    given = {key: own.pop(key) for key in _CASE_KEYS if key in own and key not in declared}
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
    """Separate the task's own settings from the decision settings that it does not declare."""
    declared = {field.name for field in fields(plugin_class("task", values, Task))}
    shared = {k: v for k, v in values.items() if f"task.{k}" in DECISION_KEYS and k not in declared}
    own = {key: value for key, value in values.items() if key not in shared}
    for name in ("choices", "ignore_fields", "unordered"):
        if (given := shared.get(name)) is not None:
            items = given if isinstance(given, list) else [given]
            shared[name] = [item if isinstance(item, str) else json.dumps(item) for item in items]
    if not isinstance(shared.get("thresholds"), list | None):
        shared["thresholds"] = [shared["thresholds"]]
    decisions = build_section("task", shared, DecisionSettings)
    validate_decision_settings(decisions)
    return own, decisions
