import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from driftlab.answers.expected import meets_expected
from driftlab.answers.grounding import unsupported_figures
from driftlab.answers.prose import read_prose
from driftlab.answers.question import question_of
from driftlab.answers.text import normalize
from driftlab.counting.similarity import similarity
from driftlab.records import Case
from driftlab.sameness.answers import answer_bucket, same_answer, same_facts

ACCOUNT = (
    "The snack maker raises its outlook for sales to $4.1 billion on strong export volumes, and "
    "plans to open 12 plants near coastal ports before the winter season."
)
NOTES = (
    "Q1 adj EPS $1.42, up 17% Y/Y. Expects H2 revenue of $900 mln. Says large deals are slow. "
    "The board approved a $150 mln share buyback. CFO to retire on 30 May."
)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("In 2024 revenue was $5B", "Revenue was $5 billion in 2024"),
        ("Revenue rose 5% [a#p1].", "Revenue increased by 5 percent [a#p2]."),
        ("Revenue declined 5%.", "Revenue fell by 5%."),
        ("The $5M loan is not approved.", "Deny the $5M loan."),
        ("The $5M loan was declined.", "We reject the $5M loan."),
        ("Net income was $5M.", "According to the 10-K, the bank earned $5 million."),
        ("Profit was $5M, a 12% decline.", "Profit was $5M, a 12% drop."),
        ("Revenue rose 5% to $4M.", "Revenue rose 5% to $4M, as shown in the segment table."),
        (ACCOUNT, ACCOUNT.replace("plans", "intends")),
        (ACCOUNT, ACCOUNT.replace("plans to", "will")),
        (NOTES, NOTES.replace("adj EPS", "adjusted earnings per share")),
        (NOTES, NOTES.replace("Y/Y", "year over year").replace("CFO", "Chief financial officer")),
        (NOTES, NOTES.replace("Expects", "Anticipates").replace("large", "big")),
        (NOTES, NOTES.replace("H2", "second-half").replace("30 May", "May 30")),
        ("Leverage fell to 2.8x from 3.5x.", "Leverage fell from 3.5x to 2.8x."),
        ("The fee is $5 a month.", "The fee is $5 per month."),
        ("Revenue rose to $5M from $4M.", "Revenue was $5M, up from $4M."),
        (f"{ACCOUNT} Snacks make up 40%.", f"{ACCOUNT} Snacks account for 40%."),
        ("I was able to refund the $50.", "I have refunded the $50."),
        ("We have refunded $20 to your card.", "We refunded $20 to your card."),
        ("We will pay you $20.", "You will be paid $20."),
        ("You must pay $20.", "You have to pay $20."),
        ("Approve", "<think>Deny?</think>\n```\nApprove\n```"),
        ('{"a": 1, "b": [2]}', '```json\n{"b":[2.0],\n"a":1}\n```'),
    ],
)
def test_rewording_is_the_same_answer(a, b):
    a, b = read_prose(a), read_prose(b)
    assert same_answer(a, b)
    assert answer_bucket(a) == answer_bucket(b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Approve [a]", "Deny [a]"),
        ("I have issued a refund of $20.", "I can issue a refund of $20."),
        ("Your refund of $20 has been sent.", "Your refund of $20 will be sent."),
        ("You may pay $20 by Friday.", "You must pay $20 by Friday."),
        ("The fee was $50.", "The fee will be $50."),
        ("Your $50 refund has been processed.", "Your $50 refund is being processed."),
        ("I've set your limit to $500.", "I can set your limit to $500."),
        ("The $5 fee applies from 30 May.", "The $5 fee applies until 30 May."),
        ("The plan is $10/mo.", "The plan is $10/yr."),
        ("ARR reached $50M.", "Revenue reached $50M."),
        ("The fund returned 5% YTD.", "The fund returned 5%."),
        ("We sold 12 March contracts.", "We sold March 12 contracts."),
        (f"{ACCOUNT} It was delivered.", f"{ACCOUNT} It was lost."),
        (f"{ACCOUNT}\n- Dividend maintained", f"{ACCOUNT}\n- Dividend suspended"),
        ("We owe you $20.", "You owe us $20."),
        ("Move $20 to your savings.", "Move $20 from your savings."),
        ("Bring $5 and a form.", "Bring $5 or a form."),
        ("The fee is $5 a month.", "The fee is $5 a year."),
        ("Leverage went to 2.8x from 3.5x.", "Leverage went from 2.8x to 3.5x."),
        (ACCOUNT, ACCOUNT.replace("plans to open", "opened")),
        (ACCOUNT, ACCOUNT.replace("plans to", "may")),
        (NOTES, NOTES.replace("Expects", "Reported")),
        (NOTES, NOTES.replace("CFO", "CEO")),
        (NOTES, NOTES.replace("H2", "first-half")),
        (NOTES, NOTES.replace("approved", "is weighing")),
        ("Approve the $5M loan", "Deny the $5M loan"),
        ("Approve the $5M loan", "Decline the $5M loan"),
        ("We approve the $5M loan", "We can't approve the $5M loan"),
        ("Revenue rose 5%", "Revenue fell 5%"),
        ("Sales rose 5% and costs fell 3%", "Sales fell 5% and costs rose 3%"),
        ("Sales rose 5% on higher prices; debt fell.", "Sales rose 5% on lower prices; debt fell."),
        (ACCOUNT, ACCOUNT.replace("raises", "lowers")),
        (ACCOUNT, ACCOUNT.replace("volumes", "volumes and a rival's recall")),
        (ACCOUNT, ACCOUNT.replace("volumes", "prices")),
        (f"{ACCOUNT} It resumed its buyback.", f"{ACCOUNT} It suspended its buyback."),
        ("We paused your $20 plan", "We cancelled your $20 plan"),
        (ACCOUNT, f"{ACCOUNT} The auditor resigned."),
        ("Cash provided by operations was $5M", "Cash used in operations was $5M"),
        ("Net income was $5M", "Net loss was $5M"),
        ("It is covered by the 2024 policy", "It is not covered by the 2024 policy"),
        ("Rating: AA, yield 5%", "Rating: BB+, yield 5%"),
        ("The answer is B (80%)", "The answer is C (80%)"),
        ("Yes, at 8%.", "No, at 8%."),
        ("Risk is high, at 8%", "Risk is low, at 8%"),
        ("A is $5 and B is $6", "A is $6 and B is $5"),
        ("A is $5, B $5, C $6", "A is $5, B $6, C $6"),
        ("It was $5 [a]", "It was $5 [b]"),
        ("Three branches closed in 2024", "Four branches closed in 2024"),
        ("1. Buy\n2. Wait", "1. Wait\n2. Buy"),
        ("Aprobar el crédito de $5M", "Denegar el crédito de $5M"),
        ("SELECT a FROM t LIMIT 5", "SELECT b FROM t LIMIT 5"),
        ('{"a": "x", "n": 5', '{"a": "y", "n": 5'),
        ('{"a": "x  y"}', '{"a": "x y"}'),
        ("[]", '["11"]'),
        ("[1]", "[true]"),
        ("<think>It is 5", "<think>It is 5"),
    ],
)
def test_a_change_of_meaning_is_another_answer(a, b):
    assert not same_answer(read_prose(a), read_prose(b))


