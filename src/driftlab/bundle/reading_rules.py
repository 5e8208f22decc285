"""The versions of the rules that parse replies and answers. A bundle records those it used."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from driftlab.core.records import DecisionSettings, RunInfo
from driftlab.protocols.replies import REPLY_RULES
from driftlab.protocols.reply_parts import MCP_TOOL_USE
from driftlab.protocols.returned_format import RETURNED_RULES, ReturnedFormat
from driftlab.scoring.levels import ANSWER_RULES

READING_RULES = {"replies": REPLY_RULES, "answers": ANSWER_RULES, "returned": RETURNED_RULES}


def has_current_reply_rules(info: RunInfo) -> bool:
    """Return whether the run's raw responses were parsed by the current rule versions."""
    names = ("replies", "returned") if ReturnedFormat.parse(info.reply_format) else ("replies",)
    return all(info.rules.get(name) == READING_RULES[name] for name in names)


def lacks_mcp_calls(info: RunInfo, responses: Iterable[object]) -> bool:
    """Whether these hold MCP calls that Anthropic made, and were read before those counted."""
    return _predates_mcp_calls(info) and any(f'"{MCP_TOOL_USE}"' in str(r) for r in responses)


def must_be_read_again(info: RunInfo) -> bool:
    """Whether today's rules may find other replies in the run's raw responses than it stores."""
    is_current = has_current_reply_rules(info) and not _predates_mcp_calls(info)
    return info.subject.on_the_wire and not is_current


def _predates_mcp_calls(info: RunInfo) -> bool:
    return info.reply_format == "anthropic" and "returned" not in info.rules


def with_current_settings(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Keep a stored setting's meaning. Before format 3, no `task.send` meant that none is sent."""
    task = config.get("task") or {}
    if "perturb" in config or task.get("send", ()) is not None:  # every later config has `perturb`
        return config
    return {**config, "task": {**task, "send": []}}


def with_current_reader(info: RunInfo, given: DecisionSettings | None = None) -> RunInfo:
    """Fill in the reader settings that the current rules need and format 2 did not store.

    The fields that are named in `given`, as those that the run named, are not read as error flags.
    """
    if "returned" in info.rules:
        return info
    reader = info.reader
    if form := ReturnedFormat.parse(info.reply_format):
        own, more = (
            ReturnedFormat.of(form.reply_field, named)
            for named in (reader.decisions, given or DecisionSettings())
        )
        form = own._replace(
            decision=own.decision + more.decision,
            ignored=own.ignored + more.ignored,
            heeds_media_type=False,
        )
        info = replace(info, reply_format=str(form))
    if any(tool.writes for tool in reader.tools):
        return info
    # Format 2 stored `writes: false` for every tool if the tools file marked none.
    tools = tuple(replace(tool, writes=None) for tool in reader.tools)
    return replace(info, reader=replace(reader, tools=tools))
