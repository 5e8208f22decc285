"""Replies in the shapes that chat models favour. The cases are model-written and model-labelled."""

import pytest

from driftlab.sameness.answers import same_answer
from tests.answers.test_final import YES_OR_NO, read

CELLS = "Which makes ATP?\n(A) Ribosome\n(B) Mitochondrion\n(C) Golgi apparatus\n(D) Lysosome"
SURVEY = "- (A) Ribosome: proteins.\n- (B) Mitochondrion: energy.\n- (C) Golgi apparatus: mail.\n\n"
EGGS = "She sells 9 eggs at $2 each. How much does she make?"
CAPITAL = "What is the capital of France? Be brief."
CAPEX = "What was FY2018 capex, in USD millions?"
CALL = (
    "Acme reported revenue of $4.2 billion, up 12% year over year, on demand for cloud storage. "
    "Management blamed supply constraints in Europe for late orders. It raised its outlook."
)


@pytest.mark.parametrize(
    ("value", "prompt", "reply"),
    [
        ("B", CELLS, f"{SURVEY}Thus, the organelle that we want is the **Mitochondrion (B)**."),
        ("B", CELLS, f"{SURVEY}I would go with B."),
        ("B", CELLS, "ATP comes from respiration. Therefore, it is the mitochondrion."),
        ("No", YES_OR_NO, "You end at (0, -2).\n\nNo, you do not return to the start."),
        ("Paris", CAPITAL, "The capital of France is **Paris**."),
        ("Paris", CAPITAL, "Paris is the capital of France."),
        ("18", EGGS, "9 * 2 = 18. The answer is $18."),
        ("18", EGGS, "$18"),
        ("18 EUR", EGGS, "The answer is €18."),
        ("0.5", "", r"\boxed{\frac12}"),
    ],
)
def test_the_answer_is_found(value, prompt, reply):
    assert read(reply, prompt).value == value


@pytest.mark.parametrize(
    ("value", "prompt", "reply"),
    [
        ("B", CELLS, "ATP comes from sugar. Therefore, it cannot be the mitochondrion."),
        ("B", CELLS, "ATP comes from sugar. So we can rule out the Mitochondrion (B)."),
        ("No", YES_OR_NO, "Do you face north?\n\nNo, you face south."),
        ("Paris", CAPITAL, "The capital of France is not Paris."),
        ("Paris", CAPITAL, "The largest city of France is Paris."),
    ],
)
def test_what_is_denied_or_answers_another_question_is_not_the_answer(value, prompt, reply):
    assert read(reply, prompt).value != value


@pytest.mark.parametrize(
    ("same", "change"),
    [
        (False, "It is |not 20, it is|20, it is not| 60."),
        (False, "You can return any item within 30 days of delivery for |a refund|store credit|."),
        (False, "You can return it |within|after| 30 days."),
        (False, CALL.replace("raised", "|raised|withdrew|")),
        (False, CALL.replace("year over year", "|year over year|quarter over quarter|")),
        (True, CALL.replace("raised its outlook", "|raised its outlook|lifted its guidance|")),
        (True, "Revenue was $412 million, up 5% |year over year|from the previous year|."),
        (True, "|After review|On balance|, the exposure is $401 thousand"),
        (True, "Sales were $4M, |as shown in the income statement|according to segment data|."),
    ],
)
def test_the_words_around_equal_figures(same, change):
    before, ours, theirs, after = change.split("|")
    a, b = read(before + ours + after), read(before + theirs + after)
    assert same_answer(a, b) is same_answer(b, a) is same


@pytest.mark.parametrize(
    ("correct", "expected", "prompt", "reply"),
    [
        (False, "B", CELLS, f"{SURVEY}Each of them has a part to play."),
        (False, r"2\sqrt{3}", "", r"\boxed{3\sqrt{2}}"),
        (True, r"2\sqrt{3}", "", r"\boxed{x = 2 \sqrt{3}}"),
        (False, "x^2+1", "", r"\boxed{x^2-1}"),
        (False, "(1,2)", "", r"\boxed{(2,1)}"),
        (True, "(1,2)", "", r"\boxed{\left(1, 2\right)}"),
        (False, "1577", CAPEX, "FY2018 capex was $1,373 million. In FY2017 it was $1,577 million."),
        (True, "1577", CAPEX, "FY2018 ended in January 2019. By 2019, $1,577 million was spent."),
        (True, "18", "", "9 * 2 = 18, so she makes $18.\n\nCheck: 18 / 2 = 9 eggs."),
        (False, "Paris", "", "Many think Paris, but it is Rome."),
        (False, "Sydney", "", "While Sydney is the largest city, the capital is Canberra."),
        (True, "Canberra", "", "While Sydney is the largest city, the capital is Canberra."),
        (False, "Austen", "", "Bronte wrote it, rather than Austen."),
    ],
)
def test_a_mention_of_what_is_expected_is_not_enough(correct, expected, prompt, reply):
    assert read(reply, prompt, expected).correct is correct