@pytest.mark.parametrize("other", ["shifted from 5% to 4%", "was 5% and then 4%"])
def test_a_move_is_not_its_reverse_in_other_words(other):
    opening = f"{ACCOUNT} Its rate on all of the loans that it holds in the north"
    a, b = (read_prose(f"{opening} {end}.") for end in ("went from 4% to 5%", other))
    assert not same_answer(a, b)
    assert not same_facts(a, b)


def test_a_changed_figure_is_a_changed_fact_however_similar_the_text():
    a, b = (f"{'The bank did well. ' * 20}It earned ${n} billion." for n in (8.6, 6.8))
    assert similarity(a, b) > 0.99
    assert not same_facts(read_prose(a), read_prose(b))
    assert same_facts(read_prose("It rose 5%"), read_prose("It fell 5%"))


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        (" cafe\u0301 \r\n\tbar ", "café bar"),
        ("<think>x</think>\n```sql\nSELECT  1\n```\n", "SELECT 1"),
        ("hmm\n</think>\n\nYes", "Yes"),
        ("```\na\n```\nor\n```\nb\n```", "``` a ``` or ``` b ```"),
        ("<think>only this</think>", "<think>only this</think>"),
        ("Use <think>a</think> tags", "Use <think>a</think> tags"),
    ],
)
def test_normalizing_removes_only_the_wrapping(text, normal):
    assert normalize(text) == normal


