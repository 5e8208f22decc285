"""The rules that compare two answers. They decide only what they can read for certain.

docs/answers.md has them as a table, in the order in which `_compare` tries them.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from functools import lru_cache
from itertools import product, zip_longest

from driftlab.answers.figures import lone_figure
from driftlab.answers.json_text import parse_json, without_sentences
from driftlab.answers.question import Question
from driftlab.answers.reading import read_answer, read_phrase
from driftlab.answers.rounding import same_amount
from driftlab.answers.sql_comparison import compare_queries
from driftlab.answers.units import may_convert
from driftlab.core.hashing import canonical_json
from driftlab.core.phrases import clipped
from driftlab.core.records import Answer, Verdict

SAME_TEXT = Verdict(True, "The replies are equal apart from typography.")
_OPEN = Verdict(None, "The words differ, and no rule can tell whether the answer does.")
_AMBIGUOUS = Verdict(None, "A number can be read in two ways. Set `locale`.")
_LONGEST_QUOTE = 60  # characters
_LONGEST_PHRASE = 200

_figure = lru_cache(maxsize=4096)(lone_figure)
_phrase = lru_cache(maxsize=4096)(read_phrase)


def compare_answers(a: Answer, b: Answer, mode: str, question: Question) -> Verdict:
    """Compare two answers under `task.answer=mode`. It is symmetric, but not transitive."""
    if a.other_reading is None and b.other_reading is None:
        return _compare(a, b, mode, question)
    if text_identity(a) == text_identity(b):
        return SAME_TEXT
    both = (filter(None, (answer, answer.other_reading)) for answer in (a, b))
    first, *others = (_compare(x, y, mode, question) for x, y in product(*both))
    return first if all(other.value == first.value for other in others) else _AMBIGUOUS


def all_same(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts on the parts of a pair. One proven difference settles it."""
    found = SAME_TEXT
    for verdict in verdicts:
        if verdict.value is False:
            return verdict
        found = found if found.value is None else verdict
    return found


def text_identity(answer: Answer) -> Hashable:
    """A key that two answers share if their whole replies are equal apart from typography."""
    if answer.result is not None:  # the query says which of its columns are measures
        return answer.result, answer.details.get("query")
    own = answer.text_hash or answer.value
    return (own, answer.other_reading.text_hash) if answer.other_reading else own


def answer_identity(answer: Answer, mode: str, contested: Collection[str]) -> Hashable:
    """Return a key that two answers share only if `compare_answers` finds them the same.

    `contested` has the `words_hash` of each wording that occurs with more than one set of figures.
    """
    if mode == "text" or answer.other_reading or answer.words_hash in contested:
        return text_identity(answer)
    if answer.kind in ("choice", "marked", "number"):
        cited = answer.citations if answer.kind == "marked" else ()
        return answer.kind, answer.value, answer.only_amount, answer.opening_amount, cited
    if mode == "figures" and answer.kind == "text" and (answer.figures or answer.citations):
        return answer.figures, answer.citations
    return text_identity(answer)


def contested_wordings(answers: Iterable[Answer]) -> frozenset[str]:
    first: dict[str, tuple[str, ...]] = {}
    return frozenset(
        answer.words_hash
        for answer in answers
        if answer.kind != "text" and answer.words_hash
        if first.setdefault(answer.words_hash, answer.figures) != answer.figures
    )


def _compare(a: Answer, b: Answer, mode: str, question: Question) -> Verdict:
    if a.value is None or b.value is None:
        return Verdict(False, "A reply holds no usable answer.")
    if a.result is not None or b.result is not None:
        return compare_queries(a, b)
    if (a.text_hash or a.value) == (b.text_hash or b.value):
        return SAME_TEXT
    kind = a.kind if a.kind == b.kind else None
    if kind == "exact":
        return _differ("answers", a.value, b.value)
    if kind == "json":
        return _compare_json(a.value, b.value, mode, question)
    concluded = _compare_conclusions(a, b, question) if kind == "number" else None
    # A concluded amount that is only rounded, or written otherwise, is not another figure.
    is_respelled = concluded and concluded.value is not False and a.amounts != b.amounts
    if not (is_respelled and mode != "text") and (replaced := _replaced_figure(a, b)):
        return replaced
    if mode == "text":
        return Verdict(False, "The text differs, and `task.answer` is text.")
    if kind == "choice":
        same = Verdict(True, f"Both pick {_quoted(a.value)}.")
        return same if a.value == b.value else _differ("picks", a.value, b.value)
    if concluded:
        return concluded
    if (a.kind != "text" or b.kind != "text") and (marked := _compare_marked(a, b)):
        return marked
    if mode == "figures" and (a.figures or b.figures or a.citations or b.citations):
        if a.figures != b.figures:
            return _figures_differ(a, b)
        if a.citations != b.citations:
            return _differ("citations", ", ".join(a.citations), ", ".join(b.citations))
        return Verdict(True, "The figures and citations are the same.")
    return _OPEN


