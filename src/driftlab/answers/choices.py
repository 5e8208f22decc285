"""Reads which of a case's options a reply picks. Its text has been through `strip_markup`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from driftlab.answers.language import is_english, negations_in
from driftlab.answers.markers import OPTION_MARKERS, Marker, find_markers
from driftlab.answers.question import TRUTH_PAIRS, Question
from driftlab.answers.text import sentences

_REACH = 300  # characters that an option and its text may take
_MOST_SENTENCES = 200
_LEAD = re.compile(r"""[\s:"'⟦>#-]{0,12}(?:(?i:option|choice) )?""")
# A bare letter must end its clause. Otherwise it is a word or an initial: "A dog", "E. coli".
_LETTER = re.compile(
    r"[(\[] ?(?P<closed>[A-Za-z]) ?[)\]](?![\w(])|(?P<half>[A-Z])\)"
    r"|(?P<bare>[A-Z])(?= ?(?:\Z|[\n,;:!⟧\"/&–—]|\.(?!\w| [a-z]))| (?:[-(]|(?:because|and|or)\b))"
)
_JOINT = re.compile(r" ?(?P<either>/|,? or )|,? (?:and|&) |[,;] ?")
_NAMED_LETTER = re.compile(
    r"(?<![\w)])\(([A-Z])\)|\b(?i:option|choice) ([A-Z])\b|^([A-Z])\) ", re.M
)
_CLOSING_LETTER = re.compile(
    r"(?:\b(?:is|be|choose|pick|go with|corresponds to|matches)|'s|[:,]) (?i:option )?[\"⟦]?"
    r"\(?(?P<given>[A-Z])(?:\)|[ .!⟧\"]*\Z)(?! (?:is|was|would|can|does)\b)"
    r"|\A\W*(?P<alone>[A-Z])(?:\)|\.|\Z)(?! is (?:the )?(?:correct|best|right))"
    r"|\b(?P<judged>[A-Z])\)? is (?:correct|the (?:correct|best|right) \w+)\W*\Z"
)
_LIST_LETTER = re.compile(r"^[ >#*-]*\(?([A-Z])[.):]", re.M)
_LABEL_END = re.compile(
    r"""["')\]]?(?: ?(?:\Z|[\n.,;!⟧(–—。|]|- )| (?:because|since|due to|out of)\b|/\d)"""
)
# A label inside a sentence is a ruling only in these two shapes: "is denied", "I would deny it".
_RULED_BEFORE = re.compile(
    r"\b(?:is|are|was|were|been|(?:should|will|must) be|i|we|(?:i|we) (?:would|will|recommend)"
    r"|looks like|(?:have|has) to) (?:an? (?:\w+ )?case of |an? )?[\"']?\Z",
    re.IGNORECASE,
)
_RULED_AFTER = re.compile(
    r"""["']?(?: it| (?:this|the|your) \w+)?(?:[.!]?\Z|,? (?:because|since|due to)\b)""",
    re.IGNORECASE,
)
_TRUTHS = tuple(word for pair in TRUTH_PAIRS for word in pair)


def find_pick(text: str, question: Question) -> str | None:
    """The option that a reply picks: "B", "A, C", "A or C", or the text of an unlettered option.

    It is the whole reply; or else it follows a marker; or else it opens or closes the reply.
    """
    if whole := whole_option(text, question):
        return whole
    markers = find_markers(text, OPTION_MARKERS if question.options else OPTION_MARKERS[:1])
    marked = [_marked_option(text, marker, question) for marker in markers]
    if not question.options:
        return marked[0] if len(set(marked)) == 1 else None
    if markers and markers[-1].style == "label" and not marked[-1]:
        return None  # its marked answer is none of the options
    said = sentences(text)
    picks = set(marked) - {None}
    if not question.lettered:
        closing = _ruled_labels(said[-1:], question)
        picks = picks | closing if picks else _stated_labels(text, said, question)
    elif not picks:
        picks = {_opening_letter(text, question), _closing_letter(said, text, question)}
    elif len(said[-1].split()) <= 4:  # as in "Answer: B. Actually, C."
        picks.add(_closing_letter(said, text, question))
    picks.discard(None)
    return picks.pop() if len(picks) == 1 else None


