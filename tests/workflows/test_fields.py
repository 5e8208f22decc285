"""Fields and scores as a user meets them: in commands, files, MLflow, `verify` and history."""

import csv
import json
import random
import re
from itertools import count, cycle
from pathlib import Path

import pytest

import driftlab
from driftlab.core.hashing import hash_file
from tests.applications.support import measure
from tests.support import UNTRACKED, cli

HOSTILE = "=<b>x</b>"


def invoice_reader():
    calls = count()

    def read_invoice(prompt):
        call = next(calls)
        risk = 0.4 + 0.2 * (call % 8 < 4) if prompt == "edge" else 0.1
        return {
            "name": prompt,
            "risk": risk,
            HOSTILE: HOSTILE * (1 + call % 3),
            "items": [1, 2][:: 1 if call % 8 < 4 else -1],
        }

    return read_invoice


def measured(**settings):
    task = {"score_field": "risk", "thresholds": [0.5], "unordered": ["items"]}
    cases = [{"id": name, "prompt": name} for name in ("edge", "a", "b", "c")]
    return driftlab.measure(
        invoice_reader(), cases, repeats=6, task=task, **{"tracking": {"enabled": False}} | settings
    )


def test_they_reach_the_report_csv_and_data_frames_as_text():
    outcome = measured(gate={"min_field_agreement": {"name": 0.5}, "max_flipping_cases": 1})

    driftlab.report([outcome.bundle], "out")
    tables, page = driftlab.load([outcome.bundle]), Path("out/report.html").read_text()

    assert outcome.verdict == "pass"
    assert "The decision flipped in 1 case: edge." in page
    assert page.count('class="threshold"') == 1
    assert HOSTILE not in page
    with Path("out/fields.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["path"] == f"'{HOSTILE}"
    assert tables.fields.set_index("path")["agreement"]["items"] == 1
    assert list(tables.cases[tables.cases["straddles"]]["case_id"]) == ["edge"]
    assert tables.trials["score"].max() == pytest.approx(0.6)


def test_they_reach_mlflow():
    from mlflow import MlflowClient

    outcome = measured(tracking={"enabled": True})

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    data = client.get_run(outcome.mlflow_run_id).data
    assert data.metrics["field.risk.agreement"] == pytest.approx(0.85)
    assert data.metrics["score_sd"] == outcome.summary["metrics"]["score_sd"]
    assert data.tags["driftlab.flipped_cases"] == "edge"
    assert {"fields.json", "scores.svg"} <= {
        a.path for a in client.list_artifacts(outcome.mlflow_run_id)
    }


@pytest.mark.parametrize(
    "edit",
    [
        lambda summary: summary["fields"][0].update(agreement=1.0),
        lambda summary: summary["fields"].pop(0),
        lambda summary: summary["flipped_cases"].clear(),
        lambda summary: summary["scores"]["straddling_cases"].clear(),
        lambda summary: summary["metrics"].update(score_sd_high=0.0),
        lambda summary: summary["gate"]["checks"].pop(0),
    ],
)
def test_verify_recounts_them(edit):
    bundle = measured(gate={"min_field_agreement": 0.9, "max_score_sd": 0.01}).bundle
    assert driftlab.verify([bundle])["ok"]
    summary, manifest = (
        json.loads((bundle / f"{name}.json").read_text()) for name in ("summary", "manifest")
    )

    edit(summary)
    (bundle / "summary.json").write_text(json.dumps(summary))
    manifest["files"]["summary.json"] = hash_file(bundle / "summary.json")
    (bundle / "manifest.json").write_text(json.dumps(manifest))

    assert driftlab.verify([bundle])["bundles"][0]["checks"]["metrics"]["problems"]


def write_log(rows):
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    "setting",
    [
        "task.score_field=rsk",
        "task.unordered=[rsk]",
        "gate.min_field_agreement={rsk:0.9}",
        "gate.min_field_agreement.rsk.x=0.9",
    ],
)
def test_a_mistyped_path_exits_with_2_and_keeps_the_replies(setting):
    write_log([{"prompt": "q", "response": {"risk": 1, "items": [{"sku": 1}]}}] * 2)

    result = cli("analyze", "log.jsonl", setting, UNTRACKED)

    assert result.returncode == 2
    assert "The replies have: items, items.sku, risk" in result.stderr
    assert driftlab.verify(["runs"])["ok"]


