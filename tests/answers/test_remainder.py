"""A conclusion stands for a reply's working, and for nothing else that the reply states."""

import pytest

from driftlab import CrossProviderValidator
from driftlab.sameness.answers import same_answer
from tests.answers.test_final import MILLIONS, read

CITIES = "Which?\nA. Paris\nB. Rome\nC. Oslo\nD. Bern"
LEVERAGE = "\nLeverage = 400 / 100 = 4.0x.\nSo leverage is 4.0x."
METHOD = "To work this out, we read both statements and take each line in turn.\n" * 4


# In each, the two replies differ only in the part between the bars.
@pytest.mark.parametrize(
    ("prompt", "change"),
    [
        ("", "Payment = |$1,199.10|$1,432.25|\n\nSo you pay this every month for 30 years."),
        ("", "|Yes|No|." + LEVERAGE),
        ("", METHOD + "The firm |meets|breaches| the covenant." + LEVERAGE),
        ("", "The firm is |not ||capital-intensive." + LEVERAGE),
        ("", "|Alder|Quillon| has the higher leverage." + LEVERAGE),
        ("", "All figures in |millions|billions|.\n500 - 200 = 300\nSo the debt is 300."),
        ("", "Der Antrag wird |genehmigt|abgelehnt|. Rate = 500.\nDie Rate ist 500 Euro."),
        ("", "Current ratio = |1.5|2.5|.\nQuick ratio = 90/100 = 0.9.\nThe quick ratio is 0.9."),
        ("", r"x = |3|5|, y = \boxed{2}"),
        ("", METHOD + "We can lend |$5,000|$90,000| over 30 years.\n\nDecision: approve"),
        ("", "100 - 80 = 20. So you |owe|receive| $20."),
        ("", "Revenue rose |to|by| $5 million."),
        ("", "|Revenue was $5M and costs|Costs were $5M and revenue| came to $3M."),
        ("", "B) |$1.2|$1.5| million"),
        ("", "The answer is J. |Robert Oppenheimer Jr|Edgar Hoover|."),
        ("", "```python\nreturn a |+|*| b\n```\nWith a = 2 and b = 2, the answer is 4."),
        ("", "|I don't think the|The| answer is B."),
        ("Is there a fee? Yes or no. If yes, how much?", "Yes.\n" + METHOD + "It is |$50|$90|."),
        ("Mark each statement True or False.", "1. True\n2. |True|False|\n3. True"),
        (CITIES, "B) Rome\n|C) Oslo|D) Bern|"),
        (CITIES, "B||; C|"),
        (CITIES, "B. Actually, it's |C|D|."),
        (CITIES, "A is tempting, but |C|D| is right."),
        (f"Select all that apply. {CITIES}", "B is correct.\n" + METHOD + "So is |C|D|."),
    ],
)
def test_what_stands_outside_the_working_counts(prompt, change):
    before, ours, theirs, after = change.split("|")
    a, b = (read(before + part + after, prompt) for part in (ours, theirs))
    assert not same_answer(a, b)


@pytest.mark.parametrize(
    ("prompt", "a", "b"),
    [
        ("", "6 * 7 = 42. So she has 42.", "5 * 7 = 35, and 35 + 7 = 42. So she has 42."),
        ("", "Debt is $400M and earnings are $100M." + LEVERAGE, "800 / 200 = 4x. So it is 4x."),
        ("", METHOD + "Half is 21.\nAnswer: 42", METHOD + "A third is 14.\nAnswer: 42"),
        ("", "9 are left. The answer is $18.", "7 are used. 9 x $2 = $18. The answer is $18."),
        ("", "B", "The answer is B. 45"),
        ("", "Capex was $5M.", "Capital expenditures were $5M."),
        (CITIES, "B", "The answer is B. The usual trap is A."),
        (CITIES, METHOD + "It dates from 753.\nAnswer: B", METHOD + "It has 7 hills.\nAnswer: B"),
    ],
)
def test_working_and_rewording_do_not_count(prompt, a, b):
    assert same_answer(read(a, prompt), read(b, prompt))


@pytest.mark.parametrize(
    ("correct", "expected", "prompt", "reply"),
    [
        (False, "0.5", "Round to two decimal places.", "0.54"),
        (True, "0.5", "Round to one decimal place.", "0.54"),
        (False, "0.1", "Give it as a decimal.", "0.14"),
        (False, "1577", f"The table is in thousands. {MILLIONS}", "$1.577 million"),
        (False, "5", "We have tens of millions of users. What is the fee?", "$5 million"),
        (False, "1577", MILLIONS, "€1,577 million"),
        (False, "30 days", "", "There are 30 branches."),
        (True, "30 days", "", "30"),
        (False, "Williams", "", "William"),
        (False, "Romeo and Juliet", "", "Romeo Must Die, with Juliet Stevenson"),
        (False, "2", "", r"\boxed{\sqrt{2}}"),
        (False, "100", "", "Answer: 200 (up from 100)"),
        (False, "42", "", "Answer: 42.\nWait, that's wrong, it's 60."),
        (False, "A", CITIES, "A is false. The capital is Oslo."),
        (False, "B", CITIES, "B. Actually, it's C."),
        (True, "14.2%", "", "ROE = 14.2%.\nTherefore, it beats its 10% cost of equity."),
        (True, "$1,199.10", "", "Your payment is $1,199.10, assuming r = 0.5% and n = 360."),
        (True, "42", "", "42\n\nCheck: 42 / 6 = 7"),
    ],
)
def test_only_the_answer_that_was_asked_for_is_correct(correct, expected, prompt, reply):
    assert read(reply, prompt, expected).correct is correct


@pytest.mark.parametrize(
    "change",
    [
        "def last(items):\n    for item in items:\n        seen = item\n|    |        |return seen",
        "Having read all of the statements, I find that these hold:\n- B\n- |C|D|",
    ],
)
def test_similar_text_does_not_vouch_for_code_or_options(change):
    before, ours, theirs, after = change.split("|")
    outputs = {"a": before + ours + after, "b": before + theirs + after}
    assert not CrossProviderValidator(["a", "b"]).validate(outputs, "rag")["consistent"]
