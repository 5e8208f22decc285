"""Replies against `expected`. The cases are model-written and model-labelled."""

import pytest

from tests.support import mark, read

OPTIONS = "Which?\nA. Paris\nB. Rome\nC. Oslo"


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ("Paris.", "paris", True),
        ("The capital is Zürich, on the lake.", "Zurich", True),
        ("It is the Nile.", ["Amazon", "Nile"], True),
        ("Rome is larger.\nAnswer: Paris", "Paris", True),
        ("genehmigt", "genehmigt", True),
        ("It is Rome.", "Paris", False),
        ("It is not Paris.", "Paris", None),
        ("Is it Paris?", "Paris", None),
        ("It is non-refundable.", "refundable", None),
        ("Paris is larger.\nAnswer: Rome", "Paris", None),
        ("Der Kredit ist nicht genehmigt.", "genehmigt", None),
        ("nicht genehmigt", "genehmigt", None),
        ("不通过", "通过", None),
        ("3 Milliarden Euro", "3 Millionen Euro", False),
        ("30 Monate", "30 Tage", False),
        ("It is rated AA+.", "AA", False),
        ("It is rated AA.", "AA-", False),
        ("It is written in C++.", "C#", False),
        ("10³", "10²", False),
        ("Answer: B", "B", True),
        ("答案是 B", "B", None),
        ("Die richtige Antwort ist B.", "B", None),
        ("Answer: A/C", "A", False),
        ("Answer: C, A", "A, C", True),
        ("No, it is closed.", "no", True),
    ],
)
def test_a_phrase_or_a_choice(reply, expected, correct):
    assert mark(reply, expected) is correct


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ("It is $1.6 billion.", "$1,577 million", True),
        ("It is 3.33.", "3.3333", True),
        ("It is 1.9%.", "0.019", True),
        ("6 * 7 = 42. So she has 42 apples.", 42, True),
        ("It opened on March 3, 2024.", "2024", True),
        ("It is $1,040.", "$1,000", False),
        ("It is $1,000.40.", "$1,000", False),
        ("It is $1,000.", "$1,000.40", False),
        ("It is 42.3.", 42, False),
        ("Answer: 5", -5, False),
        ("It is €5.", "$5", False),
        ("I cannot tell.", 5, False),
        ("It is not 42.", 42, None),
        ("It was 200, up from 100.", 100, None),
        ("Sales fell 2%.", "-2%", None),
        (r"\boxed{\sqrt{2}}", 2, None),
        ("There are 30 branches.", "30 days", None),
        ("$1,577 million", 1577, None),
    ],
)
def test_a_number(reply, expected, correct):
    assert mark(reply, expected) is correct


def test_the_prompt_may_give_the_options_the_scale_and_the_decimals():
    assert mark("Rome", "B", prompt=OPTIONS) and mark("(B)", "Rome", prompt=OPTIONS)
    assert mark("It is Oslo.", "B", prompt=OPTIONS) is False
    assert mark("$1,577 million", "1577", prompt="What was capex, in USD millions?")
    assert mark("€1,577 million", "1577", prompt="What was capex, in USD millions?") is False
    assert mark("-0.0153", "-0.02", prompt="What is it? Round to two decimal places.")


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ("12 500 €", "500", False),
        ("12 500 €", 12500, True),
        ("1250.5", "1250,5", True),
        ("250.000 €", 250, False),
    ],
)
def test_a_number_is_right_under_its_locale_and_never_the_opposite_without(
    reply, expected, correct
):
    assert mark(reply, expected, locale="de") is correct
    assert mark(reply, expected) in (correct, None)


def test_json_is_checked_by_value_and_a_reworded_sentence_is_undecided():
    expected = {"amount": 5, "why": "The income is too low."}
    assert mark('{"amount": 5.0, "why": "the income is too low", "x": 1}', expected)
    assert mark('{"amount": 5, "why": "They earn far too little."}', expected) is None
    assert mark('{"amount": 6, "why": "They earn far too little."}', expected) is False


def test_rounding_is_correct_but_not_exact():
    answer = read("$1.6 billion", expected="$1,577 million")
    assert (answer.correct, answer.exact) == (True, False)


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ('{"answer": "B", "options": ["A", "B", "C"]}', "A", None),
        ('{"answer": false, "confident": true}', True, None),
        ('{"decision": "deny", "why": "Only a manager can approve this one"}', "approve", None),
        ('{"decision": "approve", "why": "The income is high enough", "p": 0.9}', "approve", True),
        ('{"answer": "The capital of France is Paris"}', "Paris", True),
    ],
)
def test_one_value_of_a_json_reply_is_its_answer_only_if_no_other_could_be(
    reply, expected, correct
):
    assert read(reply, expected=expected).correct is correct
