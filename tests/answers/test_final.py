import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.answers.figures import find_figures
from driftlab.files.cases import Columns, read_cases
from driftlab.records import Case
from driftlab.sameness.answers import answer_bucket, same_answer, same_facts
from driftlab.tasks.prompt import PromptTask

OPTIONS = "How many edges has K10?\n(A) 10. (B) 20. (C) 45. (D) Neither (A) nor (B)."
YES_OR_NO = "Do you return to the start?\nOptions:\n- Yes\n- No"


def read(text, prompt="", expected=None, tolerance_pct=1):
    case = Case("case", prompt, expected=expected)
    return PromptTask().check(case, text, tolerance_pct)


@pytest.mark.parametrize(
    ("value", "prompt", "reply"),
    [
        ("42", "", r"6 x 7 = 42. The answer is \boxed{42}."),
        ("42", "", "7 + 35 = 42\n#### 42"),
        ("42", "", "<answer>42</answer>"),
        ("42", "", "Six sevens.\n\n### Final Answer\n\n**42**\n\nI hope this helps!"),
        ("42", "", "The answer is 40. Wait, I dropped two. The answer is 42."),
        ("42", "", "The answer is 42 because 6 x 7 = 42."),
        ("42", "", "Final Answer: The final answer is $42$. I hope it is correct."),
        ("42", "", "She has 6 bags of 7, and 6 * 7 = 42.\nSo she has 42 apples. Good luck!"),
        ("42", "", r"Hence \(\boxed{x = 42}\)"),
        ("42", "How many apples are in 6 bags?", "6 * 7 = 42\nThus the 6 bags hold 42 apples."),
        ("9500 USD", "", r"It costs \boxed{\$9{,}500}"),
        ("5000000 USD", "", r"It costs $\boxed{5} million"),
        ("-0.5", "", r"The slope is $\boxed{-\dfrac{1}{2}}$."),
        ("π/3", "", r"The volume is \boxed{\frac{\pi}{3}}"),
        ("3; 5", "", r"The roots are \boxed{3} and \boxed{5}."),
        ("Paris", "", "It lies on the Seine, so the answer is **Paris**."),
        ("Paris", "", "Answer: Paris\n\nExplanation: it has been since 987."),
        ("Paris", "", "Paris."),
        ("Approve", "", "The score of 700 is over our floor of 620.\n\nDecision: Approve"),
        ("B", "", "B"),
        ("B", "", "The answer is B."),
        ("B", "", "Answer: [B]"),
        ("B", "", "(B) fridays the 13th"),
        ("B", "", "If the answer is A, it fails. So the answer is B."),
        ("B", "", "A is out.\n\nTherefore, the correct option is:\n\n**(B) 20**"),
        ("B", "", "The answer is A. Wait, that fails. The answer is B."),
        ("A, C", "", "The answer is (A) and (C)."),
        ("C", OPTIONS, "C. 45"),
        ("C", OPTIONS, "45"),
        ("C", OPTIONS, r"10 * 9 / 2 = 45, so \boxed{45}"),
        ("C", OPTIONS, "10 * 9 / 2 = 45\nTherefore, it has 45 edges."),
        ("C", OPTIONS, "(A) is too few.\n(B) is too few.\n\nSo (C) is the correct answer."),
        ("C", OPTIONS, "The count is:\n\n(C) 45\n\n(A) counts the vertices."),
        ("C", OPTIONS, "A. Too few.\nB. Too few.\n\nTherefore, C is correct."),
        ("C", OPTIONS, "The best choice is **C**, by the formula."),
        ("C", OPTIONS, "Neither (A) nor (B) is enough.\n\n(C) 45"),
        ("C", OPTIONS, "c"),
        ("D", OPTIONS, "(D) Neither (A) nor (B)."),
        ("No", YES_OR_NO, "No. You end 11 steps to the left."),
        ("No", YES_OR_NO, "3 - 1 = 2 steps remain.\n\nSo, no, you do not."),
        ("deny", "Answer with one word, approve or deny.", "Deny. 580 is under 620."),
    ],
)
def test_the_conclusion_is_the_answer(value, prompt, reply):
    assert read(reply, prompt).value == value