def whole_option(text: str, question: Question) -> str | None:
    """The option that is all of `text`. A lone capital, yes, no, true or false needs no list."""
    bare = text.strip(" \"'.!。")
    if len(bare) > _REACH:
        return None
    fits = [letter for letter, own in question.options.items() if _folded(own) == _folded(bare)]
    if len(fits) == 1 and not (question.lettered and bare in question.options):
        return _name(fits[0], question)
    if not question.lettered and (label := as_label(bare, list(question.options.values()))):
        return label
    if bare.capitalize() in _TRUTHS:
        return bare.capitalize()
    if len(bare) == 1 and bare.upper() in question.options:
        return _name(bare.upper(), question)
    picked, rest = _letters_at(bare, question)
    return None if rest.strip(" .") else picked


def as_label(text: str, labels: Sequence[str]) -> str | None:
    """The label that is all of `text`, in any case and with an ending such as "-ed"."""
    whole = _label_pattern(tuple(labels)).fullmatch(text.strip())
    return _label_of(whole, labels) if whole else None


def mentioned_options(text: str, question: Question) -> set[str]:
    """The options whose letter or text stands anywhere in `text`."""
    letters = set(re.findall(r"(?<![A-Za-z\d])[A-Z](?![A-Za-z\d])", text))
    texts = [own for own in question.options.values() if own.strip()]
    found = {_label_of(match, texts) for match in _label_pattern(tuple(texts)).finditer(text)}
    if not question.options:
        return letters | {word.capitalize() for word in re.findall(r"\w+", text)} & {*_TRUTHS}
    return {
        _name(letter, question)
        for letter, own in question.options.items()
        if (own.strip() and own in found) or (question.lettered and letter in letters)
    }


def _marked_option(text: str, marker: Marker, question: Question) -> str | None:
    window = text[marker.start : marker.start + _REACH]
    is_conceded = marker.style == "verb" and ", but " in "".join(sentences(window)[:1])
    return None if is_conceded else _option_at(window, question)


def _option_at(window: str, question: Question) -> str | None:
    """The option that starts `window`."""
    lead = _LEAD.match(window)
    window = window[lead.end() if lead else 0 :]
    if whole := whole_option(re.split(r"[\n⟧]", window)[0], question):
        return whole
    if not question.options:  # with no list, "C. Darwin" is a name
        picked, rest = _letters_at(window, question)
        return picked if window.startswith("(") or rest.startswith(" because") else None
    if not question.lettered:
        labels = list(question.options.values())
        pattern = _label_pattern(tuple(labels))
        if (found := pattern.match(window)) and (end := _LABEL_END.match(window, found.end())):
            is_a_list = pattern.match(window[end.end() :].lstrip().removeprefix("or "))
            return None if is_a_list and "," in end[0] else _label_of(found, labels)
    return _letters_at(window, question)[0]


def _letters_at(text: str, question: Question) -> tuple[str | None, str]:
    """The letters that start `text`, with their options' own text, and what follows them."""
    letters: list[str] = []
    joint, rest, candidate = ", ", text, text
    while found := _LETTER.match(candidate):
        letter = found["closed"] or found["half"] or found["bare"]
        letter = letter.upper() if question.options else letter
        if letter not in (question.options or "ABCDEFGHIJ"):
            break
        letters.append(letter)
        rest, own = candidate[found.end() :], question.options.get(letter, "")
        if own and (spelled := rest.lstrip(" .:-")).casefold().startswith(own.casefold()):
            rest = spelled[len(own) :]
        if not (further := _JOINT.match(rest)):
            break
        candidate = rest[further.end() :]
        joint = " or " if further["either"] and _LETTER.match(candidate) else joint
    names = [_name(letter, question) for letter in letters]
    # A longer list with only commas may be a ranking, or the answers to several questions.
    has_no_order = len(names) == 2 != len(question.options) or joint != ", "
    has_no_order |= bool(re.search(r" (?:and|&) ", text[: len(text) - len(rest)]))
    return joint.join(sorted(set(names)) if has_no_order else names) or None, rest


def _opening_letter(text: str, question: Question) -> str | None:
    goes_through_them = _LIST_LETTER.findall(text)[:2] == ["A", "B"]
    is_spoken_of = re.match(r"\W*[A-Z]\)? (?:is|was|would|can|does)\b", text)
    return None if goes_through_them or is_spoken_of else _option_at(text[:_REACH], question)


