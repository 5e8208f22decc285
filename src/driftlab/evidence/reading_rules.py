"""The versions of the rules that read replies and answers. Each bundle records those it had."""

from dataclasses import replace

from driftlab.records import RunInfo
from driftlab.replies import REPLY_RULES
from driftlab.sameness.levels import ANSWER_RULES

READING_RULES = {"replies": REPLY_RULES, "answers": ANSWER_RULES}


def with_tools_as_marked(info: RunInfo) -> RunInfo:
    """Earlier rules stored `writes: false` for every tool of a file that marked none."""
    if info.rules["answers"] >= 3 or any(tool.writes for tool in info.reader.tools):
        return info
    tools = tuple(replace(tool, writes=None) for tool in info.reader.tools)
    return replace(info, reader=replace(info.reader, tools=tools))
