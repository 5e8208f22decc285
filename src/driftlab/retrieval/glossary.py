"""The finance vocabulary in glossary.toml, and the abbreviations that a corpus defines."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from driftlab.retrieval.sections import ITEM_ORDER
from driftlab.retrieval.terms import terms

Phrase = tuple[str, ...]

_ABBREVIATION = re.compile(r"\((?:the )?[“\"]?([A-Z]{2,6})s?[”\"]?\)")
_LONGEST_PHRASE = 6


@dataclass(frozen=True, slots=True)
class Statement:
    names: tuple[Phrase, ...]
    lines: tuple[Phrase, ...]


@dataclass(frozen=True, slots=True)
class Glossary:
    instructions: frozenset[str]
    synonyms: Mapping[Phrase, tuple[Phrase, ...]]
    measures: Mapping[Phrase, tuple[Phrase, ...]]
    statements: tuple[Statement, ...]
    items: Mapping[Phrase, int]  # the position in the 10-K of the Item that a phrase suggests


def glossary_with(abbreviations: Iterable[Sequence[str]]) -> Glossary:
    builtin = _builtin_glossary()
    synonyms = dict(builtin.synonyms)
    _add_synonyms(synonyms, (_phrases(",".join(pair)) for pair in abbreviations))
    return replace(builtin, synonyms=synonyms)


def find_abbreviations(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Find definitions by initials, such as `net interest income ("NII")`."""
    found = set()
    for text in texts:
        for match in _ABBREVIATION.finditer(text):
            before = re.findall(r"[A-Za-z]+", text[max(0, match.start() - 100) : match.start()])
            for count in range(len(match[1]), len(match[1]) + 3):
                words = [word.lower() for word in before[-count:]]
                if match[1].lower() in (
                    "".join(w[0] for w in ws) for ws in (words, filter(terms, words))
                ):
                    found.add((match[1], " ".join(words)))
                    break
    return sorted(found)


def phrases_in(question: Sequence[str], known: Mapping[Phrase, object]) -> Iterator[Phrase]:
    """Yield the known phrases among a question's terms, except those inside a longer one."""
    covered = 0
    for start in range(len(question)):
        for end in range(min(start + _LONGEST_PHRASE, len(question)), max(start, covered), -1):
            if (phrase := tuple(question[start:end])) in known:
                covered = end
                yield phrase
                break


@cache
def _builtin_glossary() -> Glossary:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    statements = tuple(
        Statement(_phrases(entry["names"]), _phrases(entry["lines"]))
        for entry in data["statements"].values()
    )
    synonyms: dict[Phrase, tuple[Phrase, ...]] = {}
    _add_synonyms(synonyms, [*map(_phrases, data["synonyms"]), *(s.names for s in statements)])
    measures = {
        name: _phrases(lines)
        for names, lines in data["measures"].items()
        for name in _phrases(names)
    }
    items = {
        cue: ITEM_ORDER[item] for item, cues in data["items"].items() for cue in _phrases(cues)
    }
    return Glossary(frozenset(terms(data["instructions"])), synonyms, measures, statements, items)


def _phrases(listed: str) -> tuple[Phrase, ...]:
    return tuple(filter(None, (tuple(terms(phrase)) for phrase in listed.split(","))))


def _add_synonyms(
    synonyms: dict[Phrase, tuple[Phrase, ...]], groups: Iterable[tuple[Phrase, ...]]
) -> None:
    for group in groups:
        for phrase in group:
            others = (other for other in group if other != phrase)
            synonyms[phrase] = tuple(dict.fromkeys((*synonyms.get(phrase, ()), *others)))