def test_a_cases_own_choices_go_by_letter_or_by_text(tmp_path):
    (tmp_path / "cases.yaml").write_text("- {prompt: Which team, choices: [Billing, Fraud]}")
    (case,) = read_cases(tmp_path / "cases.yaml", Columns(send=())).cases
    replies = ("B", "The answer is (B).", "Fraud, since the card was abroad.")
    assert {PromptTask().check(case, reply, 1).value for reply in replies} == {"Fraud"}


def test_other_working_is_the_same_answer_with_other_facts():
    a, b = (
        read(rf"{working} = 42. The answer is \boxed{{42}}.") for working in ("6 x 7", "7 + 35")
    )
    assert same_answer(a, b)
    assert not same_facts(a, b)
    assert [figure.value for figure in find_figures(a.value)] == ["42"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("42", "The answer is 42."),
        ("1998", "It was in 1998."),
        (r"6 x 7 = \boxed{42}", "So 7 + 35 = 42. Answer: 42"),
        ("It has no positive working capital: -$5M.", "It has negative working capital: -$5M."),
        (
            "It does not have positive working capital, at -$1,561 million.",
            "It has negative working capital, at -$1,561 million.",
        ),
        ("Sure! Sales were $5M. I hope this helps.", "Revenue totalled $5 million."),
        ("Deposits stood at $5M.", "Customer deposits were $5M."),
        ("Alder Bancorp earned $5M.", "Alder earned $5M."),
        ("It was $1.2\u200b billion.", r"It was \$1.2 \text{ billion}."),
        ("It was 1\u202f200\u202f000.", "It was **１,２００,０００**."),
        ("It costs one hundred and twenty-five dollars.", "It costs $125."),
        ("It is two point five million.", "It is 2.5 million."),
        ("def f(x):\n  return x", "```python\ndef f(x):\n    return x\n```"),
    ],
)
def test_dress_and_wording_change_no_answer(a, b):
    a, b = read(a), read(b)
    assert same_answer(a, b)
    assert answer_bucket(a) == answer_bucket(b)