def _replaced_figure(a: Answer, b: Answer) -> Verdict | None:
    """Find a figure that was replaced: among the same words, or as each reply's only amount."""
    if a.words_hash and a.words_hash == b.words_hash and a.figures != b.figures:
        ours, theirs = Counter(a.figures), Counter(b.figures)
        lost, gained = list(ours - theirs), list(theirs - ours)
        is_converted = len(lost) == len(gained) == 1 and may_convert(*lost, *gained)
        return None if is_converted else _figures_differ(a, b)
    if a.only_amount is None or b.only_amount is None or a.only_amount == b.only_amount:
        return None
    # "25" may well be the "$25" of the other reply.
    is_unit_dropped = any(
        x.rstrip("%x").partition(" ")[0] == y
        for x, y in ((a.only_amount, b.only_amount), (b.only_amount, a.only_amount))
    )
    if is_unit_dropped or may_convert(a.only_amount, b.only_amount):
        return None
    return _differ("amounts", a.only_amount, b.only_amount)


def _compare_conclusions(a: Answer, b: Answer, question: Question) -> Verdict:
    def same(x: str, y: str) -> bool | None:
        ours, theirs = _figure(x), _figure(y)
        return same_amount(ours, theirs, question) if ours and theirs else x == y or None

    ours, theirs = str(a.value), str(b.value)
    if len(a.amounts) == len(b.amounts) and all(map(same, a.amounts, b.amounts)):
        return Verdict(True, f"They conclude with {_quoted(ours)} and {_quoted(theirs)}.")
    figures = ([x for x in side.amounts if _figure(x)] for side in (a, b))
    pairs = list(product(*figures))
    for one, other in ((a, b), (b, a)):  # which may have given its answer first
        pairs += product(filter(None, [one.opening_amount]), filter(_figure, other.amounts))
    if all(same(x, y) is False for x, y in pairs):
        return _differ("concluded amounts", ours, theirs)
    return Verdict(None, f"It is unclear whether {_quoted(ours)} is {_quoted(theirs)}.")


def _compare_marked(a: Answer, b: Answer) -> Verdict | None:
    """Compare one reply's marked answer with the other's, or with the whole of the other reply."""
    ours, theirs = str(a.value), str(b.value)
    if a.citations != b.citations:  # the brackets may be part of the answer, as in a list
        return None
    if ours == theirs:
        return Verdict(True, f"Both give the answer {_quoted(ours)}.")
    if max(len(ours), len(theirs)) > _LONGEST_PHRASE:
        return None
    first, second = _phrase(ours), _phrase(theirs)
    if first.text_hash == second.text_hash:
        return Verdict(True, f"Both give the answer {_quoted(ours)}.")
    return _replaced_figure(first, second) if a.kind == b.kind else None


def _compare_json(ours: str, theirs: str, mode: str, question: Question) -> Verdict:
    (shape, sentences), (other_shape, other_sentences) = _split_json(ours), _split_json(theirs)
    if shape != other_shape:
        return Verdict(False, "The JSON values differ.")
    within = Question(locale=question.locale)
    return all_same(
        compare_answers(_sentence(x, within.locale), _sentence(y, within.locale), mode, within)
        for x, y in zip(sentences, other_sentences, strict=True)
        if x != y
    )


@lru_cache(maxsize=1024)
def _split_json(text: str) -> tuple[str, list[str]]:
    """A JSON value with a blank for each string of sentence length, and those strings."""
    sentences: list[str] = []
    parsed = parse_json(text)
    return canonical_json(without_sentences(parsed.value, sentences)) if parsed else text, sentences


@lru_cache(maxsize=4096)
def _sentence(text: str, locale: str | None) -> Answer:
    """Read a string inside JSON. All of it counts, so a marker does not stand for the rest."""
    answer = read_answer(text, question=Question(locale=locale))
    return answer if answer.kind in ("text", "json") else read_phrase(text)


def _figures_differ(a: Answer, b: Answer) -> Verdict:
    pairs = zip_longest(a.figures, b.figures, fillvalue="none")
    return _differ("figures", *next((x, y) for x, y in pairs if x != y))


def _differ(what: str, ours: str, theirs: str) -> Verdict:
    return Verdict(False, f"The {what} differ: {_quoted(ours)} against {_quoted(theirs)}.")


def _quoted(text: str) -> str:
    return clipped(text, _LONGEST_QUOTE) or "none"