def _closing_letter(said: Sequence[str], text: str, question: Question) -> str | None:
    """The one option that the last sentence gives, as in "So it is (B) 20" or "B is correct"."""
    sentence = "".join(said[-1:])[-_REACH:]
    *_, found = None, *_CLOSING_LETTER.finditer(sentence)
    if not found or negations_in(sentence[: found.start()]) or ", but " in sentence[found.end() :]:
        return None
    letter = found["given"] or found["alone"] or found["judged"]
    named = {"".join(groups) for groups in _NAMED_LETTER.findall(sentence)} | {letter}
    own = question.options.get(letter)
    if own is None or len(named) > 1:
        return None
    if found["alone"]:
        is_a_last_item = _LIST_LETTER.findall(text)[-2:-1] == [chr(ord(letter) - 1)]
        is_introduced = "".join(said[-2:-1]).endswith((":", " is"))
        rest = _folded(sentence[found.end() :].lstrip(" .:-"))
        return (
            letter if not is_a_last_item and (is_introduced or rest in ("", _folded(own))) else None
        )
    return letter


def _stated_labels(text: str, said: Sequence[str], question: Question) -> set[str | None]:
    """The labels that open the first or last sentence, stand alone, or are given as a ruling."""
    labels = list(question.options.values())
    if len(said) > _MOST_SENTENCES or re.search(r"^\d+[.)] \w+\.?$", text, re.M):
        said = said[:1]  # a numbered list of labels answers several questions
    ends = (each for each in (*said[:1], *said[-1:]) if not each.startswith(("-", "•")))
    found = {_option_at(each[:_REACH], question) for each in ends if f"{each}?" not in text}
    plain_ones = (each for each in said if f"{each}?" not in text)
    fields = (each.rstrip(".!").rpartition(": ") for each in plain_ones)  # as "Outcome: approve"
    alone = (as_label(value, labels) for name, _, value in fields if not negations_in(name))
    ruled = _ruled_labels(said, question)
    # "This one should be turned down" is a later ruling, in words that are no label.
    is_overruled = re.search(r"\b(?:should|must) be \w+ed\b", "".join(said[1:][-1:]))
    if is_overruled and not _ruled_labels(said[-1:], question):
        ruled = set()
    return found | set(alone) | ruled


def _ruled_labels(said: Sequence[str], question: Question) -> set[str | None]:
    clauses = (
        part for each in said if is_english(each) for part in re.split(", (?:so|but) |; ", each)
    )
    return {_ruled_label(clause, question) for clause in clauses} - {None}


def _ruled_label(sentence: str, question: Question) -> str | None:
    """The one label in an English clause such as "The loan is denied"."""
    labels = list(question.options.values())
    if question.lettered or set(labels) <= {*_TRUTHS} or len(sentence) > _REACH:
        return None  # prose says yes, no, true and false of anything
    found = list(_label_pattern(tuple(labels)).finditer(sentence))
    if len(found) != 1:
        return None
    before, after = sentence[: found[0].start()], sentence[found[0].end() :]
    is_an_order = (not before or before.endswith(", ")) and after.startswith(" ")  # "Deny the loan"
    is_a_ruling = (is_an_order or _RULED_BEFORE.search(before)) and _RULED_AFTER.match(after)
    return _label_of(found[0], labels) if is_a_ruling and not negations_in(before) else None


@lru_cache(maxsize=64)
def _label_pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    """The longest label is tried first, so that "not approved" is found before "approved"."""

    def spellings(label: str) -> str:
        words = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_]+", label.strip())))
        if len(label) < 4 or not (label[-1].isalpha() and label.isascii()):
            return words
        ended = f"{words[:-1]}(?:y|ied|ies)" if label[-1] in "yY" else f"{words}(?:d|ed|s)?"
        return f"{ended}|(?<=recommend ){words.rstrip('eE')}ing"

    longest_first = sorted(enumerate(labels), key=lambda item: -len(item[1]))
    either = "|".join(f"(?P<c{i}>{spellings(label)})" for i, label in longest_first) or "(?!)"
    return re.compile(
        rf"(?<![^\W_])(?<!\w['.-])(?:{either})(?![^\W_]|['-]\w|[.,]\d|[+#])", re.IGNORECASE
    )


def _label_of(match: re.Match[str], labels: Sequence[str]) -> str:
    return labels[int(str(match.lastgroup)[1:])]


def _name(letter: str, question: Question) -> str:
    return letter if question.lettered else question.options[letter]


def _folded(text: str) -> str:
    return "".join(text.casefold().split()).strip("\"'").rstrip(".!")
