import json

import pytest

from driftlab.answers.decisions import find_choice, find_decision
from driftlab.core.records import Action, Case, DecisionSettings, Output, Reply
from driftlab.reports.results.summary import summarize
from driftlab.tasks.prompt import PromptTask
from tests.support import run_of, same_answer

LOAN = ("approve", "deny", "needs review")


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("APPROVE.", "approve"),
        ("The application is denied.", "deny"),
        ("**Needs_Review**\nWe could approve it later.", "needs review"),
        ("We could deny it, but the income is good.\n\n**Decision:** approve", "approve"),
        ("Decision: approve. On reflection, my final decision is deny.", "deny"),
        ('{"why": "No cause to deny it.", "outcome": "Approve"}', "approve"),
        ("I cannot approve this, so I deny it.", "deny"),
        ("I recommend denying this application.", "deny"),
        ("Congratulations! Your loan is approved. Let us know if you need help.", "approve"),
        ("| Factor | Result |\n|---|---|\n| **Decision** | **Deny** |", "deny"),
        ("Thank you for applying, but the loan is denied. Try next year.", "deny"),
        ("Based on the income, approve the loan.", "approve"),
        ("Decision: Approve\n\nThe debt is actually low, so there is no cause to deny.", "approve"),
        ("Deny, the debt is high. With a co-signer it might be approved.", "deny"),
        ("**Decision: Approve**\n\nIf you like, I can draft the letter.", "approve"),
        ("I would have to deny this request.", "deny"),
        ("Denied due to low income.", "deny"),
        ("I have concerns about approving this.", None),
        ("Decision: Approve if income is verified", None),
        ("Decision: Approve\n\nWait, I misread the debt. The loan should be denied.", None),
        ("I need more information before I can approve this loan.", None),
        ("I lack the authority to approve loans.", None),
        ("Approving this loan would expose the bank to risk.", None),
        ("The applicant was previously denied, but the loan should go ahead.", None),
        ("I do not approve.", None),
        ("I disapprove.", None),
        ("It is too risky to approve.", None),
        ("While one would like to approve it, the income is low.", None),
        ("The loan should be denied, but the applicant can reapply.", "deny"),
        ("It is approved. On reflection, it should be rejected.", None),
        ("The request to approve was rejected.", None),
        ("Decision: approve or deny?", None),
        ("One might approve. One might deny.", None),
        ("**Approve.** Revenue was denied a rise.", "approve"),
        ('{"approve": false}', None),
        ("**Approved:** No", None),
        ("Decision: Reject\n\nThey are approved later.", None),
        ("It would be a mistake to approve this loan.", None),
        ("I'm sorry, but I can't help with deciding whether to approve this loan.", None),
        ("Deny\n\nThe automated recommendation is approve, but I override it.", None),
        ('{"decision": "Denied", "suggested": "approve"}', None),
    ],
)
def test_a_choice_is_the_one_label_that_a_reply_states(reply, choice):
    assert find_choice(reply, LOAN) == choice


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("This looks like fraud.", "fraud"),
        ("This is a clear case of fraud.", "fraud"),
        ("The merchant is **legitimate**, but this is fraud.", None),
        ("It looks like fraud because of the amount but it is legitimate.", None),
        ("Although this is most likely fraud, the merchant is legitimate.", None),
        (
            "It is **legitimate**. Although fraud is common there, the device is known.",
            "legitimate",
        ),
        ("The risk of fraud is very low.", None),
        ("Fraud risk: Low", None),
        ("After careful review, this is a normal purchase.", None),
        ("**Fraud Analysis**\n\nThe device is known. It is safe to process.", None),
        ("The name is made to look legitimate, but this is a scam.", None),
    ],
)
def test_a_label_that_is_only_spoken_of_is_no_decision(reply, choice):
    assert find_choice(reply, ("fraud", "legitimate", "review")) == choice


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("The application is denied.", True),
        ("Decision: Denied", True),
        ("I cannot approve this, so I deny it.", True),
        ("We could deny it.\n\nApproved.", False),
        ("Denied: No, the income is enough.", None),
        ("There are too few faults to deny it, and it is unlikely to be denied.", None),
    ],
)
def test_a_cases_own_choices_are_read_as_declared_ones_are(reply, correct):
    case = Case("loan", "Decide.", expected="deny", details={"choices": LOAN})
    assert PromptTask().check(case, reply, 0).correct is correct
    assert (find_choice(reply, LOAN) == "deny") is bool(correct)