# In each, the two replies differ only in the part between the bars.
CHANGES = [
    "|(B) fridays|(D) fribay| the 13th",
    "In 2024 the bank was found |guilty|innocent|",
    "In 2024, after a long review by its board and its auditors, the bank |merged|collapsed|.",
    "|Alder|Quillon| earned $5M",
    "|Alder|Quillon| had a long and difficult year in farm lending, and still earned $5M in all.",
    "|Alder bought Quillon|Quillon bought Alder| for $5M.",
    "We paid $5M to Ann| and Bo||.",
    "|Revenue|Costs| came to $5M in the third quarter, on strong demand for loans in the north.",
    "Take |ibuprofen|aspirin| for 3 days.",
    "The shipment that left the northern depot on Monday held 40 |crates|pallets| of fruit.",
    "You may claim up to $500 for travel to any of our offices|| but only by train|.",
    r"\$1.2 \text{ |billion|million|}",
    r"|-||\frac{1}{2}",
    r"The answer is \boxed{|\sqrt{3}|3|}",
    r"The answer is \boxed{|(2, 3)|(3, 2)|}",
    r"The answer is \boxed{x |+|-| 3}",
    r"The net |loss|profit| is \boxed{5}",
    r"|Alice|Bob| wins with \boxed{5}",
    r"It is \boxed{5} |million|billion|",
    "₹12 |Cr|L|",
    "It is ₹12| L||.",
    "It is |₱|₿|12.",
    "It is 12|‰||.",
    "It is 10|²|³|.",
    "It is 2|^|*|3.",
    "It is 5 |+|-| 3.",
    "Sales |▲|▼| 5%",
    "He is 6|'|\"| tall.",
    "In $ |millions|thousands|\n\nRevenue: 1,200\nCosts: 900",
    "Revenue (|$m|$bn|): 1,200",
    "Revenue (|€|£|): 1,200",
    "$1.2\u200b |billion|million|",
    "$1.2 |bil\u00adlion|mil\u00adlion|",
    "$1.2&nbsp;|billion|million|",
    "It is |\u2011||5.",
    "It is |-||**5**.",
    "It is |-\u2060||$5.",
    "The $5M loan is |n\u200bot ||approved.",
    "def f(xs):\n    for x in xs:\n        g(x)\n|    |        |return 1",
    "a:\n  b: 1\n|  ||c: 2",
    "Transfer $500 from |savings to checking|checking to savings|.",
    "The patient should |start|stop| taking 50 mg of the drug each morning with some water.",
    "DTI = 30/100 = 30%. So at 30% the loan is |affordable|unaffordable|.",
    "We |approve|deny| the loan. DTI = 30 / 100 = 0.3.\nSo the ratio is 0.3.",
    "See https://example.com/|a|b| for the 5 rules.",
    "It is 5 |Mb|MB|.",
    "The best approach is option A: |sell the house|rent it out|.",
    "The answer is B. |No wait, it's C.|Done.|",
    "Answer: 5\nUnit: |kg|lb|",
    # What two replies share at the end is no conclusion.
    "|Buy bonds|Sell the house|. Let me know if you have any questions!",
    "|Rest and drink water|Go for a run|. See a doctor if it lasts more than 3 days.",
    "Revenue was |$5M|$9M|.\n\nThese figures are as of 2024, and cover 12 months.",
    "The fee is 2 x 5 = |$10|$12|. So, if you have questions, call us within 30 days.",
    "The plans cost |$50|$60| and $70. So you have 2 options.",
    "1. Rent = |500|600|\n2. Food = 200",
    "- Rent: 2 x 250 = |500|600|\n- So food is 200",
    "(A) |Rent|Tax| is due\n(B) Food is due",
    "The options are:\n(A) |Rent|Tax|\n(B) Food",
    "(a) 2 + 3 = |5|6|\n(b) 3 + 4 = 7\nSo it is 7.",
    "Q1\nAnswer: |B|C|\nQ2\nAnswer: D",
    "1. |Paris|Rome|\n2. The answer is 7.",
    "Amount: |$5,000|$9,000|\nDecision: approve",
    "Answer: Yes. The limit is |$5,000|$9,000|.",
    "Yes, within |30|60| days.",
    "The answer is simple. |Buy|Wait|.",
    "The answer is: it depends. |Buy|Wait|.",
    "|Buy|Wait|. The answer is shown above.",
    "|Buy|Wait|. I hope this answer is helpful.",
    "|Buy bonds|Hold cash|. Note: my answer is based on public data.",
    "|Buy bonds|Hold cash|. The answer is not legal advice.",
    "Answer:\n- Rent\n- |Food|Tax|",
    "Answer: $5M in 2023.\nIt was |$6M|$7M| in 2024.",
    "The answer is C. |Darwin|Dickens|",
    "The answer is A |large|small| dog.",
    "The answer is |not ||B.",
    "The answer is B|| or C|.",
    "```python\nx = |1|2|\n# the answer is 42\n```",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_name_choice_verdict_or_unit_is_another_answer(change):
    before, ours, theirs, after = change.split("|")
    assert not same_answer(read(before + ours + after), read(before + theirs + after))


@pytest.mark.parametrize(
    "reply",
    [
        "(A) is wrong.",
        "It is not (C).",
        "(A) 10 is too few.\n(B) 20 is too few.",
        "(A) 10\n(B) 20\n(C) 45",
    ],
)
def test_an_option_that_is_only_mentioned_is_not_picked(reply):
    assert len(read(reply, OPTIONS).value) > 1


MILLIONS = "What was capital expenditure, in USD millions?"


@pytest.mark.parametrize(
    ("correct", "expected", "prompt", "reply"),
    [
        (True, "B", "", "The answer is B because it is fixed."),
        (True, "D", "", "**Answer:** D"),
        (True, "D", "", r"\boxed{D}"),
        (True, "(C)", "", "The answer is C."),
        (True, "45", OPTIONS, "C"),
        (True, "C", OPTIONS, "The answer is 45."),
        (False, "20", OPTIONS, "Not 20: the answer is (C)."),
        (False, "A", "", "The answer is B. The usual trap is A."),
        (False, "20", "", "20 were repaid. ANSWER: 60"),
        (False, "20", "", "20 were repaid, and 80 - 20 = 60."),
        (False, "Rome", "", "Rome is larger, but the answer is Paris."),
        (True, "1577", MILLIONS, "$1,577 million"),
        (True, "1577", MILLIONS, "1,600 - 23 = $1,577 million. So it was about $1.6 billion."),
        (False, "1577", MILLIONS, "$1,577 billion"),
        (False, "1577", "", "$1,577 million"),
        (True, "0.019", "", "1.9%"),
        (False, "0.019", "", "19%"),
        (True, "9500", "", r"\boxed{\$9{,}500}"),
        (False, "500", "", r"\boxed{\$9{,}500}"),
        (True, "1.5 million", "", "EUR 1,5 million"),
        (True, "1.75", "", "The ratio (1.75) is high."),
        (True, "0.5", "", r"\boxed{\frac{1}{2}}"),
        (True, "391", "", "First try 381, no.</think>391"),
        (False, "381", "", "First try 381, no.</think>391"),
        (True, "no", "", "There is a yes vote, but the answer is no."),
        (False, "yes", "", "No. A yes would need 5 votes."),
        (True, "Kiss Me Kate", "", "It was *Kiss Me, Kate*."),
        (True, "Vienna and Zürich", "", "Zurich, then Vienna."),
        (False, "Vienna and Zürich", "", "Vienna."),
        (False, "C++", "", "It is written in C."),
        (False, "Mars", "Which is larger, Venus or Mars?", "Venus is larger than Mars."),
        (True, "Venus", "Which is larger, Venus or Mars?", "Venus is larger than Mars."),
        (True, "Venus", "Which is larger, Venus or Mars?", "Mars is smaller than Venus."),
    ],
)
def test_the_conclusion_is_what_is_marked(correct, expected, prompt, reply):
    assert read(reply, prompt, expected).correct is correct


@pytest.mark.parametrize(
    ("expected", "reply", "marks"),
    [
        ("204", "ANSWER: 210", (True, False)),
        ({"amount": 593}, '{"amount": 616}', (True, False)),
        ("204", "ANSWER: 204", (True, True)),
        ("204", "ANSWER: 300", (False, False)),
        (None, "ANSWER: 300", (None, None)),
    ],
)
def test_a_reply_that_needs_the_tolerance_is_not_exact(expected, reply, marks):
    answer = read(reply, expected=expected, tolerance_pct=5)
    assert (answer.correct, answer.exact) == marks


PIECES = [
    *(
        "The answer is ",
        "Answer: ",
        r"\boxed{",
        r"\frac{",
        "}",
        "{",
        "(A)",
        "B",
        "(",
        ")",
        "$",
        "1",
    ),
    *(
        "0",
        "/",
        " = ",
        "So ",
        "\n",
        ". ",
        " ",
        "**",
        "[a]",
        "Yes",
        "⟦",
        "⟧",
        "é",
        "ß",
        "İ",
        "²",
        "-",
    ),
    *("e999", "%", "```", "####", "'s", "one ", "hundred ", "#", "!", "; ", "~", "</think>", "\\"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from(["", OPTIONS, YES_OR_NO, MILLIONS]))
def test_any_reply_is_read_and_compared_both_ways_alike(a, b, prompt):
    ours, theirs = read(a, prompt, b), read(b, prompt, a)
    assert same_answer(ours, theirs) == same_answer(theirs, ours)
    assert same_answer(ours, ours) == (ours.value is not None)
    assert ours.value != ""
