"""Strips Markdown, LaTeX and look-alike characters before replies are compared."""

import html
import re
import unicodedata
from functools import lru_cache

# What stands around the contents of a \boxed{} or an <answer> element in plain text.
BOX_OPEN, BOX_CLOSE = "⟦", "⟧"

_THIN = "\u2009"
_LOOK_ALIKES = dict.fromkeys("‐‑‒﹣－➖", "-") | {"’": "'", "‘": "'", "“": '"', "”": '"', "⁄": "/"}
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_GROUPING = re.compile(rf"{_THIN}(?<=\d{_THIN})(?=\d{{3}}(?!\d))")
_SPACES = re.compile(r"  +")
_ENTITY = re.compile(r"&#?\w{2,8};")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|mark|code)>")
_ANSWER_TAG = re.compile(r"<(?:(/?)(?:final_)?answer|\|(?:begin|(end))_of_box\|)>", re.I)
_STRUCK = re.compile(r"~~(?<!~~~)[^~\n]{1,80}~~")
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200})\*\*")
_EMPHASIS = re.compile(r"\*+|_+|`+")

# Between two dollar signs, only what cannot be two amounts of money is mathematics.
_DOLLAR_MATH = re.compile(
    r"\$(?<![\\\w]\$)(?=\S)((?:[^$\n\\]++|\\.){1,100}+)(?<![\s(/-])\$(?![\d(])"
)
_DISPLAY_MATH = re.compile(r"(?<!\$)\$\$(?!\$)((?:[^$\\]|\\.){1,2000}+)\$\$(?!\$)", re.S)
_WORDY = re.compile(r"[A-Za-z]{3}|US\Z")
_ESCAPE = re.compile(r"\\(?:[a-zA-Z]+|[^a-zA-Z])")
_ESCAPES = (
    dict.fromkeys(("(", ")", "[", "]", "!", "left", "right", "displaystyle", "bf", "rm"), "")
    | dict.fromkeys((" ", ";", ":", "quad", "qquad"), " ")
    | {sign: sign for sign in "$%&#_*"}
    | {",": _THIN, "\\": "\n", "times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pm": "±"}
    | {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "pi": "π"}
    | {"infty": "∞", "euro": "€", "pounds": "£", "dfrac": r"\frac", "tfrac": r"\frac"}
)
_GROUP = re.compile(
    r"\\(?:frac ?\{(?P<top>[^{}]*)\} ?\{(?P<bottom>[^{}]*)\}"
    r"|(?P<name>text(?:bf|it|rm)?|math(?:bf|rm|it)|mbox|bm|boxed|fbox|sqrt) ?\{(?P<only>[^{}]*)\})"
    r"|\^\{(?P<power>[^{}]*)\}|_\{(?P<index>[^{}]*)\}"
)
_BARE_FRACTION = re.compile(r"\\frac ?(\d)(\d)")
_ATOM = re.compile(r"-?[$√]?[\w.,]+%?(?: [a-z]+illion)?")
_MAX_NESTING = 6


@lru_cache(maxsize=4)  # reading a reply and checking it both start here
def strip_markup(text: str) -> str:
    """Return the text that a reader sees. An unknown LaTeX command is kept, so it still counts."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda letter: _plain_letter(letter[0]), text)
    if "<" in text:
        text = _TAG.sub("", text)
        text = _ANSWER_TAG.sub(lambda tag: BOX_CLOSE if tag[1] or tag[2] else BOX_OPEN, text)
    if "$" in text:
        text = _DOLLAR_MATH.sub(_without_dollars, _DISPLAY_MATH.sub(r"\1", text))
    if "\\" in text:
        text = _without_latex(text)
    if "~~" in text:
        text = _STRUCK.sub("", text)
    if any(text.count(mark) > 1 for mark in "*_`"):  # a lone one, as in `build/*`, is no emphasis
        text = _EMPHASIS.sub(_without_emphasis, text)
    if _THIN in text:
        text = _GROUPING.sub(",", text).replace(_THIN, " ")
    text = text.replace("{,}", ",").replace("\t", " ").replace("\r\n", "\n")
    return (_SPACES.sub(" ", text) if "  " in text else text).strip()


def bold_parts(text: str) -> list[str]:
    """What Markdown sets in bold, as plain text."""
    return [strip_markup(part) for part in _BOLD.findall(text)]


@lru_cache(maxsize=4096)
def _plain_letter(letter: str) -> str:
    category = unicodedata.category(letter)
    if category == "Cf" or letter in "\u034f\ufe0e\ufe0f":
        return ""
    if category == "Zs":
        return _THIN
    if letter in _LOOK_ALIKES:
        return _LOOK_ALIKES[letter]
    # Powers and fractions would run into the digits before them: 10² is not 102.
    keeps_form = unicodedata.decomposition(letter).startswith(("<super>", "<sub>", "<fraction>"))
    return letter if keeps_form or letter == "µ" else unicodedata.normalize("NFKC", letter)


def _without_dollars(math: re.Match[str]) -> str:
    return math[1] if "\\" in math[1] or not _WORDY.search(math[1]) else math[0]


def _without_latex(text: str) -> str:
    # Brackets that touch a figure would read as a minus, so delimiters leave nothing behind.
    text = _ESCAPE.sub(lambda escape: _ESCAPES.get(escape[0][1:], escape[0]), text)
    text = text.replace("{,}", ",").replace("{.}", ".").replace("~", " ")
    text = _BARE_FRACTION.sub(r"\\frac{\1}{\2}", text)
    for _ in range(_MAX_NESTING):
        text, count = _GROUP.subn(_without_group, text)
        if not count or "{" not in text:
            break
    return text


def _without_group(group: re.Match[str]) -> str:
    if group["top"] is not None:
        # The space keeps the whole part of a mixed number apart.
        gap = " " if group.string[group.start() - 1 : group.start()].isdigit() else ""
        return f"{gap}{_as_one(group['top'])}/{_as_one(group['bottom'])}"
    if group["name"] is None:
        return group[0][0] + _as_one(group["power"] or group["index"] or "")
    if group["name"] in ("boxed", "fbox"):
        return f"{BOX_OPEN}{group['only'].strip()}{BOX_CLOSE}"
    return f"√{_as_one(group['only'])}" if group["name"] == "sqrt" else group["only"]


def _as_one(term: str) -> str:
    term = term.strip()
    return term if _ATOM.fullmatch(term) else f"({term})"


def _without_emphasis(marks: re.Match[str]) -> str:
    """Drop emphasis marks, but not those inside a word or between operands, as in `2*3`."""
    before = marks.string[marks.start() - 1 : marks.start()] or " "
    after = marks.string[marks.end() : marks.end() + 1] or " "
    if marks[0][0] == "`":
        return marks[0] if len(marks[0]) > 2 else ""
    joins = (before.isalnum() or before == ")") and (after.isalnum() or after == "(")
    if joins and marks[0] == "**" and (before.isalpha() or after.isalpha()):
        return ""
    return marks[0] if joins or (before.isspace() and after.isspace()) else ""
