"""Finds the sources that a reply cites."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

_BRACKETS = re.compile(r"[\[【［]([^\[\]【】［］\n]{1,400})[\]】］]")
_BARE_SNIPPET_ID = re.compile(r"(?<![\w./-])[\w./-]{1,200}#p\d+\b")
_ITEM = re.compile(r"[^,;，、]+?(?:#p\d+\b| and |(?=[,;，、])|\Z)")
_LABEL = re.compile(
    r"^(?:(?:sources?|cite|citation|ref|doc|document|see)(?::\s*|\s+)|.*†|\^)", re.I
)
_POSITION = re.compile(r"\s*#\s*\w[\w#-]*$")
_EXTENSION = re.compile(r"\.(?:txt|md|markdown|x?html?|xml|pdf|sgml)$", re.I)
_NAME = re.compile(r"(?=.*[^\W\d_])\w(?:[\w./&-]*\w)?")
_QUANTITY = re.compile(r"[\d.,]+(?:[kmbtx]|bn|mm|mn|bps?)?(?:-[\d.,]+[a-z]{0,3})?", re.I)
_FOOTNOTE = re.compile(r"[1-9]\d?")
_INTRODUCES_A_VALUE = re.compile(r"(?:\b(?:is|are|was|were|of|to|in|returns)|[=:])\s*$")
_LINK_TARGET = re.compile(r"\([^()\n]*\)|: +\w+://")
_EDITORIAL = frozenset(
    {"sic", "x", "note", "redacted", "edit", "edited", "emphasis", "omitted", "continued"}
    | {"truncated", "todo", "tbd", "n/a", "name", "date", "company", "inaudible", "unaudited"}
)


class Citation(NamedTuple):
    """One cited source. The spans of `[a, b]` meet, and together cover both brackets."""

    start: int
    end: int
    value: str  # the source as `sources` spells it; in lower case if it is not among them
    known: bool


def find_citations(text: str, sources: Iterable[str] | None = None) -> list[Citation]:
    """The citations in `text`, in order. `sources` may be source names or snippet ids."""
    found: list[Citation] = []
    brackets = list(_BRACKETS.finditer(text)) if any(mark in text for mark in "[【［") else []
    outside = _BRACKETS.sub(lambda match: " " * len(match[0]), text) if "#p" in text else ""
    bare = list(_BARE_SNIPPET_ID.finditer(outside)) if "#p" in outside else []
    if not brackets and not bare:
        return found
    known = _spellings(sources or ())
    for match in brackets:
        if not _LINK_TARGET.match(text, match.end()):
            found.extend(_cited(match, known))
    found += [Citation(*match.span(), *_resolve(match[0], known)) for match in bare]
    return sorted(found)


def without_citations(text: str, cited: Sequence[Citation]) -> str:
    """`text` as it reads with its citations taken out."""
    if not cited:
        return text
    pieces, position = [], 0
    for citation in cited:
        pieces.append(text[position : citation.start].removesuffix(" "))
        position = citation.end
    rest = [*pieces, text[position:]]
    return "".join(f" {part}" if part[:1].isalnum() else part for part in rest).lstrip()


def source_name(reference: str) -> str:
    """The source that a reference such as `A.txt#p3` names, in a form fit for comparing."""
    return _EXTENSION.sub("", _POSITION.sub("", reference.strip())).casefold()


def _spellings(sources: Iterable[str]) -> dict[str, str]:
    names = sorted({re.sub(r"#p\d+$", "", source) for source in sources})
    # Exact spellings come last, so that they win when two sources differ only by case or suffix.
    return (
        {source_name(name): name for name in names}
        | {name.casefold(): name for name in names}
        | {name: name for name in names}
    )


def _resolve(reference: str, known: Mapping[str, str]) -> tuple[str, bool]:
    reference = reference.strip(" \t*`'\"")
    for spelling in (reference, _LABEL.sub("", reference)) if known else ():
        located = _POSITION.sub("", spelling)
        for name in (spelling, located, located.casefold(), source_name(spelling)):
            if name in known:
                return known[name], True
    return source_name(_LABEL.sub("", reference)), False


def _cited(match: re.Match[str], known: Mapping[str, str]) -> Iterator[Citation]:
    whole, is_known = _resolve(match[1], known)
    if is_known:
        yield Citation(*match.span(), whole, known=True)
        return
    items = [
        (item.start(), written, *_resolve(written, known))
        for item in _ITEM.finditer(match.string, *match.span(1))
        if (written := item[0].removesuffix(" and ").strip().removeprefix("and "))
    ]
    cited = [item for item in items if item[3] or _names_a_source(item[1], item[2], match)]
    # Beside a sure source, the other items are locators, as in `[a, page 3]`.
    if len(cited) < len(items) and not any(item[3] or "_" in item[2] for item in cited):
        return
    edges = [match.start(), *(item[0] for item in cited[1:]), match.end()]
    for index, (_, _, value, is_known) in enumerate(cited):
        yield Citation(edges[index], edges[index + 1], value, is_known)


def _names_a_source(written: str, name: str, brackets: re.Match[str]) -> bool:
    """Whether something that is no known source is meant as one."""
    if written.startswith(("'", '"')):
        return False
    if _LABEL.match(written) or _EXTENSION.search(written) or "#p" in written:
        return bool(name)
    text, (start, end) = brackets.string, brackets.span()
    before = text[max(0, start - 10) : start]
    if _FOOTNOTE.fullmatch(name):
        return bool(before.strip()) and not _INTRODUCES_A_VALUE.search(before)
    if len(written) == 1 and written.isupper() and _INTRODUCES_A_VALUE.search(before):
        return False  # a choice
    if name in _EDITORIAL or _QUANTITY.fullmatch(name) or not _NAME.fullmatch(name):
        return False
    # A word that touches its brackets is an edit or an index, as in "[T]he" and "row[i]".
    return not (name.isalpha() and (before[-1:].isalpha() or text[end : end + 1].isalpha()))
