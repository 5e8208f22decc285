"""The versions of the rules that read replies and answers. Each bundle records those it had."""

from dataclasses import replace

from driftlab.records import RunInfo
from driftlab.replies import REPLY_RULES
from driftlab.sameness.levels import ANSWER_RULES
from driftlab.subjects.returned_format import RETURNED_RULES, ReturnedFormat

READING_RULES = {"replies": REPLY_RULES, "answers": ANSWER_RULES, "returned": RETURNED_RULES}


def reads_responses_alike(info: RunInfo) -> bool:
    """Whether today's rules read the run's raw responses as its own did."""
    names = ("replies", "returned") if ReturnedFormat.parse(info.reply_format) else ("replies",)
    return all(info.rules.get(name) == READING_RULES[name] for name in names)


def with_tools_as_marked(info: RunInfo) -> RunInfo:
    """Earlier rules stored `writes: false` for every tool of a file that marked none."""
    if info.rules["answers"] >= 3 or any(tool.writes for tool in info.reader.tools):
        return info
    tools = tuple(replace(tool, writes=None) for tool in info.reader.tools)
    return replace(info, reader=replace(info.reader, tools=tools))