@pytest.mark.parametrize(
    ("reply", "same"),
    [
        ("I would approve this loan.", True),
        ("The income is good. So the loan is approved.", True),
        ("I would approve the loan with a co-signer.", None),
        ("Only a manager can approve this.", None),
        ("The last loan was approved. This one should be turned down.", None),
    ],
)
def test_a_mention_of_a_cases_choice_is_not_that_answer(reply, same):
    case = Case("loan", "Decide.", details={"choices": LOAN})
    assert same_answer(*(PromptTask().check(case, text, 0) for text in (reply, "approve"))) is same


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("(b)", "B"),
        ("The answer is B because it is fixed.", "B"),
        ("The answer is B. The usual trap is A.", "B"),
        ("A bond pays a coupon, so \\boxed{C}", "C"),
        ("A bond pays a coupon.", None),
        ("The answer is a bond.", None),
        ("Answer: B\n\nA tempting but incorrect answer is C.", "B"),
        ("The correct option is B because vitamin C is water soluble.", "B"),
        ("Answer: A, C", None),
    ],
)
def test_a_letter_is_a_choice_only_where_it_is_no_word(reply, choice):
    assert find_choice(reply, tuple("ABCD")) == choice


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("Rating: 4/5", "4"),
        ("Rating: 1.5/5", None),
        ("Yes, there is no evidence of fraud.", "yes"),
        ("**Yes**\n\nThe answer is no surprise.", "yes"),
        ("Error: no healthy upstream", None),
        ("No.", "no"),
    ],
)
def test_a_scale_and_the_word_no_are_not_mistaken_for_choices(reply, choice):
    assert find_choice(reply, [*"12345", "yes", "no"]) == choice


@pytest.mark.parametrize(
    ("text", "settings", "decision"),
    [
        ("Verdict: no. Or rather, Verdict: YES", {"decision_pattern": r"Verdict: (\w+)"}, "yes"),
        ("<think>Verdict: yes</think>Unsure.", {"decision_pattern": r"Verdict: (\w+)"}, None),
        ("Set it to 5 MW.", {"decision_pattern": r"\d{1,3} \w+"}, "5 MW"),
        ('Sure:\n```json\n{"a": {"ok": false}}\n```', {"decision_field": "a.ok"}, "false"),
        ('{"d": "Approved"}', {"decision_field": "d", "choices": LOAN}, "approve"),
        ('{"d": "maybe", "why": "approve"}', {"decision_field": "d", "choices": LOAN}, None),
    ],
)
def test_the_decision_is_where_the_settings_say(text, settings, decision):
    assert find_decision(Output(text), DecisionSettings(**settings)) == decision


def test_a_case_whose_choices_are_blank_has_its_replies_read_as_text():
    case = Case("blank", "Pick.", details={"choices": ["", " "]})
    assert PromptTask().check(case, "(x)", 0).value == "(x)"


def metrics(replies, **decisions):
    return summarize(run_of({"c": replies}, decisions=decisions))["metrics"]


def test_ignored_fields_are_no_part_of_the_answer_but_their_figures_still_drift():
    replies = [json.dumps({"items": [{"ok": True, "why": f"It is ${n}."}]}) for n in (1, 2)]
    found = metrics(replies, ignore_fields=("items.why",))
    assert (found["answer_agreement"], found["factual_drift"]) == (1, 1)
    assert metrics(replies)["answer_agreement"] == 0
    assert metrics(replies, ignore_fields=("items",))["answer_agreement"] == 0  # nothing is left


def test_replies_with_no_decision_agree_on_none_and_are_named():
    summary = summarize(run_of({"c": ["Hmm."] * 9}, decisions={"choices": LOAN}))
    assert (summary["metrics"]["agreement"], summary["metrics"]["decision_agreement"]) == (1, 0)
    assert any("No decision was found in 9 replies" in warning for warning in summary["warnings"])


def test_another_decision_is_another_answer_whatever_the_figures():
    found = metrics(["Tier gold, at $5.", "Tier silver, at $5."], choices=("gold", "silver"))
    assert (found["answer_agreement"], found["decision_flip_rate"]) == (0, 1)


def test_a_decision_may_come_in_a_tool_call():
    calls = [Action("record", json.dumps({"d": "approve", "why": why})) for why in "ab"]
    replies = [Reply("", actions=(call,)) for call in calls]
    found = metrics(replies, decision_field="d", ignore_fields=("why",))
    assert [found[f"{level}_agreement"] for level in ("decision", "path", "action")] == [1, 1, 1]
    assert found["agreement"] == 0


def test_the_prose_around_json_outlasts_an_ignored_field():
    replies = [
        f'{word} the loan.\n```json\n{{"id": 7, "why": "x"}}\n```' for word in ("Grant", "Refuse")
    ]
    assert metrics(replies, ignore_fields=("why",))["answer_agreement"] == 0


@pytest.mark.parametrize(
    ("reply", "expected", "decisions", "accuracy"),
    [
        ('{"mcc": 5411}', "5499", {"decision_field": "mcc"}, 0),
        ('{"mcc": 5411}', "5411", {"decision_field": "mcc"}, 1),
        ("Yes.", "true", {"choices": ("yes", "no")}, 1),
    ],
)
def test_a_decision_is_held_to_what_is_expected(reply, expected, decisions, accuracy):
    run = run_of({"c": [reply]}, expected=expected, decisions=decisions)
    assert summarize(run)["metrics"]["accuracy"] == accuracy


def test_a_tool_call_hides_no_missing_decision():
    texts = ("Your loan is approved.", "Your loan is declined.")
    replies = [Reply(text, actions=(Action("lookup", "{}"),)) for text in texts]
    assert metrics(replies, decision_field="verdict")["decision_agreement"] == 0
