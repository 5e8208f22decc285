"""Finds the conclusion that a reply states. In doubt there is none, and the whole reply counts."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from driftlab.answers.choices import (
    choice_at,
    implied_choice,
    option_as_quoted,
    option_with_text,
    truth,
)
from driftlab.answers.figures import find_figures, is_time, lone_figure
from driftlab.answers.genre import is_english_prose
from driftlab.answers.question import Question
from driftlab.answers.rivals import has_rival
from driftlab.answers.text import (
    CONCLUDES,
    CORRECTS,
    TAKES_BACK,
    fold_case,
    last_sentence,
    sentences,
    without_pleasantries,
)
from driftlab.answers.typography import BOX_CLOSE, BOX_OPEN
from driftlab.answers.working import ARITHMETIC, EQUATION, restates, shows_calculation, working_ends


class Final(NamedTuple):
    """A choice; what a marker or a box holds; or the sentence that ends some working."""

    kind: Literal["choice", "marked", "sentence"]
    text: str
    sentence: str = ""  # around it, which may say whose figure it is, or that it is a loss
    start: int = 0  # of its marker, if it has one


class _Marked(NamedTuple):
    final: Final | None  # None: the marker introduces something too long to be a conclusion
    start: int
    end: int
    is_last_word: bool  # the marker says "final"


_LONGEST = 240  # characters in a conclusion
_MOST_MARKERS = 100
_KEYWORDS = ("answer", BOX_OPEN, "####", "decision", "verdict")
_KEYWORD = re.compile("|".join(_KEYWORDS))
_LABEL_BEFORE = re.compile(
    r"(?:\A|\n|[.!?] )[^\w\n]{0,6}"
    r"(?:(?:so|thus|therefore),? )?(?:(?:my|the|final|correct|best) )*\Z"
)
_LABEL_AFTER = re.compile(r" ?(?::|\n|[-–—] )\s*")
_VERB_AFTER = re.compile(
    r"(?: (?:choice|here|to (?:the|this|your) (?:question|problem)))?"
    r" (?:is|would be|should be|must be|will be)\b ?:?\s*"
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|wrong|incorrect|tempting|common|naive|your|whose"
    r"|doubt|unlikely|no|each|every"
    r"|(?:might|may|people|(?:many|some)(?: \w+)?|not|\w+n't) (?:think|say|believe|mean))"
    r"\b[^,.:;\n]*\Z"
)
_REASON = re.compile(r",? (?:because|since)\b")
_EXPLANATION = re.compile(r"\s*(?:#+ )?(?:explanation|reason(?:ing)?|rationale|justification)\b")
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:above|below|follow\w*|depends|attached|shown|here|this|that|it|simple|complicated|correct)\b|:\Z"
)
_LEAD_IN = re.compile(r"\A(?:(?:the|an?|about|approximately|around|roughly) |[a-z] ?= ?)")
_FIELD = re.compile(r"^[^\w\n]{0,4}\w[\w ]{0,24}: [^\n]{1,40}\n+\Z", re.M)
_PART = re.compile(r"^[ #]*(?:(?:part|question|problem|q) ?\(?[a-e\d]\b|\(?[a-e]\) )", re.M)
_LIST_ITEM = re.compile(r" ?(?:[-*•+|]|\d{1,2}[.)]|\(?[A-Za-z]\)) ")
_NUMBERED = re.compile(r"(?:[2-9]|\d\d)[.)] ")
_TWO_RESULTS = re.compile(r"[=≈][^=≈]*(?:[,;] | and | or )[^=≈]*[=≈]")
_A_STEP = re.compile(r"[=≈]|:\Z|: [$€£]?\d[\d.,]*%?\Z|\A\d\d?\Z")
_CUES = ("therefore", "thus", "hence", "so ", "so,", "in total", "altogether", "consequently")
_ADVICE = re.compile(r"\b(?:if|please|note|remember|call|contact|consult)\b", re.I)


def find_finals(text: str, question: Question) -> list[Final]:
    """The conclusions of a plain reply: one, or one for each part of the question, or none."""
    # Code is working only where the case asks for an option or a number. Otherwise it counts.
    if "```" in text:
        if not (question.options or question.wants_number):
            return []
        text = text.rpartition("```")[2].strip()
    finals = _finals(text, question)
    is_choice = len({final.text for final in finals}) == 1 and finals[0].kind == "choice"
    return [] if is_choice and has_rival(text, finals[0].text, question) else finals


def _finals(text: str, question: Question) -> list[Final]:
    if picked := option_with_text(text, question) or (len(text) < 8 and truth(text)):
        return [Final("choice", picked)]
    lower = fold_case(text)
    marked = _stated(text, lower, question)
    if marked is None:
        return []
    if marked and (marked[-1].kind == "choice" or not question.options):
        return marked
    if picked := implied_choice(text, question):
        return [Final("choice", picked, option_as_quoted(text, picked, question))]
    return marked or _worked_out(text, lower, question) or _said_first(text, lower, question)


def _stated(text: str, lower: str, question: Question) -> list[Final] | None:
    """What the markers hold. None if the reply takes it back, and marks nothing in its place."""
    if not any(keyword in lower for keyword in _KEYWORDS):
        return []
    marks: list[_Marked] = []
    for mark in _marks(text, lower, question):
        if len(marks) == _MOST_MARKERS:
            return []
        if marks and CORRECTS.search(text, marks[-1].end, mark.start):
            marks.pop()
        marks.append(mark)
    if marks and TAKES_BACK.search(lower, marks[-1].end):
        return None
    marks = [mark for mark in marks if mark.is_last_word] or marks
    if not marks or (last := marks[-1].final) is None:
        return []
    if last.kind == "choice" and (question.options or len(last.text) == 1) and not question.several:
        marks = [mark for mark in marks if mark.final and mark.final.kind == "choice"]
    elif last.kind != "choice" and not _stands_alone(marks[-1], last, text, lower):
        return []
    finals = [mark.final._replace(start=mark.start) for mark in marks if mark.final]
    if len(finals) < len(marks) or (last.kind != "choice" and len(_parts(lower)) > len(finals)):
        return []
    return finals


def _parts(lower: str) -> set[str]:
    return set(_PART.findall(lower))


def _marks(text: str, lower: str, question: Question) -> Iterator[_Marked]:
    position = 0
    while keyword := _KEYWORD.search(lower, position):
        position = keyword.end()
        before = lower[max(0, keyword.start() - 60) : keyword.start()]
        start = _introduced(lower, keyword, before)
        if start is None:
            continue
        final, end = _statement(text, start, question)
        if final and not final.text:
            continue
        position = max(position, end)
        yield _Marked(final, keyword.start(), end, before.endswith("final "))


def _introduced(lower: str, keyword: re.Match[str], before: str) -> int | None:
    """Where the answer begins, if the keyword is a marker."""
    word, end = keyword[0], keyword.end()
    if word == BOX_OPEN:
        return keyword.start()
    if word == "####":  # also a Markdown heading
        return end if len(lower) - end < 40 and lone_figure(lower[end:].strip()) else None
    label = _LABEL_AFTER.match(lower, end)
    if label and _LABEL_BEFORE.search(before):
        # One field of a form does not stand for the others.
        in_form = word != "answer" and _FIELD.search(before[: before.rfind("\n") + 1])
        return None if in_form else label.end()
    verb = _VERB_AFTER.match(lower, end) if word == "answer" else None
    is_about_the_reply = before.endswith(("this ", "that ", "above "))
    return verb.end() if verb and not is_about_the_reply and not _SUPPOSED.search(before) else None


def _statement(text: str, start: int, question: Question) -> tuple[Final | None, int]:
    """What is said at `start`, and where it ends."""
    window = text[start : start + _LONGEST + 1]
    said = next(iter(sentences(window)), "")
    end = start + window.find(said) + len(said)
    around = said
    box = said.find(BOX_OPEN)
    if box >= 0 and (close := window.find(BOX_CLOSE)) > 0:
        start, end = start + window.find(BOX_OPEN), start + close + 1
        lead = text[max(0, start - _LONGEST) : start].rpartition("\n")[2].rpartition(". ")[2]
        tail = next(iter(sentences(window[close:])), "")[1:].partition(BOX_OPEN)[0]
        said = text[start + 1 : end - 1].strip()
        around = f"{lead.rpartition(BOX_CLOSE)[2]}{said}{tail}"
        unit = re.match(r" ?(?:%|[A-Za-z]+)", tail)
        sign = re.search(r"-?[$€£]?\Z", lead[-2:])
        if lone_figure(whole := f"{sign[0] if sign else ''}{said}{unit[0] if unit else ''}"):
            said = whole
        elif sign and sign[0]:
            said = sign[0] + said
    elif box >= 0:
        return None, end
    if picked := choice_at(text, start, question):
        return Final("choice", picked, option_as_quoted(around, picked, question)), (
            end if box >= 0 else start + 1  # "B." looks like an initial, and ends no sentence
        )
    if len(said) >= _LONGEST or _LIST_ITEM.match(window):
        return None, end
    said = _REASON.split(said, maxsplit=1)[0].strip(" \"'").removesuffix(".").strip(" \"'")
    if picked := option_with_text(said, question):
        return Final("choice", picked), end
    return Final("marked", truth(said) or said, _REASON.split(around, maxsplit=1)[0]), end


def _stands_alone(mark: _Marked, final: Final, text: str, lower: str) -> bool:
    """Whether what follows a marked answer is only support for it. "Yes. Up to $500" is more."""
    is_boxed = BOX_OPEN in text[mark.start : mark.end]
    rest = without_pleasantries(text[mark.end :].lstrip(" ."))
    line = text[max(0, mark.start - _LONGEST) : mark.end].rpartition("\n")[2]
    if _NUMBERED.match(line) and working_ends(text) is None:
        return False  # one of several answers, and not the last step of one
    if re.match(r"<\w", rest):
        return False  # one element of several
    if is_boxed or _EXPLANATION.match(lower, min(len(lower), mark.end + 1)):
        return True
    if lone_figure(final.text):
        goes_on = _LIST_ITEM.match(rest) or len(rest.split(maxsplit=3)) in (1, 2, 3)
        return not goes_on or bool(EQUATION.search(rest))
    return not rest and _is_an_answer(final.text, lower, mark.start)


def _is_an_answer(said: str, lower: str, start: int) -> bool:
    """Tells "the answer is Paris" from "the answer is based on public data" and its like."""
    if _POINTS_ELSEWHERE.search(said.lower()) and not find_figures(said):
        return False
    is_all_of_the_reply = ". " not in lower[:start] and "\n" not in lower[:start]
    if is_all_of_the_reply or not _LEAD_IN.sub("", said)[:1].islower():
        return True
    is_label = _LABEL_AFTER.match(lower, start + len(lower[start : start + 9].partition(":")[0]))
    return (bool(is_label) and " " not in said) or said.lower() in lower[:start]


def _said_first(text: str, lower: str, question: Question) -> list[Final]:
    """The first sentence, if working follows it and ends on its one figure."""
    if question.several or question.options or "\n" not in text:
        return []
    if (result := working_ends(text)) is None:
        return []
    text = without_pleasantries(text)
    (opening, *working), ending = sentences(text) or [""], text[result:]
    is_working = all(map(_A_STEP.search, working)) and len(sentences(ending)) == 1
    if "=" in opening or len(opening) > _LONGEST or not is_working:
        return []
    said = [each for each in find_figures(opening) if not is_time(each, opening)]
    own = [each for each in said if each.value not in question.figures] or said
    computed = find_figures(ending)
    is_its_result = len(own) == len(computed) == 1 and restates(own[0], computed[0])
    if not is_its_result or len(_parts(lower)) > 1 or CORRECTS.search(text):
        return []
    worked = shows_calculation(text) and is_english_prose(text)
    return [Final("sentence", opening, opening)] if worked else []


def _worked_out(text: str, lower: str, question: Question) -> list[Final]:
    """The last sentence, if it gives the result of the working before it."""
    result = working_ends(text)
    if question.several or (result is None and not any(cue in lower[-600:] for cue in _CUES)):
        return []
    text = without_pleasantries(text)
    closing = last_sentence(text)
    if result is None and not CONCLUDES.match(closing) and "\n" not in text[-_LONGEST:]:
        return []
    working = text[: len(text) - len(closing)]
    line = text.rpartition("\n")[2]
    if not working or len(closing) > _LONGEST or _LIST_ITEM.match(line) or _ADVICE.search(closing):
        return []
    # "So the total is:" may stand on a line of its own.
    if working.rstrip().endswith((":", " is")):
        closing = f"{last_sentence(working.rstrip()[-_LONGEST:])} {closing}"
    # "So x = 2, y = 3" gives two results, and "So 6 * 7 = 42" one.
    said = closing if _TWO_RESULTS.search(closing) else closing[working_ends(closing) or 0 :]
    figures = [figure for figure in find_figures(said) if not is_time(figure, said)]
    if not figures or len(_parts(lower)) > 1 or not is_english_prose(text):
        return []
    if result is None:
        shows_working = question.wants_number or bool(ARITHMETIC.search(working))
        worked = shows_working and bool(CONCLUDES.match(closing))
    elif result > len(working):
        worked = question.wants_number or bool(CONCLUDES.match(closing))
    else:  # it must give the last result again
        computed = find_figures(text[result : min(len(working), result + 40)])[:1]
        worked = any(restates(figure, other) for figure in figures for other in computed)
    if not worked:
        return []
    picked = option_with_text(said[figures[0].start : figures[0].end], question)
    if picked and len(figures) == 1:
        return [Final("choice", picked)]
    return [Final("sentence", said.strip(), closing)]
