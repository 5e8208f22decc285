"""The table of fields, its gates, and the change test by field."""

import json
import random

import numpy as np
import pytest

from benchmarks.fields import field_coverage, invoices
from driftlab.core.records import Action, Reply
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.reports.terminal import run_text
from driftlab.stats.criteria import Criteria
from tests.support import run_of

PEN, INK = {"sku": "pen", "amount": 1}, {"sku": "ink", "amount": 2}


def json_run(replies, **options):
    replies = replies if isinstance(replies, dict) else {"case": replies}
    texts = {
        case: [r if isinstance(r, str | Reply) else json.dumps(r) for r in values]
        for case, values in replies.items()
    }
    return run_of(texts, **options)


def fields(replies, **options):
    return {row["path"]: row for row in summarize(json_run(replies, **options))["fields"]}


def test_each_field_has_its_own_agreement_and_the_worst_comes_first():
    replies = [{"total": 5, "vendor": {"iban": iban}} for iban in ("DE1", "DE1", "DE1", "DE2")]

    found = fields(replies)

    assert {path: row["agreement"] for path, row in found.items()} == {
        "vendor.iban": 0.5,
        "total": 1,
    }
    assert list(found) == ["vendor.iban", "total"]
    assert found["vendor.iban"]["varying_cases"] == ["case"]
    assert found["vendor.iban"]["examples"][0]["values"] == [
        {"text": '"DE1"', "count": 3},
        {"text": '"DE2"', "count": 1},
    ]


@pytest.mark.parametrize(
    "other, difference",
    [
        ({"b": 1}, "missing"),
        ({"a": None}, "null"),
        ({"a": "1"}, "type"),
        ({"a": True}, "type"),
        ({"a": 2}, "value"),
        ("No.", "not_json"),
        ("", "not_json"),
    ],
)
def test_a_missing_field_a_null_and_a_wrong_type_are_told_apart(other, difference):
    row = fields([{"a": 1}, other])["a"]

    assert (row["agreement"], row["differences"]) == (0, [difference])


def test_a_missing_field_is_not_null_and_one_number_has_two_spellings():
    found = fields(['{"a": null, "b": 1.0}', '```json\n{"b": 1}\n```'])

    assert (found["a"]["agreement"], found["b"]["agreement"]) == (0, 1)


def test_reworded_prose_is_undecided_and_an_account_number_in_groups_is_not():
    row = {"why": "The client has a steady income.", "iban": "DE89 3704 0044 0532 0130 00"}
    other = {"why": "Their income has been steady.", "iban": "DE89 3704 0044 0532 0130 01"}

    found = fields([row, other])

    assert (found["why"]["agreement"], found["why"]["undecided"]) == (0, 1)
    assert (found["iban"]["agreement"], found["iban"]["undecided"]) == (0, 0)


def test_a_shuffled_list_is_named_with_its_setting_and_hides_no_other_field():
    replies = [{"iban": "A", "items": [PEN, INK]}, {"iban": "A", "items": [INK, PEN]}] * 3
    summary = summarize(json_run([*replies, {"iban": "B", "items": [INK, PEN]}]))

    text = run_text(summary)

    assert "only change places. If their order does not count, set task.unordered=[items]" in text
    assert 'iban: "B"' in text
    assert "items.amount" not in text
    assert "forks at character" not in text


def test_an_unordered_list_agrees_at_every_level_and_meets_expected_in_any_order():
    replies = [{"items": [PEN, INK]}, {"items": [INK, PEN]}]
    expected = {"items": [{"sku": "INK"}, {"sku": "pen"}]}

    summary = summarize(json_run(replies, decisions={"unordered": ("items",)}, expected=expected))

    assert summary["metrics"]["answer_agreement"] == summary["metrics"]["accuracy"] == 1
    assert {row["agreement"] for row in summary["fields"]} == {1}
    assert summarize(json_run(replies, expected=expected))["metrics"]["accuracy"] == 0.5


def test_in_an_unordered_list_a_wrong_amount_moves_only_its_own_field():
    replies = [{"items": [PEN, INK]}, {"items": [INK, PEN | {"amount": 9}]}]

    found = fields(replies, decisions={"unordered": ("items",)})

    assert [found[path]["agreement"] for path in ("items", "items.amount", "items.sku")] == [
        0,
        0,
        1,
    ]


def test_amounts_that_swap_between_unordered_items_pass_no_gate():
    replies = [{"items": [PEN, INK]}, {"items": [PEN | {"amount": 2}, INK | {"amount": 1}]}] * 50
    gate = {"min_field_agreement": {"items.amount": 0.9}}

    summary = summarize(json_run(replies, decisions={"unordered": ("items",)}, gate=gate))

    assert summary["verdict"] == "inconclusive"


def test_a_field_is_right_or_wrong_by_itself():
    expected = {"total": 5, "vendor": {"name": "Acme"}, "due": "May"}
    replies = [{"total": "5", "vendor": {"name": name}, "note": 1} for name in ("Acme", "Zeta")]

    found = fields(replies, expected=expected)

    accuracy = {path: row["accuracy"] for path, row in found.items()}
    assert accuracy == {"total": 1, "vendor.name": 0.5, "due": 0, "note": None}
    assert found["due"]["agreement"] is None


def test_the_arguments_of_writes_are_fields():
    def refund(amount):
        return Reply("", actions=(Action("refund", json.dumps({"order": 7, "amount": amount})),))

    found = fields([refund(10), refund(10), refund(99)])

    assert found["refund.amount"]["agreement"] == pytest.approx(1 / 3)
    assert found["refund.order"]["agreement"] == 1


