"""Checks a reply against a case's `expected`."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from driftlab.answers.choices import only_mentions, option_with_text, options_named
from driftlab.answers.expected_figures import gives_figures
from driftlab.answers.figures import find_figures
from driftlab.answers.final import find_finals
from driftlab.answers.json_text import leaves, parse_json, recover_json
from driftlab.answers.measures import names_a_key
from driftlab.answers.question import UNKNOWN, Question, question_of
from driftlab.answers.rivals import has_rival
from driftlab.answers.stances import NEGATIONS, find_stances, opposed
from driftlab.answers.text import normalize, unwrap, words
from driftlab.answers.tolerance import Tolerance
from driftlab.answers.typography import bold_parts, plain
from driftlab.phrases import scalar_text
from driftlab.reasoning import final_text
from driftlab.records import Answer, Case

_NEGATION_REACH = 3  # words
# Bare digits, as a postcode or an account number has them. No tolerance applies between two such.
_CODE = re.compile(r"(?<![\d$€£.,])(?:\d{5,}|0\d+)(?![.,]?\d)")
# "C++", "A-", a formula, or another script: nothing may be dropped from such a phrase.
_SPELLING_COUNTS = re.compile(r"[^a-zA-Z0-9À-ɏ\s.,;:!?'\"&()-]|-\Z|\A[-.]|\b[Aa]\Z|\w A ")
_ACCENT = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"(?<=[a-z]{3})(?:'s|(?<!s)s)\Z")
_STOP = re.compile(r"\.(?<=[a-z]{2}\.)(?<=\w{3}\.) (?=[A-Z])")
_JOINS = re.compile(r"[&\n]|\b(?:and|then)\b")
_AND = re.compile(r",|&|\band\b")
# A short reply that offers two answers, as "Either Paris or Rome." and "It is 42 or 43." do.
_HEDGE = re.compile(
    r"[^.\n]{0,80}?(?:\b(?:either|(?:sure|certain|unclear|know) (?:whether|if)) "
    r"[^.\n]{1,60} or [^.\n]{1,60}"
    r"|(?<!\S)([$€£]?)[\d.,]{1,20}(%?) or \1\d[\d.,]{0,20}\2)[.!]?\s*\Z",
    re.IGNORECASE,
)
# What a reply sets its answer against: "While Sydney is larger,", "Many think Sydney, but".
_CONCEDED = re.compile(
    r"(?:^|(?<=\. ))(?:While|Although|Though|Unlike) [^,.\n]{1,120},"
    r"|\b(?:think|believe|assume|say)\b[^,.\n]{1,80}(?=, but\b)"
    r"|\b(?:rather than|instead of) [^,.\n]{1,80}",
    re.M,
)


def marked(answer: Answer, case: Case, text: str, tolerance_pct: float) -> Answer:
    """`answer`, with whether its reply meets the case's `expected`, and whether exactly."""
    if case.expected is None:
        return answer
    question = question_of(case)
    return with_marks(
        answer,
        lambda pct: meets_expected(text, case.expected, pct, question=question),
        tolerance_pct,
    )


def with_marks(
    answer: Answer, meets: Callable[[Tolerance], bool], tolerance_pct: Tolerance
) -> Answer:
    """`meets` says whether the reply is right, given a tolerance, or exactly for None."""
    exact = meets(None)
    correct = exact or (tolerance_pct is not None and meets(tolerance_pct))
    return replace(answer, correct=correct, exact=exact)


def meets_expected(
    text: str, expected: Any, tolerance_pct: Tolerance, *, question: Question = UNKNOWN
) -> bool:
    """Whether a reply gives the expected choice, phrase, figures or JSON fields."""
    expected = structured(expected)
    if isinstance(expected, dict | list):
        if parsed := recover_json(text):
            return json_meets(parsed.value, expected, tolerance_pct)
        return isinstance(expected, list) and any(
            meets_expected(text, choice, tolerance_pct, question=question) for choice in expected
        )
    said, wanted = unwrap(final_text(text)), scalar_text(expected)
    is_a_code = _CODE.fullmatch(wanted.strip()) and _CODE.search(said)
    return _prose_meets(said, wanted, None if is_a_code else tolerance_pct, question)


def structured(expected: Any) -> Any:
    """`expected`, parsed if it is a JSON object or array held as text, as in a CSV cell."""
    parsed = parse_json(expected) if isinstance(expected, str) else None
    return parsed.value if parsed and isinstance(parsed.value, dict | list) else expected