@given(st.text(), st.text())
def test_comparing_any_two_texts_is_symmetric(a, b):
    a, b = read_prose(a), read_prose(b)
    assert same_answer(a, b) == same_answer(b, a)
    assert same_answer(a, a) == (a.value is not None)


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ("It was $0.41 billion in 2024 [a#p1].", "$412 million", True),
        ("It was $412 billion.", "$412 million", False),
        ("It was €412 million.", "$412 million", False),
        ("It was $(412) million.", "$412 million", False),
        ("A net loss of $412 million.", "-$412 million", True),
        ("Net cash used in investing was $412 million.", "-$412 million", True),
        ("It is not 20, it is 60.", "20", False),
        ("It is not 20, it is 60.", "60", True),
        ("It was $37M in 2024, compared with $9M in 2023.", "$9M", False),
        ("I couldn't find the 2018 balance. Debt was $1.9B in 2016.", "$1.9B", False),
        ("The text does not give a total. However, the note puts it at $1.9B.", "$1.9B", True),
        ("Debt was $1.9B. The filing does not give its terms.", "$1.9B", True),
        ("The parts come to $1,904 million. Debt was therefore $19 billion.", "$1.9B", False),
        ("It is 90 - 20 = 70\n\nFor comparison, 2020 was 80 - 30 = 50.", "70", True),
        ("It is 90 - 20 = 70\n\nFor comparison, 2020 was 80 - 30 = 50.", "50", False),
        ("It was $104.", "100", True),
        ("It was $106.", "100", False),
        ("In 2023.", "2024", False),
        ("On March 3, 2024.", "2024", True),
        ("About 2,000 people.", "2,010 people", True),
        ("It fell 5%.", "rose 5%", False),
        ("It is Paris, not Rome.", "paris", True),
        ("It is not Paris.", "Paris", False),
        ("Comparison", "Paris", False),
        ("Unlike Sydney, Canberra is the capital.", "Sydney", False),
        ("I cannot approve this.", "approve", False),
        ("Deny: we never approve those.", "deny", True),
        ("Yes, there is no doubt.", "no", False),
        ("A good answer is B.", "A", False),
        ("A good answer is B.", "B", True),
        ("The Fed.", ["Federal Reserve", "the Fed"], True),
        ('{"id": 101, "total": 101, "x": 0}', {"id": "101", "total": "100"}, True),
        ('{"id": 101}', '{"id": 100}', False),
        ("<think>Paris?</think>Rome", "Paris", False),
    ],
)
def test_a_reply_is_checked_against_expected(reply, expected, correct):
    assert meets_expected(reply, expected, 5) is correct


@pytest.mark.parametrize(
    ("prompt", "expected", "correct"),
    [
        ("What was revenue growth?", "0.4%", False),
        ("What was revenue growth?", "-0.4%", True),
        ("By how much did growth fall?", "0.4%", True),
    ],
)
def test_a_fall_is_negative_growth(prompt, expected, correct):
    question = question_of(Case("c", prompt, expected=expected))
    assert meets_expected("It fell 0.4%.", expected, 1, question=question) is correct


@pytest.mark.parametrize(
    ("reply", "missing"),
    [
        ("Revenue was $8,638 million in 2024 [a#p12].", []),
        ("Revenue was $8.6 billion, up 12%.", []),
        ("Revenue was $6.8 billion in 2022.", ["$6.8 billion", "2022"]),
        ("Revenue was $8,638 billion.", ["$8,638 billion"]),
        ("Other items were a loss of $4.1 million.", []),
        ("Other items were $4.1 million.", ["$4.1 million"]),
        ("The fee is $12.", ["$12"]),
    ],
)
def test_figures_that_no_passage_gives_are_reported(reply, missing):
    table = "(in millions) December 31, 2024\nRevenue | 8,638 | 12%\nOther | (4.1)"
    assert unsupported_figures(reply, [table], ["a"]) == missing


def test_long_texts_are_as_similar_as_their_exact_distance_says():
    draw = random.Random(0)
    tokens = [f"w{draw.randrange(500)}" for _ in range(6000)]
    edited = [token for token in tokens if draw.random() > 0.02]
    a, b = " ".join(tokens), " ".join(["new " * 500, *edited])
    exact = Levenshtein.normalized_similarity(a, b)
    assert exact - 0.01 <= similarity(a, b) == similarity(b, a) <= exact
    assert similarity(a, a) == 1
