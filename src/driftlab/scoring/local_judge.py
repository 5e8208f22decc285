"""The judge of `judge_model`. On long or foreign text, where it is weak, it is unsure."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from rapidfuzz import fuzz

from driftlab.answers.figures import figure_values, find_figures
from driftlab.answers.json_text import leaves, parse_json
from driftlab.answers.language import is_english, is_european, negations_in
from driftlab.answers.phrase import holds_phrase
from driftlab.answers.text import is_code, sentences, unwrap, without_courtesies
from driftlab.answers.typography import strip_markup
from driftlab.core.phrases import clipped, scalar_text
from driftlab.core.records import Case
from driftlab.scoring.judges import UNSURE, Judge, Opinion

if TYPE_CHECKING:
    from driftlab.scoring.local_models import EntailmentModel, SpanModel

_SURE = 0.95  # the probability at which an inference counts
_DOUBT = 0.5  # and that at which a contradiction keeps two replies from being the same
_LONGEST_TEXT, _LONGEST_ANSWER, _LONGEST_QUESTION = 1500, 600, 400  # characters
_ALIKE = 70  # of 100: two sentences that are this close speak of one thing
_ALTERNATIVES_TRIED = 3
_TOO_HARD: Opinion = UNSURE, "The local models read only short English text."
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]+")


class LocalJudge(Judge):
    is_symmetric = True

    def __init__(self, entailment: "EntailmentModel", spans: "SpanModel | None") -> None:
        self.name = " + ".join(model.name for model in (entailment, spans) if model)
        self._infer = lru_cache(maxsize=4096)(entailment.infer)
        self._find = lru_cache(maxsize=4096)(spans.find) if spans else None

    def compare(self, case: Case, a: str, b: str) -> Opinion:
        if not (_is_readable(a, case) and _is_readable(b, case)):
            return _TOO_HARD
        a, b = sorted(map(_as_prose, (a, b)))
        ours, theirs = _claims(a), _claims(b)
        if (
            _same_details(a, b, ours, theirs)
            and self._follow(ours, theirs)
            and self._follow(theirs, ours)
        ):
            return "same", "Each sentence of either reply follows from the other."
        conflict, quoted = max(self._conflicts(ours, theirs), default=(0.0, ""))
        question = _question(case)
        if not (self._find and question) or max(len(a), len(b)) > _LONGEST_ANSWER:
            if conflict >= _SURE:
                return "different", f"These contradict each other: {quoted}."
            return UNSURE, "The replies neither follow from nor contradict each other."
        spans = self._find(question, a), self._find(question, b)
        found = f'The answers are "{spans[0]}" and "{spans[1]}"'
        asked = f"{question} {a}", f"{question} {b}"
        whole = [self._infer(*asked).contradiction, self._infer(*asked[::-1]).contradiction]
        if holds_phrase(*spans) or holds_phrase(*spans[::-1]):
            if max(conflict, *whole) < _DOUBT:
                return "same_answer", f"{found}, and nothing conflicts."
            if conflict < _SURE:
                return UNSURE, f"{found}, but the rest may conflict."
        if conflict >= _SURE:
            return "different", f"These contradict each other: {quoted}."
        if min(whole) >= _SURE:
            return "different", f"{found}, which contradict each other."
        return UNSURE, f"{found}, which may or may not be the same."

    def mark(self, case: Case, reply: str) -> Opinion:
        given = case.expected if isinstance(case.expected, list) else [case.expected]
        said, question = _as_prose(reply), _question(case)
        wanted = [_as_prose(scalar_text(each)) for each in given]
        if not _is_readable(reply, case) or len(said) > _LONGEST_ANSWER:
            return _TOO_HARD
        wanted.sort(key=lambda each: -fuzz.partial_ratio(each.casefold(), said.casefold()))
        found = [
            (self._infer(f"{question} {said}".strip(), f"{question} {each}".strip()), each)
            for each in wanted[:_ALTERNATIVES_TRIED]
        ]
        best, closest = max(found)
        has_its_figures = set(_figures(closest)) <= set(_figures(said))
        if best.entailment >= _SURE and has_its_figures and not negations_in(said):
            return "correct", f'The reply entails "{clipped(closest, 80)}".'
        if best.entailment < _DOUBT and not holds_phrase(said, closest):
            return "wrong", f'The reply neither holds nor entails "{clipped(closest, 80)}".'
        return UNSURE, f'The reply may or may not give "{clipped(closest, 80)}".'

    def _follow(self, claims: Sequence[str], other: Sequence[str]) -> bool:
        """Test each sentence against its closest match, as models miss one word in many."""

        def follows(claim: str) -> bool:
            match = _match(claim, other)
            if self._infer(other[match], claim).entailment >= _SURE:
                return True
            around = " ".join(other[max(0, match - 1) : match + 2])  # it may have been split
            is_split = len(claims) != len(other) and len(other) > 1
            return is_split and self._infer(around, claim).entailment >= _SURE

        return all(follows(claim) for claim in claims if claim not in other)

    def _conflicts(self, ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[float, str]]:
        """Yield the probability that each sentence contradicts its closest match, with the two."""
        for claim in (claim for claim in ours if claim not in theirs):
            match = theirs[_match(claim, theirs)]
            if fuzz.ratio(claim, match) >= _ALIKE or len(ours) == len(theirs) == 1:
                both = self._infer(claim, match), self._infer(match, claim)
                quoted = f'"{clipped(claim, 120)}" and "{clipped(match, 120)}"'
                yield min(each.contradiction for each in both), quoted


def _is_readable(text: str, case: Case) -> bool:
    is_program = is_code(text) and parse_json(unwrap(text)) is None
    if is_program or "```" in unwrap(text) or not 0 < len(_as_prose(text)) <= _LONGEST_TEXT:
        return False
    is_bare = text.isascii() and is_english(case.prompt) and not is_european(text)
    return is_english(text) or (is_bare and len(text.split()) <= 12)


def _as_prose(text: str) -> str:
    body = unwrap(text)
    if (parsed := parse_json(body)) and isinstance(parsed.value, dict | list):
        body = "\n".join(f"{' '.join(p)}: {scalar_text(leaf)}" for p, leaf in leaves(parsed.value))
    return without_courtesies(strip_markup(body))


def _question(case: Case) -> str:
    """The prompt, if it is one short question. An instruction has no span that answers it."""
    prompt = strip_markup((case.prompt, *case.turns)[-1])
    return prompt if "?" in prompt and len(prompt) <= _LONGEST_QUESTION else ""


def _claims(text: str) -> list[str]:
    if text.islower():  # notes, in which no capital shows where a sentence starts
        text = text.replace(". ", ".\n")
    return [sentence.removesuffix(".") + "." for sentence in sentences(text)] or [text]


def _match(claim: str, other: Sequence[str]) -> int:
    return max(range(len(other)), key=lambda place: fuzz.ratio(claim, other[place]))


def _figures(text: str) -> list[str]:
    return sorted(figure_values(find_figures(text)))


def _same_details(a: str, b: str, ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Compare the figures, names and order of sentences, which entailment models overlook."""
    has_their_names = all(
        name.casefold() in other.casefold()
        for text, other in ((a, b), (b, a))
        for name in _NAME.findall(text)
    )
    shared = [[claim for claim in x if claim in y] for x, y in ((ours, theirs), (theirs, ours))]
    return _figures(a) == _figures(b) and has_their_names and shared[0] == shared[1]