def test_prose_that_quotes_json_now_and_then_has_no_fields():
    assert not fields(['Send {"a": 1} to it.', "Send a request [1].", "Just send it."])


def test_keys_that_are_data_are_folded_and_still_compared():
    replies = {
        f"c{case}": [
            {"total": 1, "by_id": {f"id{case}-{n}": {"x": n * odd} for n in range(100)}}
            for odd in (1, 2)
        ]
        for case in range(30)
    }

    summary = summarize(json_run(replies))

    assert {row["path"]: row["agreement"] for row in summary["fields"]} == {
        "by_id.*": 0,
        "total": 1,
    }
    assert any("folded" in warning and "by_id.*" in warning for warning in summary["warnings"])


def test_a_gated_field_is_never_folded():
    replies = [{f"k{n}": n for n in range(500)}] * 2

    assert set(fields(replies, gate={"min_field_agreement": {"k7": 0.1}})) == {"*", "k7"}


@pytest.mark.parametrize(
    "minimum, verdict",
    [
        (0.9, "fail"),
        ({"iban": 0.9}, "fail"),
        ({"vendor": 0.9}, "pass"),
        ({"vendor": 0.999}, "inconclusive"),
        ({"ibam": 0.5}, "error"),
    ],
)
def test_gates_on_fields(minimum, verdict):
    replies = [{"iban": n % 4 == 0, "vendor": {"name": "Acme"}} for n in range(200)]

    summary = summarize(json_run(replies, gate={"min_field_agreement": minimum}))

    assert summary["verdict"] == verdict
    assert verdict != "error" or "The replies have: iban, vendor.name" in summary["error"]


def test_a_case_that_never_gives_json_blocks_a_gate_on_fields():
    replies = {"good": [{"a": 1}] * 200, "refused": ["I would rather not."] * 200}

    gate = summarize(json_run(replies, gate={"min_field_agreement": 0.9}))["gate"]

    assert gate["verdict"] == "inconclusive"
    assert "no reply to refused is a JSON" in gate["checks"][0]["reason"]


def test_many_gated_fields_share_one_chance_of_a_false_alarm():
    replies = [{"a": n % 10 == 0, **dict.fromkeys(map(str, range(49)), 1)} for n in range(100)]

    def verdict(minimum):
        return summarize(json_run(replies, gate={"min_field_agreement": minimum}))["verdict"]

    assert (verdict({"a": 0.92}), verdict(0.92)) == ("fail", "inconclusive")


def test_a_comparison_names_the_one_field_that_became_unsteady():
    rng = np.random.default_rng(0)
    before, after = (run_of(invoices(rng, 20, 10, 30, 0.02, worse)) for worse in (0, 0.3))

    found = compare_pair(before, after)

    assert found["verdict"] == "changed"
    assert [field["path"] for field in found["fields"] if field["significant"]] == ["field_0"]
    old, new = (summarize(run)["fields"] for run in (before, after))
    rates = [next(r["agreement"] for r in rows if r["path"] == "field_0") for rows in (old, new)]
    assert found["changes"][0] == "field_0: agreement {:.2f} to {:.2f}".format(*rates)


def test_a_steady_field_that_takes_another_value_is_found_behind_an_id():
    def run(currency):
        draw = random.Random(currency).random
        return json_run(
            {
                f"c{n}": [
                    {"id": str(draw())[:9].replace(".", "x"), "currency": currency}
                    for _ in range(5)
                ]
                for n in range(4)
            }
        )

    found = compare_pair(run("EUR"), run("USD"), Criteria("answer"))

    assert found["verdict"] == "changed"
    assert found["changes"][0] == 'currency: agreement stays 1.00, "EUR" to "USD" in case c0'


def test_fields_do_not_count_where_only_the_decision_does():
    def run(note):
        return json_run(
            {f"c{n}": [{"d": "yes", "note": note}] * 6 for n in range(4)},
            decisions={"decision_field": "d"},
        )

    found = compare_pair(run("a"), run("b"), Criteria("decision"))

    assert found["verdict"] == "no_change_detected"
    assert [(f["path"], f["significant"], f["counted"]) for f in found["fields"]] == [
        ("note", True, False)
    ]


def test_field_intervals_cover_the_truth_where_few_cases_vary():
    assert min(field_coverage(0.05, 0.5, cases=30, repeats=5, draws=200)) >= 0.93


def test_an_object_that_is_mostly_null_fails_by_a_member_and_a_list_passes_by_itself():
    def verdict(reply):
        replies = {f"c{case}": [reply(case, n) for n in range(10)] for case in range(100)}
        return summarize(json_run(replies, gate={"min_field_agreement": {"v": 0.9}}))["verdict"]

    assert verdict(lambda case, n: {"v": None if case < 90 else {"iban": n % 2}}) == "fail"
    assert verdict(lambda case, n: {"v": [PEN | ({} if case else {"discount": 5})]}) == "pass"


def test_a_gate_covers_both_paths_that_share_its_name():
    replies = [{"a": {"b": n % 2}, "a.b": 0} for n in range(40)]
    assert (
        summarize(json_run(replies, gate={"min_field_agreement": {"a.b": 0.8}}))["verdict"]
        == "fail"
    )


@pytest.mark.parametrize("level, verdict", [("answer", "inconclusive"), ("output", "changed")])
def test_prose_that_changed_is_not_hidden_by_an_id(level, verdict):
    def run(word):
        draw, advice = random.Random(word).random, f"We would {word} this loan as it stands today."
        return json_run(
            {f"c{n}": [{"id": draw(), "advice": advice} for _ in range(5)] for n in range(6)}
        )

    found = compare_pair(run("approve"), run("decline"), Criteria(level))

    assert found["verdict"] == verdict and "advice" in found["reason"]
