"""Reads which of several options a reply picks. All text here is plain."""

import re
from collections.abc import Iterator

from driftlab.answers.labels import as_label, opening_label, ruled_label, stated_label
from driftlab.answers.question import Question
from driftlab.answers.text import CONCLUDES, CORRECTS, last_sentence

_REACH = 300  # characters that an option's text, or a sentence around a letter, may take
_LEAD = r"""[\s:"'⟦>#-]{0,12}"""
_NAMED = r"(?i:option|choice|letter|answer) "
_LETTER = re.compile(
    rf"""{_LEAD}(?:(?i:most\ likely|likely|probably|clearly|therefore|indeed)\ )?
        (?P<named>{_NAMED.replace(" ", "[ ]")})?
        (?:[(\[]{{1,2}}\ ?(?P<closed>[A-Za-z])\ ?[)\]]{{1,2}}(?![\w(])
          |(?P<half>[A-Za-z])\)
          |(?P<bare>[A-Z])(?![\w+\#&'/=^(-]|\.\w))""",
    re.X,
)
# After a bare letter, anything else makes it a word or an initial: "A dog", "E. coli", "D major".
_AFTER_BARE = re.compile(
    r""" ?(?:\Z|[\n,;:!⟧"(\[–—]|- |\.(?! [a-z]| [A-Z]\.)|(?:because|since|as|which|and|or|is)\b)"""
)
_FURTHER = re.compile(
    r"(?:,? (?P<joint>and|or|&) |, ?| ?/ ?)(?:option )?"
    r"(?:\((?P<closed>[A-Z])\)|(?P<bare>[A-Z])(?= ?(?:\Z|[\n.,;⟧]|and |or |are |because )))"
)
_MENTION = re.compile(rf"\((?<![\w)]\()([A-Z])\)|{_NAMED}([A-Z])\b|^[ -]*([A-Z])[.)] ", re.M)
_MENTION_OR_BARE = re.compile(
    rf"{_MENTION.pattern}|(?:(?<=\bis )|(?<=\bbe )|(?<=choose )|(?<=select )|(?<=pick )"
    r"|(?<=go with ))([A-Z])\b"
    r"|\b([A-Z])(?= is (?:correct|the (?:correct|best|right|answer))\b)",
    re.M,
)
_CLOSED = re.compile(r"\)(?<=\b[A-Z]\))")
_ITEM = re.compile(r"^[ >#*-]*(?:Option )?\(?([A-Z])(?:[.):]|$)", re.M)
_PICKS = re.compile(
    r"(?:\b(?:is|be|choose|select|pick|go with|corresponds to|matches|given by)|:)\s{0,4}"
    r"(?:option |[\"'⟦])?\Z",
    re.I,
)
_BEST = re.compile(
    r"\b(?:correct|best|right|closest|appropriate|accurate|choose|select|pick|go with)\b", re.I
)
_IS_BEST = re.compile(
    r"[^.\n(]{0,80}?\b(?:is|be) (?:correct\b|the (?:\w+ )?(?:correct|best|right|answer|winner)\b)"
)
REJECTS = re.compile(
    r"\b(?:trap|mistake|distractor|tempting|incorrect|wrong|if|unlike|ruled? out|eliminat\w+"
    r"|other (?:option|choice|answer)s?|second|next"
    r"|whether|doubt|unlikely|(?:not|\w+n't|(?:many|some)(?: \w+)?) (?:think|believe)"
    r"|not (?:be |the )?(?:correct|right|best|choose|select|pick|option|answer))\b",
    re.I,
)
_DOUBTS = re.compile(r"\b(?:not|cannot|no|never|false|but|than)\b|n't\b", re.I)
_LEADS_TO_AN_OPTION = re.compile(r"(?:\A\W*\w+,?|\b(?:is|are|be)(?: the| an?)?) [\"']?\Z")
_OPENS_ON_TRUTH = re.compile(r"^(?:Yes|No), ", re.M)
_LABEL_LEAD = re.compile(_LEAD)
_TRUTHS = ("Yes", "No", "True", "False")


def choice_at(text: str, start: int, question: Question) -> str | None:
    """The option that `text` names at `start`: "B", "A, C", or the text of an unlettered one."""
    window = text[start : start + _REACH]
    if not question.lettered and (label := _label_at(window, question)):
        return label
    found = _LETTER.match(window)
    if found is None:
        return None
    letter = found["closed"] or found["half"] or found["bare"]
    rest = window[found.end() :]
    if letter.islower():  # "(a)" also numbers the parts of an answer
        if not question.options:
            return None
        letter = letter.upper()
    if letter not in (question.options or "ABCDEFGHIJK"):
        return None
    own_text = question.options.get(letter, "\0").casefold()
    spelled_out = rest.lstrip(" .:,-").casefold().startswith(own_text)
    if found["bare"] and not (found["named"] or spelled_out or _AFTER_BARE.match(rest)):
        return None
    picked = _name(letter, question)
    if spelled_out:
        rest = rest.lstrip(" .:,-")[len(own_text) :]
    while further := _FURTHER.match(rest):
        joint = " or " if further["joint"] == "or" else ", "
        picked += joint + _name(further["closed"] or further["bare"], question)
        rest = rest[further.end() :]
    return picked