def json_meets(value: Any, expected: Any, tolerance_pct: Tolerance, name: str = "") -> bool:
    """Objects need the expected fields, lists the expected items, and scalars the value."""
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(
            key in value and json_meets(value[key], item, tolerance_pct, key)
            for key, item in expected.items()
        )
    if isinstance(expected, list):
        if not isinstance(value, list):
            return any(json_meets(value, choice, tolerance_pct, name) for choice in expected)
        return len(value) == len(expected) and all(
            json_meets(ours, theirs, tolerance_pct, name)
            for ours, theirs in zip(value, expected, strict=True)
        )
    wanted = scalar_text(expected).strip()
    if isinstance(value, dict | list):
        said = "; ".join(scalar_text(leaf) for _, leaf in leaves(value))
        return not name and _prose_meets(said, wanted, tolerance_pct)
    if _folded(scalar_text(value)) == _folded(wanted):
        return True
    figures = find_figures(wanted)
    only_a_figure = len(figures) == 1 and figures[0].end - figures[0].start == len(wanted)
    is_a_code = names_a_key(name) or (isinstance(value, str) and _CODE.fullmatch(value.strip()))
    return only_a_figure and _prose_meets(
        scalar_text(value), wanted, None if is_a_code else tolerance_pct
    )


def _prose_meets(
    written: str, expected: str, tolerance_pct: Tolerance, question: Question = UNKNOWN
) -> bool:
    said, expected = plain(written), plain(expected)
    if _HEDGE.match(said) and " or " not in expected:
        return False
    finals = find_finals(said, question)
    last = finals[-1] if finals else None
    wanted = _expected_choice(expected, question)
    if last and last.kind == "choice":
        if wanted:
            return last.text == wanted
        # The option's own text may hold what is expected.
        said = question.options.get(last.text, said if len(last.text) == 1 else last.text)
        finals = []
    elif (wanted and has_rival(said, wanted, question)) or (
        wanted and question.lettered and not finals and _only_surveys(said, question)
    ):
        return False
    if figures := find_figures(expected):
        bold = bold_parts(written)
        return gives_figures(said, finals, expected, figures, tolerance_pct, question, bold)
    if wanted and not finals and only_mentions(said, wanted, question):
        return False
    if last and last.kind == "marked":
        said = "\n".join(final.sentence for final in finals)
    if opposed(find_stances(said)[:1], find_stances(expected)[:1], strict=False):
        return False
    if wanted and len(wanted) == 1:
        return _says_letter(said, wanted) or _says(said, question.options.get(wanted, ""))
    if question.comparative:  # "Venus is larger than Mars", asked which is larger
        said = re.sub(
            rf"(?i)\b{question.comparative} than (?:(?! is | was )[^,.\n]){{1,80}}", "", said
        )
    return _says(_CONCEDED.sub("", said) or said, expected)


def _only_surveys(said: str, question: Question) -> bool:
    """Whether a reply goes through the options. The right one is then always among them."""
    return len(options_named(said, question)) > 2


def _expected_choice(expected: str, question: Question) -> str | None:
    if picked := option_with_text(expected, question):
        return picked
    if len(expected) == 1:
        expected = expected.upper()
    found = find_finals(expected, question)
    return found[0].text if found and found[0].kind == "choice" else None


def _says_letter(said: str, letter: str) -> bool:
    """A letter is also a word, so it counts only where it stands alone, and no other does."""
    named = re.findall(r"(?:^|\bis |: )\W{0,3}([A-Za-z])(?![\w +#'])", said)
    return {found.upper() for found in named} == {letter}


def _says(said: str, phrase: str) -> bool:
    """Whether the phrase is there and not negated. Of "A, B and C", each part is, in any order."""
    if _SPELLING_COUNTS.search(phrase) or not (wanted := _stems(phrase).strip(" .")):
        return bool(phrase) and _holds(_folded(said), _folded(phrase))
    if _is_another_name(said, phrase):
        return False
    statements = [said] if "." in phrase else _STOP.split(said)
    if _holds(" . . ".join(map(_stems, statements)), wanted):
        return True
    if " and " not in wanted:
        return False
    parts = [_stems(part).strip(" .") for part in _AND.split(phrase)]
    listing = _stems(said) if len(said) <= len(phrase) or _JOINS.search(said) else ""
    return all(_holds(listing, part) for part in parts if part)


def _is_another_name(said: str, phrase: str) -> bool:
    """The last letter of Williams is no plural: William is someone else."""
    return any(
        re.search(rf"\b{name}\b(?!'s)", said) and f"{name}s".casefold() not in said.casefold()
        for name in re.findall(r"\b([A-Z][a-z]{2,})s\b", phrase)
    )


def _holds(said: str, phrase: str) -> bool:
    pattern = r" (?:\. )?".join(map(re.escape, phrase.replace(" . ", " ").split(" ")))
    for match in re.finditer(f"(?<![a-z0-9]){pattern}(?![a-z0-9])", said):
        before = words(said[max(0, match.start() - 40) : match.start()])[-_NEGATION_REACH:]
        if NEGATIONS.isdisjoint(" ".join(before).rpartition(".")[2].split()):
            return True
    return False


def _stems(text: str) -> str:
    """The words of a text without accents, articles or plurals. Punctuation becomes " . "."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold())).replace("&", " and ")
    kept = (word.strip("'") for word in words(bare) if word not in ("the", "a", "an"))
    return " ".join(_PLURAL.sub("", word) for word in kept if word)


def _folded(text: str) -> str:
    return normalize(text).replace("’", "'").casefold().rstrip(".")
