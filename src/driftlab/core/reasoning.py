"""The markers with which models set their reasoning apart inside a reply's text."""

import re
from typing import NamedTuple

_TAGS = ("think", "thinking", "reasoning", "thought", "scratchpad", "seed:think")
# What opens a block of reasoning, and what closes it.
_BLOCKS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "Here is my thought process:": "Here is my response:",
}
_OPENING = re.compile(rf"[\s\ufeff]*({'|'.join(map(re.escape, _BLOCKS))})")
# Some chat templates open the block themselves, so a reply can hold only its end.
_OPENED_BY_TEMPLATE = ("<think>", "[THINK]", "◁think▷", "<seed:think>", "<|channel|>analysis")
_MENTION = re.compile(r"""(?:[^\W\d] |[`'"])\Z""")
_RESPONSE = re.compile(
    r"(?:<response>|<\|begin_of_solution\|>|<\|START_RESPONSE\|>)?(.*?)"
    r"(?:</response>|<\|end_of_solution\|>|<\|END_RESPONSE\|>|<\|return\|>|<\|end\|>)?",
    re.S,
)


class FinalText(NamedTuple):
    text: str  # what follows any finished reasoning, stripped
    reasoned: bool
    unfinished: bool  # `text` is reasoning that never ends


def after_reasoning(text: str) -> FinalText:
    position = 0 if _OPENING.match(text) else _unopened_end(text)
    while opening := _OPENING.match(text, position):
        closing = _BLOCKS[opening[1]]
        if (end := text.find(closing, opening.end())) < 0:
            return FinalText(text[position:].strip(), position > 0, unfinished=True)
        position = end + len(closing)
    rest = text[position:].strip()
    if position and rest.endswith(">") and (response := _RESPONSE.fullmatch(rest)):
        rest = response[1].strip()
    return FinalText(rest, position > 0, unfinished=False)


def final_text(text: str) -> str:
    """What a reply says once it has finished reasoning. Empty if it never did."""
    said = after_reasoning(text)
    return "" if said.unfinished else said.text


def _unopened_end(text: str) -> int:
    """Where reasoning with no opening marker ends, or 0. A marker that is talked about is none."""
    for opening in _OPENED_BY_TEMPLATE:
        closing = _BLOCKS[opening]
        if (start := text.find(closing)) < 0 or text.find(opening, 0, start) >= 0:
            continue
        end = start + len(closing)
        if text.startswith(("\n", "\r"), end) and text.endswith("\n", 0, start):
            return end
        in_data = text.lstrip().startswith(("{", '["', "```")) or text.count("```", 0, start) % 2
        if not in_data and not _MENTION.search(text, max(0, start - 2), start):
            return end
    return 0