def option_with_text(said: str, question: Question) -> str | None:
    """The one option whose text is all of `said`."""
    if not question.options or len(said) > _REACH or said in question.options:
        return None
    fits = [letter for letter, text in question.options.items() if _bare(text) == _bare(said)]
    return _name(fits[0], question) if len(fits) == 1 else None


def option_as_quoted(text: str, letter: str, question: Question) -> str:
    """What a reply says its choice is, where the case does not: "C. Darwin" is not "C. Dickens"."""
    if question.options or len(letter) > 1:
        return ""
    quoted = re.findall(
        rf"\b{letter}(?:(?:\):?|:) (?!(?:is|as|because|since|which)\b)([^\n.,;]{{1,80}})"
        r"|\. (\w+(?: \w+)?|[A-Z]\w+(?: [A-Z]\w+){2,5})\.?\Z| \(([^\n()]{1,80})\))",
        text,
    )
    return "".join(quoted[-1]) if quoted else ""


def truth(said: str) -> str | None:
    """`said`, if it is only yes, no, true or false."""
    word = said.rstrip(".!").capitalize()
    return word if word in _TRUTHS else None


def implied_choice(text: str, question: Question) -> str | None:
    """The option that a reply picks without calling it its answer."""
    opening = _opening_choice(text, question)
    if not question.lettered:
        closing = last_sentence(text)
        cue = CONCLUDES.match(closing)
        picked = _label_at(closing[cue.end() if cue else 0 :], question)
        is_alone = as_label(closing.strip("\"'.!"), _labels(question))
        stands_out = cue or is_alone or _ends_on_truth(text, question)
        if picked and stands_out and not closing.startswith("-"):
            return picked if opening in (None, picked) or cue else None
    if not (question.options or "ption " in text or "hoice " in text or _CLOSED.search(text)):
        return opening
    mentions = list((_MENTION_OR_BARE if question.options else _MENTION).finditer(text))
    if not mentions:
        return opening or _concluded_choice(text, question) or _ruled_label(text, question)
    picks = list(_picks(text, mentions[-50:], question))
    if sure := [(start, picked) for start, picked, is_sure in picks if is_sure]:
        last = sure[-1][1]
        if len({picked for _, picked in sure}) == 1 or CORRECTS.search(text, sure[0][0]):
            return last
        concluded = CONCLUDES.match(last_sentence(text)) and "\n" not in text[sure[-1][0] :]
        return last if concluded and question.options and not question.several else None
    if picked := opening or _closing_choice(text, question) or _concluded_choice(text, question):
        return picked
    if len({picked for _, picked, _ in picks}) == 1 and question.options:
        return picks[0][1]
    if len({mention[mention.lastindex or 0] for mention in mentions}) > 1:
        return None
    # The reply names one option only.
    before, after = _around(text, mentions[-1])
    if picks or not question.options:
        return picks[0][1] if picks else None
    doubted = REJECTS.search(before + after) or _DOUBTS.search(before + after)
    return None if doubted else choice_at(text, mentions[-1].start(), question)


def _opening_choice(text: str, question: Question) -> str | None:
    picked = choice_at(text, 0, question)
    if picked is None or len(text) <= len(picked) + 3:
        return picked or (text.upper() if text.upper() in question.options else None)
    if not question.lettered and _label_at(text[:_REACH], question):
        return picked
    first = text.partition("\n")[0]
    if first.startswith(" is ", 1) and not _IS_BEST.match(first[:_REACH].partition(",")[0], 1):
        return None  # it only speaks of that option
    if len(_ITEM.findall(text)) > 1 and (picked == "A" or not question.options or len(first) < 4):
        # A list, unless it opens with the pick and then goes through the options from the start.
        return picked if _ITEM.findall(text)[:2] == ["A", "A"] and question.options else None
    if re.search(r"\bis (?:not|incorrect|wrong)\b", first[:_REACH].partition(". ")[0]):
        own_text = question.options.get(picked, "\0")
        return picked if own_text.casefold() in first.casefold() and "is " in own_text else None
    if question.options:
        return picked
    marked = re.match(r"\(?[A-Z]\)|[A-Z]\.?\n|[A-Z](?:, | and )[A-Z]\b[A-Z,. and]*\Z", text)
    return picked if marked and not (picked == "A" and "B)" in text) else None


