"""Separates a model's reasoning, such as a `<think>` block, from its final text."""

import re
from typing import NamedTuple

_TAGS = ("think", "thinking", "reasoning", "thought", "scratchpad", "seed:think")
# Maps each opening marker of a reasoning block to its closing marker.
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
# Some chat templates open the block themselves, so the reply has only the closing marker.
_OPENED_BY_TEMPLATE = ("<think>", "[THINK]", "◁think▷", "<seed:think>", "<|channel|>analysis")
_MENTION = re.compile(r"""(?:[^\W\d] |[`'"])\Z""")
_RESPONSE = re.compile(
    r"(?:<response>|<\|begin_of_solution\|>|<\|START_RESPONSE\|>)?(.*?)"
    r"(?:</response>|<\|end_of_solution\|>|<\|END_RESPONSE\|>|<\|return\|>|<\|end\|>)?",
    re.S,
)


class FinalText(NamedTuple):
    text: str  # the stripped text after any completed reasoning blocks
    reasoned: bool  # a completed reasoning block was removed
    unfinished: bool  # `text` is a reasoning block that was never closed


def after_reasoning(text: str) -> FinalText:
    position = 0 if _OPENING.match(text) else _end_of_unopened_block(text)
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
    """Return the text after a reply's reasoning, or "" if the reasoning never finished."""
    final = after_reasoning(text)
    return "" if final.unfinished else final.text


def _end_of_unopened_block(text: str) -> int:
    """Return the end of a reasoning block that has no opening marker, or 0 if there is none.

    A closing marker that is only mentioned, in prose, code or JSON, does not count.
    """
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