@pytest.mark.parametrize(
    "setting, message",
    [
        ("task.thresholds=[0.5]", "task.thresholds needs a score"),
        ("gate.max_score_sd=1", "gate.max_score_sd needs a score"),
        ("task.score_pattern=(", "task.score_pattern is no regular expression"),
        ("gate.min_field_agreement={a:2}", "a share from 0 to 1"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_call(setting, message):
    with pytest.raises(driftlab.DriftlabError, match=message):
        driftlab.run(["provider=openai", "task.prompt=Hi", "dry_run=true", setting])


def test_a_history_names_the_field_that_changed_among_many_noisy_ones():
    rng = random.Random(0)

    def reply(case, day):
        noisy = {f"f{n}": rng.random() < 0.03 for n in range(20)}
        is_wrong = rng.random() < (0.01 if day < 9 else 0.3)
        return noisy | {
            "id": rng.random(),
            "invoice_date": f"{case}/5" if is_wrong else f"5/{case}",
        }

    write_log(
        {"date": f"2026-03-{day:02}", "prompt": f"q{case}", "response": reply(case, day)}
        for day in range(1, 14)
        for case in range(10)
        for _ in range(10)
    )
    driftlab.analyze(["log.jsonl"], [UNTRACKED], group_by=["date"])

    found = driftlab.history(["runs"], [UNTRACKED, "change_level=answer"])

    (change,) = found["changes"]
    assert change["first_time"].startswith("2026-03-09")
    assert [field["path"] for field in change["fields"]] == ["invoice_date"]
    assert re.search(r"invoice_date: agreement 0\.9\d to 0\.[56]\d", found["reason"])


def test_real_extractions_and_screenings_give_the_reference_figures(reference_data):
    settings = ["task.decision_field=decision", "task.score_field=confidence", UNTRACKED]

    (extraction,) = driftlab.analyze([reference_data / "fields/extraction.jsonl"], [UNTRACKED])
    (screening,) = driftlab.analyze([reference_data / "fields/screening.jsonl"], settings)

    rates = {row["path"]: round(row["agreement"], 4) for row in extraction.summary["fields"]}
    names = "study_id", "estimates", "study_location", "study_design"
    assert [rates[name] for name in names] == [0.3609, 0.5, 0.8889, 1]
    names = "decision_agreement", "flipping_cases", "score_sd"
    assert [round(screening.summary["metrics"][name], 4) for name in names] == [0.9899, 3, 0.0144]


@pytest.mark.parametrize(
    "field, verdict, words",
    [
        (lambda rng, later: rng.gauss(0.5, 0.1 if later else 0.003), "changed", "scores far from"),
        (
            lambda rng, later: (
                f"We would {'decline' if later else 'approve'} this loan as it stands."
            ),
            "inconclusive",
            "undecided",
        ),
    ],
)
def test_a_history_is_not_blinded_by_replies_that_never_repeat(field, verdict, words):
    rng = random.Random(0)
    write_log(
        {
            "date": f"2026-03-{day:02}",
            "prompt": f"q{case}",
            "response": {"id": rng.random(), "case": case, "x": field(rng, day > 7)},
        }
        for day in range(1, 13)
        for case in range(10)
        for _ in range(10)
    )
    score = ["task.score_field=x"] * (verdict == "changed")
    driftlab.analyze(["log.jsonl"], [UNTRACKED, *score], group_by=["date"])

    found = driftlab.history(["runs"], [UNTRACKED, "change_level=answer"])

    assert found["verdict"] == verdict and words in json.dumps(found)


@pytest.mark.parametrize(
    ("first", "second", "agreement"),
    [
        ("1.000000000000000001", "1.000000000000000002", 1 / 3),
        ("1.000000000000000001", "1.0", 1 / 3),
        ("12345678901234567.10", "12345678901234567.90", 1 / 3),
        ("1.000000000000000001", "1.00000000000000000100", 1),
        ("12345678901234567.0", "12345678901234567", 1),
        ("0.10000000000000000000", "0.1", 1),
    ],
)
def test_numbers_are_compared_past_the_digits_of_a_float(first, second, agreement):
    amounts = cycle([first, second])
    outcome = driftlab.measure(
        lambda prompt: f'{{"amount": {next(amounts)}}}',
        ["Pay"],
        repeats=4,
        tracking={"enabled": False},
    )

    assert outcome.summary["metrics"]["answer_agreement"] == pytest.approx(agreement)
    assert outcome.summary["fields"][0]["agreement"] == pytest.approx(agreement)
    assert driftlab.verify([outcome.bundle])["ok"]


def test_long_numbers_count_beside_an_ignored_field_and_as_a_score():
    amounts = cycle(["1.000000000000000001", "1.000000000000000002"])
    task = {"ignore_fields": ["id"], "score_field": "amount"}
    found = measure(lambda _: f'{{"id": 1, "amount": {next(amounts)}}}', ["Pay"], task=task)
    assert (
        found.summary["metrics"]["answer_agreement"] < 1 == found.summary["metrics"]["score_mean"]
    )


def agreements(outcome):
    return {field["path"]: field["agreement"] for field in outcome.summary["fields"]}


def test_a_nan_moves_only_its_own_field():
    taxes = cycle([float("nan"), 1.0])
    outcome = measure(lambda prompt: {"iban": prompt, "tax": next(taxes)}, ["DE1"], repeats=4)
    assert agreements(outcome) == {"tax": pytest.approx(1 / 3), "iban": 1}


def test_the_json_of_an_earlier_turn_has_fields_that_can_be_ignored():
    calls = count()

    def chat(messages):
        call = next(calls)
        return {"id": call, "iban": call % 4} if len(messages) == 1 else {"id": call, "done": True}

    cases, gate = [{"turns": ["Read it", "Thanks"]}], {"min_field_agreement": 0.9}
    moving = measure(chat, cases, repeats=40, task={"ignore_fields": ["id"]}, gate=gate)
    steady = measure(chat, cases, task={"ignore_fields": ["id", "iban"]})
    assert moving.verdict == "fail" and list(agreements(moving)) == ["turn1.iban", "done"]
    assert steady.summary["metrics"]["answer_agreement"] == 1


def test_values_that_changed_items_of_an_unordered_list_are_not_marked_correct():
    def items(*amounts):
        return {"items": [{"sku": sku, "amount": n} for sku, n in zip("ab", amounts, strict=True)]}

    case = {"prompt": "Read", "expected": items(1, 2)}
    outcome = measure(lambda prompt: items(2, 1), [case], task={"unordered": ["items"]})
    marks = {f["path"]: (f["accuracy"], f["accuracy_undecided"]) for f in outcome.summary["fields"]}
    assert marks == {"items": (0, 0), "items.amount": (0, 1), "items.sku": (1, 0)}


def test_a_history_sees_the_size_of_a_number_that_never_repeats_and_not_a_time_or_counter():
    rng, seconds = random.Random(0), count(1_800_000_000)

    def check(limit):
        def reply(prompt):
            amount, at = limit * rng.gauss(1, 0.05), next(seconds)
            sizes = {"limit": amount, "list": [amount, 1], "text": str(amount)}
            return {"of": prompt, "at": at, "ticket": at % 100_000, **sizes}

        return measure(reply, [f"q{n}" for n in range(12)], repeats=6).bundle

    checks = [check(limit) for limit in [5000] * 5 + [50_000] * 3]
    assert not driftlab.history(checks[:5], [UNTRACKED])["changes"]
    (change,) = driftlab.history(checks, [UNTRACKED])["changes"]
    assert {field["path"] for field in change["fields"]} == {"limit", "list", "text"}


@pytest.mark.parametrize("turn", [1, 3])
@pytest.mark.parametrize("task", [{"ignore_fields": ["id"]}, {"unordered": ["a"]}])
def test_prose_between_json_and_a_later_bracket_still_counts(turn, task):
    fees = cycle([5, 900])

    def chat(messages):
        fee = next(fees) if len(messages) == turn else 1
        return f'{{"id": 1, "a": [1]}}\nThe fee is ${fee} [1].'

    outcome = measure(chat, [{"turns": ["Quote", "Again"]}], repeats=4, task=task)
    assert outcome.summary["metrics"]["answer_agreement"] == pytest.approx(1 / 3)


def test_a_turns_json_is_found_after_a_lead_in_and_its_fields_can_be_named_as_shown():
    calls = count()

    def chat(messages):
        said = f'Here:\n```json\n{{"id": {next(calls)}, "total": 5}}\n```'
        return said if len(messages) == 1 else "Goodbye"

    outcome = measure(chat, [{"turns": ["Read", "Bye"]}], task={"ignore_fields": ["turn1.id"]})
    assert (
        agreements(outcome) == {"turn1.total": 1}
        and outcome.summary["metrics"]["answer_agreement"] == 1
    )


@pytest.mark.parametrize(
    ("first", "second", "same", "undecided"),
    [
        ("Sure!", "Certainly!", 1, 0),
        ("**Result:**", "Result:", 1, 0),
        ("Result:", "Found:", 1 / 3, 2 / 3),
        ("```25 USD```", "```95 USD```", 1 / 3, 0),
    ],
)
def test_words_beside_json_with_an_ignored_field_are_prose(first, second, same, undecided):
    words, ids = cycle([first, second]), count()

    def reply(prompt):
        return f'{next(words)} {{"id": {next(ids)}, "a": "b"}}'

    found = measure(reply, ["Q"], repeats=4, task={"ignore_fields": ["id"]}).summary["metrics"]
    assert (found["answer_agreement"], found["answer_undecided"]) == pytest.approx(
        (same, undecided)
    )