def _closing_choice(text: str, question: Question) -> str | None:
    """A last line that is only an option, and no list's last item; or "So (B) ..." at the end."""
    rest, _, line = text.rpartition("\n")
    cue = CONCLUDES.match(line)
    picked = choice_at(line, cue.end() if cue else 0, question)
    if not picked or picked not in question.options or question.several:
        return None
    said = _bare(line[cue.end() if cue else 0 :]).lstrip("(")[1:].lstrip(").:")
    if said not in ("", _bare(question.options[picked])):
        return None
    items = _ITEM.findall(rest)
    return None if items and ord(items[-1]) + 1 == ord(picked) and not cue else picked


def _concluded_choice(text: str, question: Question) -> str | None:
    """The one lettered option that a closing "Therefore ..." ends with, by its letter or text."""
    closing = last_sentence(text)
    if question.several or not question.lettered or not CONCLUDES.match(closing):
        return None
    named = options_named(closing, question)
    if len(named) != 1:
        return None
    letter, own = named[0], question.options[named[0]].casefold()
    said = closing.casefold().replace(f"({letter.lower()})", "").strip(" .!\"'")
    lead = said.removesuffix(own)
    ends_with_it = closing.rstrip(".!").endswith(f"({letter})") or (
        lead != said and not own[-1].isdigit() and _LEADS_TO_AN_OPTION.search(lead)
    )
    return letter if ends_with_it and not (REJECTS.search(lead) or _DOUBTS.search(lead)) else None


def options_named(text: str, question: Question) -> list[str]:
    """The letters of the options that a text speaks of."""
    letters = {mention[mention.lastindex or 0] for mention in _MENTION.finditer(text)}
    folded = text.casefold()
    return [
        letter
        for letter, own in question.options.items()
        if letter in letters
        or (own and re.search(rf"(?<!\w){re.escape(own.casefold())}(?!\w)", folded))
    ]


def _ends_on_truth(text: str, question: Question) -> bool:
    """Whether the last paragraph is "Yes, ..." or "No, ...", and no other line opens so."""
    found = list(_OPENS_ON_TRUTH.finditer(text))
    if len(found) != 1 or question.several or not text.endswith("\n\n", 0, found[0].start()):
        return False
    return text[found[0].start() :] == last_sentence(text) and "?" not in text


def _picks(
    text: str, mentions: list[re.Match[str]], question: Question
) -> Iterator[tuple[int, str, bool]]:
    """Where a letter is put forward, which, and whether as the best one or as a conclusion."""
    for mention, following in zip(mentions, [*mentions[1:], None], strict=True):
        before, after = _around(text, mention)
        if REJECTS.search(before) or not (picked := choice_at(text, mention.start(), question)):
            continue
        if _IS_BEST.match(after):
            yield mention.start(), picked, bool(question.options) or "answer" in after
            continue
        starts_a_list = (
            picked == "A"
            and following is not None
            and following[following.lastindex or 0] == "B"
            and text[following.start() - 1] == "\n"
        )
        if _PICKS.search(before) and not starts_a_list:
            is_last = text.find("\n", mention.end()) < 0
            concludes = CONCLUDES.match(before) or before.endswith(" is: ")
            is_sure = _BEST.search(before) or (is_last and concludes)
            yield mention.start(), picked, bool(is_sure)


def _around(text: str, mention: re.Match[str]) -> tuple[str, str]:
    """The rest of a letter's sentence. A line that ends in a colon runs on into the next."""
    before = text[max(0, mention.start() - _REACH) : mention.start()]
    if before.rstrip().endswith((":", " is")):
        before = before.rstrip() + " "
    before = before.rpartition("\n")[2].rpartition(". ")[2]
    after = text[mention.end() : mention.end() + _REACH]
    return before, after.partition("\n")[0].partition(". ")[0]


def _label_at(window: str, question: Question) -> str | None:
    lead = _LABEL_LEAD.match(window)
    label = opening_label(window[lead.end() if lead else 0 :], _labels(question))
    return label and _spelled(label)


def _has_labels(question: Question) -> bool:
    """Whether a mention of an option's words may pick it. Prose says yes and no of anything."""
    return not (question.lettered or question.several or all(map(truth, _labels(question))))


def only_mentions(text: str, label: str, question: Question) -> bool:
    """Whether `task.choices` would find that a reply does not state this option of its case."""
    if not _has_labels(question):
        return False
    return _spelled(stated_label(text, _labels(question)) or "") != label


def _ruled_label(text: str, question: Question) -> str | None:
    """In a reply's only or concluding sentence."""
    closing = last_sentence(text)
    if not _has_labels(question) or not (closing == text or CONCLUDES.match(closing)):
        return None
    label = ruled_label(closing, _labels(question))
    return label and _spelled(label)


def _labels(question: Question) -> list[str]:
    return [label for label in question.options.values() if label.strip()]


def _name(letter: str, question: Question) -> str:
    return _spelled(letter if question.lettered else question.options.get(letter, letter))


def _spelled(label: str) -> str:
    return truth(label) or label


def _bare(text: str) -> str:
    return "".join(text.casefold().split()).strip("\"'").rstrip(".!")
