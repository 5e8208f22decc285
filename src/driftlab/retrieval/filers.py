"""Whose filing a document is, and which filings a question asks about."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.terms import terms

_COVER = 12_000  # characters
_LEGAL_FORM = (
    r"inc|incorporated|corp|corporation|co|company|companies|plc|ltd|limited|llc|lp|l\.p|n\.v|s\.a"
    r"|group|holdings?"
)
_NAMES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^(?:COMPANY CONFORMED NAME|Company|Registrant): ?(.{2,80})$",
        r"(?i:exact name of registrant[a-z ]{0,40}):\s*(.{2,80}?)(?= State or|$)",
        r"([^\n|]{2,80}?)[\s|*_]*\((?i:exact\s+name\s+of)",
        # A title, or the subject of the first sentence.
        r"\A(?:.{0,80}\n+){0,6}?[#* ]*((?:(?:[A-Z\d][\w.&'’-]*,?|of|&|and) ){1,5}"
        rf"(?=[A-Z])(?i:{_LEGAL_FORM}|bancorp|bancshares))\b",
    )
]
_FILE_NUMBER = re.compile(r".*(?:\d-\d{3,}|\.(?:jpg|gif|png))\W*")
_LEGAL_ENDING = re.compile(rf"(?:[\s,.&]+(?:and|{_LEGAL_FORM}|com)\b|\s*/\w+/?)+[\s.*]*\Z", re.I)
_TICKER = re.compile(
    r"(?:^Ticker: |under the (?:ticker |trading )?symbol [“\"]?|^Common [Ss]tock[^|\n]*\| )"
    r"([A-Z]{1,5})\b",
    re.MULTILINE,
)
# Only a cover says which year a filing is for. Any page may mention "the year ended".
_PERIOD = re.compile(
    r"PERIOD OF REPORT: (\d{4})|(?:form 10-?k|annual report)[\s\S]{0,400}?"
    r"for the (?:fiscal )?year ended[\s\S]{0,45}?\b((?:19|20)\d\d)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(?<![\d$,.])(?:19|20)\d\d(?!\d)")
_WORD = re.compile(r"[^\W_]+(?:&[^\W_]+)?(?:['’]s\b)?")
_FILE_WORD = re.compile(
    r"\d+[kqf]?|(?:fy|q|p|page|part|doc)\d*|[kq]|annual|reports?|filings?|form|full|submission"
    r"|primary|document|sec|edgar|data|final|txt|html?|pdf"
)
# First words of many names, which are never written in lower case.
_PLACES = frozenset(
    {"america", "american", "united", "china", "canadian", "british", "texas", "european", "boston"}
)
_OTHER_COMPANY = 0.2
_OTHER_FILE_NAME = 0.6
_OTHER_YEAR = 0.7


class Filer(NamedTuple):
    name: str | None
    ticker: str | None
    labels: Sequence[str]  # the words of its file's path that could be a name
    year: int | None


class Mention(NamedTuple):
    """Words of a question that name a company, and the documents that are that company's."""

    start: int
    end: int
    documents: NDArray[np.bool_]


def identify(path: str, text: str) -> Filer:
    cover = text[:_COVER]
    name = next((match[1] for pattern in _NAMES if (match := pattern.search(cover))), "")
    name = _LEGAL_ENDING.sub("", _FILE_NUMBER.sub("", name)).strip(" #*_")
    name = re.sub(r"(?i)\Athe ", "", name) if terms(name) else ""  # "The Company" names nobody
    ticker = _TICKER.search(cover)
    labels = []
    for part in PurePosixPath(path).with_suffix("").parts:
        words = [w for w in _words(part) if not _FILE_WORD.fullmatch(w)]
        labels += ["".join(words[:n]) for n in range(1, len(words) + 1)]
    if name and (period := _PERIOD.search(cover)):
        year = period[1] or period[2]
    else:
        year = next(iter(_YEAR.findall(path)), None)
    return Filer(name or None, ticker[1] if ticker else None, labels, int(year) if year else None)


