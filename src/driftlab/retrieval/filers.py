"""Identify the company and year of each filing, and the filings that a question asks about."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.terms import terms

_COVER_LENGTH = 12_000  # characters
_LEGAL_FORM = (
    r"inc|incorporated|corp|corporation|co|company|companies|plc|ltd|limited|llc|lp|l\.p|n\.v|s\.a"
    r"|group|holdings?"
)
_NAME_PATTERNS = [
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
_GENERIC_FILE_WORD = re.compile(
    r"\d+[kqf]?|(?:fy|q|p|page|part|doc)\d*|[kq]|annual|reports?|filings?|form|full|submission"
    r"|primary|document|sec|edgar|data|final|txt|html?|pdf"
)
# These words begin many company names. They count as common words, although they are never written
# in lower case.
_PLACES = frozenset(
    {"america", "american", "united", "china", "canadian", "british", "texas", "european", "boston"}
)
# Score multipliers for documents that a question does not seem to be about.
_OTHER_COMPANY = 0.2
_OTHER_FILE_NAME = 0.6
_OTHER_YEAR = 0.7


class Filer(NamedTuple):
    name: str | None
    ticker: str | None
    labels: Sequence[str]  # the words of its file's path that could be a name
    year: int | None


class Mention(NamedTuple):
    """A company name's span in a question, and a mask of that company's documents."""

    start: int
    end: int
    documents: NDArray[np.bool_]


def identify(path: str, text: str) -> Filer:
    cover = text[:_COVER_LENGTH]
    name = next((match[1] for pattern in _NAME_PATTERNS if (match := pattern.search(cover))), "")
    name = _LEGAL_ENDING.sub("", _FILE_NUMBER.sub("", name)).strip(" #*_")
    name = re.sub(r"(?i)\Athe ", "", name) if terms(name) else ""  # "The Company" names nobody
    ticker = _TICKER.search(cover)
    labels = []
    for part in PurePosixPath(path).with_suffix("").parts:
        words = [w for w in _words(part) if not _GENERIC_FILE_WORD.fullmatch(w)]
        labels += ["".join(words[:n]) for n in range(1, len(words) + 1)]
    if name and (period := _PERIOD.search(cover)):
        year = period[1] or period[2]
    else:
        year = next(iter(_YEAR.findall(path)), None)
    return Filer(name or None, ticker[1] if ticker else None, labels, int(year) if year else None)


class CompanyDirectory:
    """Looks up the companies of a corpus by name, prefix, ticker, initials or file name."""

    def __init__(self, filers: Sequence[Filer], is_common_word: Callable[[str], bool]) -> None:
        """`is_common_word` says whether the corpus also uses a word in lower case."""
        self._is_common_word = is_common_word
        self._years = np.array([filer.year or 0 for filer in filers])
        names = ["".join(_words(filer.name or "")) for filer in filers]
        self._identified = np.array([bool(name) for name in names])
        self._labelled = np.array([bool(filer.labels) for filer in filers])
        self._by_full_name: dict[str, set[int]] = {}
        self._by_prefix: dict[str, set[int]] = {}
        self._by_label: dict[str, set[int]] = {}
        for number, (filer, name) in enumerate(zip(filers, names, strict=True)):
            self._by_full_name.setdefault(name, set()).add(number)
            for length in range(4, len(name)):
                self._by_prefix.setdefault(name[:length], set()).add(number)
            for label in [*filer.labels, *_words(filer.ticker or ""), *_initials(filer.name or "")]:
                self._by_label.setdefault(label, set()).add(number)
        paths = ["/".join(filer.labels) for filer in filers]
        self._path_ids = np.unique(paths, return_inverse=True)[1]
        self._company_ids = np.unique(
            np.where(self._identified, names, paths), return_inverse=True
        )[1]

    def mentions(self, question: str) -> list[Mention]:
        """Find the company names in a question, taking the longest match at each position."""
        words = list(_WORD.finditer(question))
        found: list[Mention] = []
        for first, word in enumerate(words):
            if found and word.start() < found[-1].end:
                continue
            for last in reversed(words[first : first + 6]):
                if numbers := self._documents_named(
                    question[word.start() : last.end()], first == 0
                ):
                    documents = np.isin(self._company_ids, self._company_ids[list(numbers)])
                    # Files with a matching path and no cover page are the filing's pages or
                    # exhibits.
                    documents |= (
                        np.isin(self._path_ids, self._path_ids[documents]) & ~self._identified
                    )
                    found.append(Mention(word.start(), last.end(), documents))
                    break
        return found

    def weights(self, question: str, mentions: Sequence[Mention]) -> NDArray[np.float64]:
        """Return a weight per document: 1 if the question may be about it, and less if not."""
        weights = np.ones(len(self._years))
        company = self._company_ids.copy()
        if mentions:
            # A file with no known filer may be part of the filing that is asked about. It is
            # penalised for its file name only if the company was itself found by file name.
            by_file_name = not any((m.documents & self._identified).any() for m in mentions)
            weights[self._labelled & by_file_name] = _OTHER_FILE_NAME
            weights[self._identified] = _OTHER_COMPANY
        for number, mention in enumerate(mentions, 1):
            weights[mention.documents] = 1
            company[mention.documents] = -number  # one company, though it may have been renamed
        if years := _YEAR.findall(question):
            # A filing repeats earlier years, so the latest year asked for picks the filing.
            in_year = self._years == int(max(years))
            company_has_year = np.isin(company, company[in_year])
            weights[company_has_year & ~in_year & (self._years > 0)] *= _OTHER_YEAR
        return weights

    def _documents_named(self, phrase: str, opens_question: bool) -> set[int]:
        bare = re.sub(r"['’]s\Z", "", phrase)
        words = _words(bare)
        key = "".join(words)
        by_full_name, by_prefix = (
            self._by_full_name.get(key, set()),
            self._by_prefix.get(key, set()),
        )
        by_label = self._by_label.get(key, set())
        if not key or not (by_full_name or by_prefix or by_label):
            return set()
        if not terms(words[-1]) and not (bare[-1].isupper() and len(bare) > 1):
            return set()
        if not all(self._is_common_word(word) or word in _PLACES for word in words):
            return by_full_name | by_prefix | by_label
        # "Target", "ALL" and "General Mills" are names only when they are written as names.
        if len(words) > 1:
            return by_full_name | (by_prefix | by_label if bare[0].isupper() else set())
        if bare.isupper() or bare != phrase:
            return by_full_name | by_label
        if bare[0].isupper() and not opens_question:
            return by_full_name | {number for number in by_label if not self._identified[number]}
        return set()


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    return [word for word in re.findall(r"[a-z\d]+", plain.replace("'", "")) if word != "and"]


def _initials(name: str) -> list[str]:
    """Return abbreviations of a company name, such as IBM, J&J, BoA and BofA."""
    words = _words(name)
    if len(words) < 3 and "&" not in name:
        return []
    return ["".join(w[0] for w in words), "".join(w if w == "of" else w[0] for w in words)]
