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
        ("18", EGGS, "She makes **$18**.\n\nBreakdown:\n- Eggs: 9\n- Earnings: 9 × $2 = $18"),
        ("18", EGGS, "9 × $2 = $18.\n\nSo she makes $18. I hope this helps! 😊"),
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
        ("B", CELLS, "Many students think the answer is (B), but it is the ribosome."),
        ("18", EGGS, "She makes $18.\n\nBreakdown:\n- Earnings: 9 × $2 = $18\n- Net: 18 - 3 = $15"),
        ("18", EGGS, "She makes $18.\n\n9 × $2 = $18. She spends all of it on feed."),
        ("18", EGGS, "She makes $18. She is paid in credit.\n\n9 × $2 = $18"),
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
        (False, "Give |10 mg/kg|10 mg| every 8 hours."),
        (False, "The plan costs $12 |per user per month|per month|."),
        (False, "It costs |$50 plus tax|$50|."),
        (False, "The account earns |up to 4.5%|4.5%|."),
        (False, "It takes |at least 5|5| days."),
        (False, "Reduce the dose |to|by| 20 mg."),
        (False, "The $35 fee has been |waived|charged|."),
        (False, "The $35 fee has been |waived|refunded|."),
        (False, "Acme |acquired|will acquire| Bolt for $5M."),
        (False, "Sales rose 5% |y/y and 2% q/q|q/q and 2% y/y|."),
        (True, "Your limit is |up to $500|$500|."),
        (True, "|The monthly fee is $12|The fee is $12 per month|."),
        (True, "The area is 4 |×|*| 6 = 24."),
        (True, "|I'm sorry for the trouble|I apologize for the delay|. Your credit is $20."),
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
        (False, "1577", CAPEX, "Capex rose from $1,577 million in 2017 to $1,890 million in 2018."),
        (True, "1890", CAPEX, "Capex rose from $1,577 million in 2017 to $1,890 million in 2018."),
        (False, "1577", CAPEX, "Plant cost $1,577 million, and all capex **$1,997 million**."),
        (True, "1997", CAPEX, "Plant cost $1,577 million, and all capex **$1,997 million**."),
        (True, "1577", CAPEX, "Capex was $1,577 million, a rise of **12%**."),
        (True, "1577", CAPEX, "Capex was about **$1.6 billion** ($1,577 million)."),
        (True, "0.68", "", "**Step 1:** Read the sheet.\nThe ratio is 0.68."),
        (True, "1577", CAPEX, "Capex was $1,577 million, an increase of **$204 million**."),
        (True, "1577", CAPEX, "Capex was **$1,577** million."),
        (False, "$12 million", "", "Per Note 12 (in millions), it was $85."),
        (True, "5%", "", "It has a false negative rate of 5%."),
        (True, "It fell by 5%.", "What was the change in sales?", "It fell by 5%."),
        (True, "$6", "It was $5 in 2022. And the next year?", "From $5 in 2022 to $6 in 2023."),
        (True, "15x", "", "It trades at 15 times 2024 earnings."),
        (False, "1989", "", "It fell in **1991**, after protests in 1989."),
        (True, "$3.2 billion", "", "*(in millions)*\n\nFree cash flow: $3,200"),
        (False, "Canberra", "", "I'm not sure whether it's Canberra or Sydney."),
        (True, "18", "", "9 * 2 = 18, so she makes $18.\n\nCheck: 18 / 2 = 9 eggs."),
        (False, "Paris", "", "Many think Paris, but it is Rome."),
        (False, "Sydney", "", "While Sydney is the largest city, the capital is Canberra."),
        (True, "Canberra", "", "While Sydney is the largest city, the capital is Canberra."),
        (False, "Austen", "", "Bronte wrote it, rather than Austen."),
    ],
)
def test_a_mention_of_what_is_expected_is_not_enough(correct, expected, prompt, reply):
    assert read(reply, prompt, expected).correct is correct


@pytest.mark.parametrize(
    ("is_negative", "prompt", "reply"),
    [
        (True, "What was the percentage change in sales?", "They were down by about 4.2%."),
        (True, "By how much did sales increase?", "There was a 4.2% decrease."),
        (True, "What was the margin?", "It had a negative operating margin of 4.2%."),
        (True, "What was the profit margin?", "It made a net loss of 4.2%."),
        (False, "What was the percentage decrease in sales?", "They were down by about 4.2%."),
        (False, "What was the net loss, as a share of income?", "It made a net loss of 4.2%."),
    ],
)
def test_words_give_a_figure_its_sign_unless_the_prompt_has_done_so(is_negative, prompt, reply):
    assert read(reply, prompt, "-4.2%").correct
    assert read(reply, prompt, "4.2%").correct is not is_negative


@pytest.mark.parametrize(
    ("prompt", "fuller"),
    [("What is the price per ticket?", "$20 per ticket."), ("What is the maximum?", "Up to $20.")],
)
def test_a_bound_or_basis_that_the_prompt_sets_may_be_left_out(prompt, fuller):
    assert same_answer(read(fuller, prompt), read("$20.", prompt))
    assert not same_answer(read(fuller, "How much?"), read("$20.", "How much?"))
