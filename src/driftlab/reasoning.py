"""The markers with which models set their reasoning apart inside a reply's text."""

import re
from typing import NamedTuple

_TAGS = "think|thinking|reasoning"
# Some chat templates open the block themselves, so a reply can hold only its closing tag.
_CLOSED = re.compile(rf"\s*<({_TAGS})>.*?</\1>|.*?\n</think>(?=\r?\n)", re.S)
_OPENED = re.compile(rf"\s*<(?:{_TAGS})>")


class Said(NamedTuple):
    text: str  # what follows any finished reasoning, stripped
    reasoned: bool
    unfinished: bool  # `text` is reasoning that never ends


def after_reasoning(text: str) -> Said:
    block = _CLOSED.match(text) if "</" in text else None
    rest = (text[block.end() :] if block else text).strip()
    return Said(rest, block is not None, bool(_OPENED.match(rest)))


def final_text(text: str) -> str:
    """What a reply says once it has finished reasoning. Empty if it never did."""
    said = after_reasoning(text)
    return "" if said.unfinished else said.text
