"""The versions of the rules that parse replies and answers. A bundle records those it used."""

from dataclasses import replace

from driftlab.core.records import RunInfo
from driftlab.protocols.replies import REPLY_RULES
from driftlab.protocols.returned_format import RETURNED_RULES, ReturnedFormat
from driftlab.scoring.levels import ANSWER_RULES

READING_RULES = {"replies": REPLY_RULES, "answers": ANSWER_RULES, "returned": RETURNED_RULES}


def has_current_reply_rules(info: RunInfo) -> bool:
    """Return whether the run's raw responses were parsed by the current rule versions."""
    names = ("replies", "returned") if ReturnedFormat.parse(info.reply_format) else ("replies",)
    return all(info.rules.get(name) == READING_RULES[name] for name in names)


def with_current_reader(info: RunInfo) -> RunInfo:
    """Fill in the reader settings that the current rules need and format 2 did not store."""
    if "returned" in info.rules:
        return info
    reader = info.reader
    if form := ReturnedFormat.parse(info.reply_format):  # add the user's named fields
        info = replace(
            info, reply_format=str(ReturnedFormat.of(form.reply_field, reader.decisions))
        )
    if any(tool.writes for tool in reader.tools):
        return info
    # Format 2 stored `writes: false` for every tool if the tools file marked none.
    tools = tuple(replace(tool, writes=None) for tool in reader.tools)
    return replace(info, reader=replace(reader, tools=tools))
