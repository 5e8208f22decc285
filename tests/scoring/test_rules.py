"""The table of docs/answers.md. The cases are model-written and model-labelled."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftlab.answers.question import question_of
from driftlab.core.records import Action, Case, DecisionSettings, ReaderSettings, Reply
from driftlab.reports.results.summary import summarize
from driftlab.scoring.rules import compare_answers
from tests.support import read, run_of

OPTIONS = "How many edges has K10?\n(A) 10. (B) 20. (C) 45. (D) Neither (A) nor (B)."
YES_OR_NO = "Do you return to the start?\nOptions:\n- Yes\n- No"
MILLIONS = "What was FY2018 capex, in USD millions?"


def verdict(a, b, prompt="", expected=None, answer="auto", locale=None):
    """Checked to hold in either order."""
    settings = ReaderSettings(decisions=DecisionSettings(answer=answer), locale=locale)
    question = question_of(Case("case", prompt, expected=expected), settings)
    x, y = (read(text, prompt, expected, answer=answer, locale=locale) for text in (a, b))
    (value,) = {compare_answers(*pair, answer, question).value for pair in ((x, y), (y, x))}
    return value


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("The fee is **$25**.", "the fee is $25"),
        ("Sure! The fee is $25. I hope this helps!", "The fee is $25."),
        ("Revenue was $1.2B.", "Revenue was $1,200 million."),
        ("Dec. 31, 2024", "2024-12-31"),
        ("はい。", "はい"),
        ("APPROVE", "Approve."),
        ("* Sell\n* Move", "- Sell\n- Move"),
        ("<think>Hm.</think>It holds.", "It holds."),
        ('{"a": 1, "b": [2]}', '```json\n{"b":[2],"a":1.0}\n```'),
        ('{"why": "The **income** is too low."}', '{"why": "The income is too low"}'),
        ("6 x 7 is 42. Answer: 42", r"Six sevens: \boxed{42}"),
        ("7 + 35 = 42\n#### 42", "<answer>42</answer>"),
        (
            "It is on the Seine, so the answer is **Paris**.",
            "Answer: Paris\n\nIt has been since 987.",
        ),
        ("Answer: Paris", "Paris."),
        ("Answer: $1.6 billion", "Answer: $1,577 million"),
        (r"\boxed{\frac{1}{2}}", "Final answer: 0.5"),
        ("Answer: A, C", "Answer: C and A"),
        ("10² is it.", "10^2 is it."),
    ],
)
def test_typography_courtesies_and_working_change_no_answer(a, b):
    assert verdict(a, b) is True


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Sales were $5M and costs $3M.", "Sales were $5M and costs $4M."),
        ("A is $5 and B is $6.", "A is $6 and B is $5."),
        ("The fee is $25.", "It costs $30."),
        ("Wait 30 days.", "It takes 30 months."),
        ("The fee is $25. Answer: yes", "The fee is $35. Answer: yes"),
        ("It was $1.6 billion.", "It was $1,577 million."),
        ("Answer: $1,000", "Answer: $1,000.40"),
        ("Rated AA+ today.", "Rated AA- today."),
        ("Rated BBB.", "Rated BBB-."),
        ("It is high.\nAnswer: AA+", "It is fair.\nAnswer: AA−"),
        ("About 10⁶ cells.", "About 10⁹ cells."),
        ("It is 5 m².", "It is 5 m³."),
        ("Yes.", "No."),
        ("Answer: A", "Answer: A/C"),
        ('{"a": "approve"}', '{"a": "deny"}'),
        ('{"why": "The fee is just $25."}', '{"why": "It would cost you $30."}'),
        ('{"why": "The income is too low."}', '{"why": "none"}'),
    ],
)
def test_another_figure_pick_or_value_is_another_answer(a, b):
    assert verdict(a, b) is False


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Ihr Kredit ist genehmigt.", "Ihr Kredit ist abgelehnt."),
        ("The fee is $25.", "The fee is $25, and it is nonrefundable."),
        ("The fee is $25.", "It costs $25."),
        ("You get $25 back.", "You get $25 back. Your account will be closed."),
        ("The winner was Ada Okafor.", "Ada Okafor won."),
        ("Sales rose to $5M.", "Sales fell to $5M."),
        ("Answer: USA", "Answer: United States"),
        ("Answer: Follow these steps:\n1. Sell.", "Answer: Follow these steps:\n1. Buy."),
        ("Buy. The answer is shown above.", "Wait. The answer is shown above."),
        ("The answer is 42. No wait, it is 43.", "The answer is 42."),
        ("Thanks. Do not pay.", "Do not pay, thanks to the waiver."),
        ("Use version 3.10.", "Use version 3.1."),
        ("It is 5 Mb.", "It is 5 MB."),
        ("Call `__init__`.", "Call `init`."),
        ("It was $5 [bank].", "It was $5 [other]."),
        ("def f(x):\n  if x:\n    g()\n  return x", "def f(x):\n  if x:\n    g()\n    return x"),
        (
            '{"ok": true, "why": "The income is too low."}',
            '{"ok": true, "why": "They earn far too little."}',
        ),
        ("250.000 €", "250 €"),
    ],
)
def test_what_no_rule_can_prove_is_undecided(a, b):
    assert verdict(a, b) is None


@pytest.mark.parametrize(
    ("a", "b", "expected", "same"),
    [
        ("The fee is $25.", "It costs $25.", "$25", True),
        (
            "66 / 400 = 0.1652, so the margin is 16.52%.",
            "It is approximately 16.52%",
            "16.52%",
            True,
        ),
        ("The margin is 16.52%.", "The margin is 16.5%.", "16.5%", True),
        (
            "Sales were 400. The margin is 16.5%.",
            "Of 400, that is a margin of 18%.",
            "16.5%",
            False,
        ),
        (
            "Capex was $1,577 million.",
            "About **$1.58 billion**, up from $1.4 billion.",
            "1577",
            True,
        ),
        ("It was $5M, up from $4M.", "Revenue reached $6M, against $4M.", "$5M", None),
        ("It was $5M. A year before, $4M.", "Revenue reached $5M.", "$5M", None),
        (
            "Es sind 3 Millionen Euro, und das ist viel.",
            "Das sind 3 Milliarden Euro.",
            3000000,
            None,
        ),
        ("So it is 3 + 4", "So we get 3 - 4", 7, None),
    ],
)
def test_a_case_that_asks_for_a_number_compares_the_concluded_amounts(a, b, expected, same):
    assert verdict(a, b, MILLIONS if expected == "1577" else "", expected) is same


@pytest.mark.parametrize(
    ("prompt", "reply", "pick"),
    [
        (OPTIONS, "45", "C"),
        (OPTIONS, "(C) 45\n\n(A) counts the vertices.", "C"),
        (OPTIONS, "(A) is too few.\n(B) is too few.\n\nSo (C) is the correct answer.", "C"),
        (OPTIONS, "Each vertex has nine. The best option is (C) 45.", "C"),
        (OPTIONS, "The count is:\n\n(C) 45", "C"),
        (OPTIONS, "B; C", "B, C"),
        (OPTIONS, "(A) is wrong.", None),
        (OPTIONS, "It is not (B).", None),
        (OPTIONS, "B. Actually, it's C.", None),
        (OPTIONS, "Many think the answer is (B), but they miscount.", None),
        (OPTIONS, "(A) 10\n(B) 20\n(C) 45", None),
        (YES_OR_NO, "No. You end 11 steps away.", "No"),
        (YES_OR_NO, "You end at (0, -2).\n\nNo, you do not return.", "No"),
        (YES_OR_NO, "Yes or no?", None),
        (YES_OR_NO, "There is no way back.", None),
    ],
)
def test_a_reply_picks_an_option_only_where_it_says_so(prompt, reply, pick):
    answer = read(reply, prompt)
    assert (answer.value if answer.kind == "choice" else None) == pick


def test_an_option_is_one_answer_by_its_letter_or_its_text():
    assert {read(text, choices=["Paris", "Rome"]).value for text in ("B", "Answer: Rome")} == {
        "Rome"
    }


def test_task_answer_says_what_counts():
    a, b = "The fee is $25 [terms].", "It costs $25 [terms]."
    found = {mode: verdict(a, b, answer=mode) for mode in ("auto", "number", "figures", "text")}
    assert found == {"auto": None, "number": True, "figures": True, "text": False}
    assert verdict(a, "It costs $25 [faq].", answer="figures") is False
    assert verdict("It is approved.", "It is denied.", answer="figures") is None
    assert verdict("So 6 x 7. Answer: 42", "Answer: 42", answer="text") is False
    assert verdict("It **holds**.", "It holds", answer="text") is True


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("250.000 €", "250 €", False),
        ("Es sind 12 500 €.", "Es sind 12.500,00 €.", True),
        ("1,5 %", "1,50 %", True),
    ],
)
def test_a_locale_settles_how_numbers_are_written(a, b, same):
    assert verdict(a, b, locale="de") is same
    assert verdict(a, b) in (same, None)


@given(
    st.lists(
        st.sampled_from([*list('AB(). \n*$-5,0€{}"'), "Answer: ", "Yes", "\\boxed{", "###"])
    ).map("".join),
    st.text(max_size=40),
    st.sampled_from(["", OPTIONS, YES_OR_NO]),
    st.sampled_from([None, "5", "B", "Yes"]),
)
def test_any_two_replies_are_compared_alike_in_both_orders(a, b, prompt, expected):
    assert verdict(a, b, prompt, expected) in (True, False, None)
    assert verdict(a, a, prompt, expected) is (read(a).value is not None)


def test_one_marked_answer_hides_no_replaced_figure_among_many_replies():
    replies = [f"The fee is ${n} and the limit $9. Answer: yes" for n in range(150)]
    assert summarize(run_of({"a": replies}))["metrics"]["answer_agreement"] == 0


def test_a_call_with_no_arguments_is_one_call_however_it_is_written():
    replies = [Reply("Done.", actions=(Action("close", text),)) for text in ("{}", "null", " ")]
    metrics = summarize(run_of({"a": replies}))["metrics"]
    assert metrics["action_agreement"] == metrics["decision_agreement"] == 1


def test_an_ignored_argument_is_only_wording():
    calls = (Action("pay", json.dumps({"amount": 5, "note": note})) for note in "ab")
    run = run_of(
        {"a": [Reply("Done.", actions=(c,)) for c in calls]}, decisions={"ignore_fields": ("note",)}
    )
    assert summarize(run)["cases"][0]["divergence"]["kind"] == "wording"


@pytest.mark.parametrize("answer", ["auto", "number"])
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("The term is 1 year.", "The term is 12 months.", None),
        ("Allow 2 weeks.", "It takes 14 days.", None),
        ("Take 0.5 g.", "Take 500 mg.", None),
        ("The term is 1 year.", "The term is 18 months.", False),
        ("Take 500 g.", "Take 500 mg.", False),
    ],
)
def test_one_amount_in_two_units_is_no_proven_difference(a, b, expected, answer):
    assert verdict(a, b, answer=answer) is expected


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Answer:\n```sql\nSELECT a FROM t\n```", "Answer:\n```sql\nDELETE FROM t\n```"),
        ('Answer:\n{\n "ok": true\n}', 'Answer:\n{\n "ok": false\n}'),
        (
            "**Answer:**\n\n### Summary\n\nIt is safe.",
            "**Answer:**\n\n### Summary\n\nIt is lethal.",
        ),
        ("Answer: Name: Al\nStatus: Approved", "Answer: Name: Al\nStatus: Denied"),
        ("Answer:\nAlice\nBob", "Answer:\nAlice\nDave"),
        ("Answer:\n5\n7", "Answer:\n5\n8"),
        ("Answer: Sure!\n\nYou should sell.", "Answer: Sure!\n\nYou should buy."),
        ("Answer: 5\n\nAnswer: 7\n\nAnswer: 5", "Answer: 5\n\nAnswer: 7\n\nAnswer: 7"),
        ("Answer: Yes\nAnswer: No\nAnswer: Yes", "Answer: Yes\nAnswer: No\nAnswer: No"),
        ("A, B, B, A", "A, A, A, B"),
        ("B, A, C, D", "D, C, A, B"),
        (r"\boxed{x=3}, \boxed{y=4}", r"\boxed{y=3}, \boxed{x=4}"),
        ("Answer: The list [a, b]", "Answer: The list [c, d]"),
        ("Its price is $", "Its price is $$$"),
        ("Run rm -rf build/* now", "Run rm -rf build/ now"),
    ],
)
def test_no_part_of_an_answer_is_dropped(a, b):
    assert verdict(a, b) is not True