class Directory:
    """The companies of a corpus, by every name that a question might use."""

    def __init__(self, filers: Sequence[Filer], is_ordinary: Callable[[str], bool]) -> None:
        """`is_ordinary` says whether the corpus also uses a word in lower case."""
        self._is_ordinary = is_ordinary
        self._years = np.array([filer.year or 0 for filer in filers])
        names = ["".join(_words(filer.name or "")) for filer in filers]
        self._identified = np.array([bool(name) for name in names])
        self._labelled = np.array([bool(filer.labels) for filer in filers])
        self._whole: dict[str, set[int]] = {}
        self._short: dict[str, set[int]] = {}
        self._labels: dict[str, set[int]] = {}
        for number, (filer, name) in enumerate(zip(filers, names, strict=True)):
            self._whole.setdefault(name, set()).add(number)
            for length in range(4, len(name)):
                self._short.setdefault(name[:length], set()).add(number)
            for label in [*filer.labels, *_words(filer.ticker or ""), *_initials(filer.name or "")]:
                self._labels.setdefault(label, set()).add(number)
        paths = ["/".join(filer.labels) for filer in filers]
        self._path = np.unique(paths, return_inverse=True)[1]
        self._company = np.unique(np.where(self._identified, names, paths), return_inverse=True)[1]

    def mentions(self, question: str) -> list[Mention]:
        """The longest name at each place in the question."""
        words = list(_WORD.finditer(question))
        found: list[Mention] = []
        for first, word in enumerate(words):
            if found and word.start() < found[-1].end:
                continue
            for last in reversed(words[first : first + 6]):
                if numbers := self._named(question[word.start() : last.end()], first == 0):
                    documents = np.isin(self._company, self._company[list(numbers)])
                    # Files without a cover, named alike, are the same filing's pages or exhibits.
                    documents |= np.isin(self._path, self._path[documents]) & ~self._identified
                    found.append(Mention(word.start(), last.end(), documents))
                    break
        return found

    def weights(self, question: str, mentions: Sequence[Mention]) -> NDArray[np.float64]:
        """For each document, 1 if the question may be about it, and less if it is not."""
        weights = np.ones(len(self._years))
        company = self._company.copy()
        if mentions:
            # A file with no known filer may be a part of the filing that is asked about. Its
            # name speaks against that only where file names are how the company is known.
            by_file_name = not any((m.documents & self._identified).any() for m in mentions)
            weights[self._labelled & by_file_name] = _OTHER_FILE_NAME
            weights[self._identified] = _OTHER_COMPANY
        for number, mention in enumerate(mentions, 1):
            weights[mention.documents] = 1
            company[mention.documents] = -number  # one company, though it may have been renamed
        if years := _YEAR.findall(question):
            # A filing repeats earlier years, so the latest year asked for picks the filing.
            right = self._years == int(max(years))
            has_right = np.isin(company, company[right])
            weights[has_right & ~right & (self._years > 0)] *= _OTHER_YEAR
        return weights

    def _named(self, phrase: str, opens_question: bool) -> set[int]:
        bare = re.sub(r"['’]s\Z", "", phrase)
        words = _words(bare)
        key = "".join(words)
        whole, short = self._whole.get(key, set()), self._short.get(key, set())
        labelled = self._labels.get(key, set())
        if not key or not (whole or short or labelled):
            return set()
        if not terms(words[-1]) and not (bare[-1].isupper() and len(bare) > 1):
            return set()
        if not all(self._is_ordinary(word) or word in _PLACES for word in words):
            return whole | short | labelled
        # "Target", "ALL" and "General Mills" are names only when they are written as names.
        if len(words) > 1:
            return whole | (short | labelled if bare[0].isupper() else set())
        if bare.isupper() or bare != phrase:
            return whole | labelled
        if bare[0].isupper() and not opens_question:
            return whole | {number for number in labelled if not self._identified[number]}
        return set()


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    return [word for word in re.findall(r"[a-z\d]+", plain.replace("'", "")) if word != "and"]


def _initials(name: str) -> list[str]:
    """IBM, J&J, BoA and BofA."""
    words = _words(name)
    if len(words) < 3 and "&" not in name:
        return []
    return ["".join(w[0] for w in words), "".join(w if w == "of" else w[0] for w in words)]
