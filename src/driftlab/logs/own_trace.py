"""Reads driftlab's own `trace.jsonl`, a plain log whose rows may also list their steps."""

import re
from contextlib import suppress
from dataclasses import replace

from driftlab.bundle.stored import load
from driftlab.bundle.trace import steps_from_json
from driftlab.core.cache_headers import reports_cache_hit
from driftlab.core.records import CACHE_HIT, Exchange, Form, Step, ToolResult
from driftlab.files.row import Row

_OUR_RUN_ID = re.compile(r"run_\d{8}T\d{9}Z_[0-9a-f]{6}")


def own_run_id(row: Row) -> str | None:
    """Return the id of the driftlab run that wrote this row, or None if driftlab did not."""
    found = row.label("run_id")
    return found if found and _OUR_RUN_ID.fullmatch(found) else None


def own_steps(row: Row) -> tuple[Step, ...]:
    """Return a row's steps, without the original run's requests and timings."""

    def imported(step: Step) -> Step:
        if not isinstance(step, Exchange):
            return replace(step, ran=None) if isinstance(step, ToolResult) else step
        headers = step.attempts[-1].headers if step.attempts else None
        if step.reply and reports_cache_hit(headers or {}):
            return Exchange(replace(step.reply, notices=(CACHE_HIT,)))
        return Exchange(step.reply and replace(step.reply, tokens=None), spans=step.spans)

    with suppress(ValueError):
        steps = tuple(map(imported, steps_from_json(row.fields["steps"])))
        if any(isinstance(step, Exchange) for step in steps):
            return steps
    raise row.error("its 'steps' cannot be read. Give the trace.jsonl as driftlab wrote it.")


def own_form(row: Row) -> Form | None:
    """Return the form that a line of a bundle's trace records, if its case is a perturbed one."""
    with suppress(ValueError):
        return load(Form, found) if (found := row.fields.get("form")) else None
    return None
