"""A sheet goes out with `review`, is labelled as people do it, and comes back with `rescore`."""

import csv
import json
import random
import re
import zipfile
from functools import partial
from itertools import count, cycle
from pathlib import Path

import pytest
from openpyxl import load_workbook

import driftlab
from driftlab import DriftlabError
from driftlab.core.hashing import hash_file
from driftlab.files.review_sheets import COLUMNS, read_sheet
from driftlab.reports.review_sheet import save_label
from tests.applications.support import measure
from tests.standins.chat_server import ChatServer
from tests.support import UNTRACKED, cases_file, cli, endpoint, lines
from tests.workflows.test_rescore import metrics, rescore

CASES = [{"id": f"c{n}", "prompt": f"Lend to {n}?", "expected": "grant"} for n in range(12)]


def prose(*replies, cases=CASES, **settings):
    said = cycle(replies or ("They may borrow", "=Yes, go ahead"))
    return measure(
        lambda prompt: f"{next(said)}, as to {prompt}", cases, order="grouped", **settings
    )


def sheet(outcome, name="sheet.csv", **options):
    with driftlab.review(outcome.bundle, name, **options).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def saved(rows, labels=("yes",), name="labels.csv", **dialect):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(row | {"label": label} for row, label in zip(rows, cycle(labels)))
    return f"labels={name}"


def test_labels_settle_what_the_rules_left_open_and_every_view_says_so():
    first = prose(gate={"min_answer_agreement": 0.7, "allow_alerts": ["all_wrong"]})
    assert first.verdict == "inconclusive"
    rows = sheet(first)
    assert rows == sheet(first, "again.csv") and tuple(rows[0]) == COLUMNS
    assert [row["question"] for row in rows[:4]] == ["correct", "same"] * 2 and len(rows) == 36
    assert not any(row["reply"].startswith("=") or row["label"] for row in rows)

    result = cli("rescore", first.bundle, saved(rows), "reviewer=<b>Reviewer", UNTRACKED)
    assert result.returncode == 0, result.stdout
    assert "By people's labels, 100% of replies are correct" in result.stdout
    shown = re.findall(r"^(\w+) +\d\.\d{3} ", result.stdout, re.M)
    assert shown == ["answer_agreement_corrected", "accuracy_corrected", "agreement"]
    assert "People read 36 items (<b>Reviewer), overruled 24, and settled 12" in result.stdout
    bundle = max(Path("runs").glob("run_*"))
    assert {label["reviewer"] for label in lines(bundle / "labels.jsonl")} == {"<b>Reviewer"}
    assert driftlab.verify([driftlab.pack(bundle, "audit.zip")])["ok"]
    with zipfile.ZipFile("audit.zip") as pack:
        pages = [pack.read(name).decode() for name in pack.namelist() if name.endswith(".html")]
    for page in pages:
        assert "People read 36" in page and "on 0 of 24" in page and "<b>Reviewer" not in page
    assert driftlab.load([bundle]).runs["answer_agreement_corrected"][0] == 1


def test_a_sorted_sheet_in_any_spelling_gives_the_same_result_and_skips_are_counted():
    first = prose()
    rows = sheet(first, sample=20)
    clean = rescore(first, saved(rows))
    rows.sort(key=lambda row: row["reply"])
    spelled = rescore(first, saved(rows, ["Y", " yes", "TRUE", "1"], delimiter=";"))
    assert metrics(spelled) == metrics(clean)
    assert rescore(first, saved(rows[:10], ["y", ""])).summary["review"]["skipped"] == 15


def test_a_workbook_holds_text_only_and_is_read_back_with_its_filter_on():
    first = prose()
    book = load_workbook(driftlab.review(first.bundle, "sheet.xlsx", sample=8))
    table = book.active
    assert {cell.data_type for row in table.iter_rows() for cell in row if cell.value} == {"s"}
    for number in range(2, 10):
        table.cell(number, 8).value = number != 3
        table.row_dimensions[number].hidden = number % 2 == 0
    book.save("sheet.xlsx")
    labels = lines(rescore(first, "labels=sheet.xlsx").bundle / "labels.jsonl")
    assert sorted(label["value"] for label in labels) == [False] + [True] * 7


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_saving_one_label_keeps_the_rest_of_the_sheet(name):
    path = driftlab.review(prose().bundle, name, sample=4)
    before = list(read_sheet(path))
    save_label(path, before[1].item, False, "=Reviewer")
    save_label(path, before[2].item, True, "")
    after = list(read_sheet(path))
    assert [each.label for each in after] == [None, False, True, None]
    assert [each.row.text("reply") for each in after] == [each.row.text("reply") for each in before]
    assert after[1].row.text("reviewer").endswith("=Reviewer")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: saved(rows, ["yes", "maybe"]), "line 3: the label is 'maybe'"),
        (lambda rows: saved(rows, ["same"]), "line 2: the label is 'same'"),
        (lambda rows: saved(rows, [""]), "holds no label"),
        (lambda rows: saved([rows[0]] * 2, ["y", "n"]), "line 3: this item has the opposite label"),
        (lambda rows: saved([rows[0] | {"item": "7"}]), "line 2: '7' is no item"),
        (
            lambda _: saved(sheet(prose("Other", "Words"), "b.csv")),
            "line 2: this item is of another run",
        ),
        (lambda _: "labels=missing.csv", "missing.csv"),
    ],
)
def test_a_sheet_that_cannot_be_used_is_an_error_that_names_the_row(edit, message):
    first = prose()
    with pytest.raises(DriftlabError, match=message):
        rescore(first, edit(sheet(first)))


def test_review_overwrites_nothing_and_says_when_there_is_nothing_to_label():
    sheet(first := prose())
    with pytest.raises(DriftlabError, match="may hold labels"):
        sheet(first)
    with pytest.raises(DriftlabError, match="nothing to label"):
        sheet(measure(lambda prompt: "Hello"), "other.csv")


def test_a_larger_sample_keeps_the_labels_so_far_and_picked_cases_only_overrule():
    first = prose()
    second = rescore(first, saved(sheet(first, sample=6)), "reviewer=First")
    rows = sheet(second, "more.csv", sample=10)
    assert [row["label"] for row in rows] == ["yes"] * 6 + [""] * 4
    third = rescore(second, saved(rows), "reviewer=Second")
    assert (third.summary["review"]["sampled"], third.summary["review"]["reviewers"]) == (
        10,
        ["First", "Second"],
    )
    picked = rescore(first, saved(sheet(first, "picked.csv", cases=["c3"])))
    assert metrics(picked)["accuracy"] == 1 / 12 and "accuracy_corrected" not in metrics(picked)


def test_labels_are_reused_where_the_same_replies_come_again():
    first = prose()
    labelled = rescore(first, saved(sheet(first)))
    later, checked = prose(), prose(baseline=str(labelled.bundle))
    for each in (
        checked,
        rescore(later, "labels=labels.csv"),
        rescore(later, f"labels={labelled.bundle}"),
    ):
        assert metrics(each)["accuracy"] == metrics(each)["answer_agreement"] == 1
        assert each.summary["review"]["sampled"] == 0
    settings = [UNTRACKED, "change_level=answer"]
    (comparison,) = driftlab.compare([later.bundle, labelled.bundle], settings)["comparisons"]
    assert comparison["accuracy"]["baseline"] == 1
    assert comparison["test"]["levels"]["answer"]["undecided"] == 0
    checks = driftlab.history([labelled.bundle, later.bundle], settings)["checks"]
    assert [check["metrics"]["accuracy"] for check in checks] == [1, 1]


def test_a_label_of_correctness_does_not_outlive_the_expected_answer():
    first = prose()
    corrected = cases_file([CASES[0] | {"expected": "decline"}])
    assert rescore(first, saved(sheet(first)), corrected).summary["review"]["read"] == 34


@pytest.mark.parametrize(("old", "new"), [("true", "false"), ('"sample":5', '"sample":0')])
def test_verify_recounts_the_labels(old, new):
    first, name = prose(), "labels.jsonl"
    bundle = rescore(first, saved(sheet(first, sample=10))).bundle
    (bundle / name).write_text((bundle / name).read_text().replace(old, new, 1))
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"][name] = hash_file(bundle / name)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert driftlab.verify([bundle])["bundles"][0]["checks"]["metrics"]["problems"]


def test_a_label_is_for_the_columns_that_the_sheet_shows():
    def run(income, **settings):
        return measure(lambda prompt, income: "Fine", [CASES[0] | {"income": income}], **settings)

    first = run(90_000)
    (row,) = sheet(first)
    labelled = rescore(first, saved([row]))
    assert row["prompt"].endswith("income: 90000") and metrics(labelled)["accuracy"] == 1
    assert metrics(run(5, baseline=str(labelled.bundle)))["accuracy"] == 0


def test_adding_a_segment_keeps_the_expected_answers_and_the_labels():
    first = prose()
    regions = [{"id": c["id"], "prompt": c["prompt"], "region": n % 2} for n, c in enumerate(CASES)]
    again = rescore(rescore(first, saved(sheet(first))), cases_file(regions), "segment_by=region")
    assert [segment["metrics"]["accuracy"] for segment in again.summary["segments"]] == [1, 1]
    assert metrics(rescore(again, "labels=null"))["accuracy"] == 0


def test_where_labels_of_two_runs_conflict_a_runs_own_stand_and_in_a_comparison_the_no():
    agreed, refused = (
        rescore(run := prose(), saved(sheet(run, f"{word}.csv"), [word])) for word in ("yes", "no")
    )
    assert metrics(rescore(refused, f"labels={agreed.bundle}"))["accuracy"] == 0
    for pair in ([agreed.bundle, refused.bundle], [refused.bundle, agreed.bundle]):
        assert driftlab.compare(pair, [UNTRACKED])["comparisons"][0]["accuracy"]["candidate"] == 0


def test_a_history_reads_the_labelled_rescoring_and_later_runs_allow_for_it():
    cases = [{"prompt": f"Q{n}", "expected": "Paris"} for n in range(200)]
    first = measure(lambda prompt: "Paris", cases, repeats=2)
    labelled = rescore(first, saved(sheet(first, sample=12), ["no"]), "gate.min_pass_hat_2=0.8")
    assert labelled.verdict == "inconclusive" and "points lower" in str(labelled.summary["gate"])
    rescore(first)
    (check,) = driftlab.history(["runs"], [UNTRACKED])["checks"]
    assert check["run_id"] == labelled.run_id
    settings = {"repeats": 2, "gate": {"min_accuracy": 0.8}, "baseline": str(labelled.bundle)}
    later = measure(lambda prompt: "Paris", cases, **settings)
    assert later.verdict == "inconclusive" and "labels put accuracy" in str(later.summary["gate"])


def test_labels_that_confirm_the_rules_leave_every_gate_as_it_was():
    cases = [{"prompt": f"Q{n}", "expected": "Paris"} for n in range(200)]
    first = measure(lambda prompt: "Paris", cases, repeats=2, gate={"min_pass_hat_2": 0.8})
    assert rescore(first, saved(sheet(first, sample=12))).verdict == first.verdict == "pass"


def test_a_sheet_whose_items_were_sorted_apart_from_their_rows_is_refused():
    rows = sheet(first := prose())
    moved = [row | {"item": other["item"]} for row, other in zip(rows, rows[::-1], strict=True)]
    with pytest.raises(DriftlabError, match="sorted by itself"):
        rescore(first, saved(moved))


def test_labels_of_the_originals_are_no_effect_of_a_perturbation():
    first = measure(lambda prompt, name: "Fine", CASES, swap={"name": ["Ann", "Bo"]})
    assert (
        rescore(first, saved(sheet(first))).summary["sensitivity"][0]["verdict"] == "not_detected"
    )


def test_a_segments_gate_is_held_to_the_error_that_was_measured_in_that_segment():
    cases = [{"id": n, "prompt": f"Q{n}", "expected": "Paris", "hard": n < 60} for n in range(600)]
    run = partial(measure, lambda prompt: "Paris", cases, repeats=2, segment_by="hard")
    rows = sheet(first := run(), sample=120)
    labels = ["no" if int(row["case_id"]) in range(0, 60, 2) else "yes" for row in rows]
    labelled = rescore(first, saved(rows, labels), "gate.min_pass_hat_2=0.75")
    later = run(baseline=str(labelled.bundle), gate={"min_accuracy": 0.75})
    for outcome in (labelled, later):
        unmet = [c for c in outcome.summary["gate"]["checks"] if c["verdict"] != "pass"]
        assert [check["segment"] for check in unmet] == [{"hard": "true"}]


def misjudged(wrong_share, sample=0):
    """A run that the rules find all correct. With a sample, people catch the replies that fell."""
    numbers = count(len(list(Path("runs").glob("*"))) * 10_000)

    def reply(prompt):
        verb = "fell" if random.Random(number := next(numbers)).random() < wrong_share else "rose"
        memo = str(number).translate(str.maketrans("0123456789", "bcdfghjklm"))
        return f"By memo z{memo}, it {verb}.\nAnswer: {prompt}%"

    rows = [{"prompt": str(n + 1), "expected": f"{n + 1}%"} for n in range(50)]
    run = measure(reply, rows, repeats=4, change_level="answer")
    if not sample:
        return run.bundle
    items = sheet(run, f"{run.run_id}.csv", sample=sample)
    agrees = (("fell" in row["reply"]) == ("fell" in row["other_reply"]) for row in items)
    return rescore(run, saved(items, ["yes" if each else "no" for each in agrees])).bundle


def test_labelling_one_of_two_like_runs_is_no_change():
    labelled, plain, better = misjudged(0.4, 100), misjudged(0.4), misjudged(0, 100)

    def compared(*runs):
        return driftlab.compare(runs, [UNTRACKED, "change_level=answer"])["comparisons"][0]

    assert compared(labelled, plain)["verdict"] == "no_change_detected"
    assert compared(plain, labelled)["verdict"] == "inconclusive"
    assert "Label a sample" in compared(plain, labelled)["reason"]
    assert compared(better, labelled)["verdict"] == "changed"


def test_a_history_does_not_clear_a_fall_that_only_labels_show():
    early = [misjudged(0, 30), *(misjudged(0) for _ in range(4))]
    held, fallen = misjudged(0, 30), misjudged(1, 30)

    assert driftlab.history([*early, held], [UNTRACKED])["verdict"] == "no_change_detected"
    for runs in ([*early, fallen], [*early[1:], fallen]):
        found = driftlab.history(runs, [UNTRACKED])
        assert found["verdict"] == "inconclusive" and "labels put accuracy" in found["reason"]


def test_a_later_rescoring_that_fails_stands_in_a_history():
    first = prose("grant")
    rescore(first, saved(sheet(first, sample=2)))
    corrected = cases_file([case | {"expected": "decline"} for case in CASES])
    failed = rescore(first, corrected, "gate.min_accuracy=0.9")
    assert driftlab.history(["runs"], [UNTRACKED])["checks"][0]["run_id"] == failed.run_id


def test_with_no_expected_answer_a_label_is_for_the_context_that_the_sheet_shows():
    def run(fee, *settings):
        case = cases_file([{"id": "a", "prompt": "The fee?", "context": f"It is ${fee}."}])
        with ChatServer(lambda request: "$5") as server:
            given = [*endpoint(server), case, "checks.correct=fee_checks:grounded", UNTRACKED]
            return driftlab.run([*given, "repeats=2", *settings])[0]

    Path("fee_checks.py").write_text(
        "def grounded(output, context):\n    return output in context\n"
    )
    first = run(5)
    (row,) = sheet(first)
    baseline = f"baseline={rescore(first, saved([row])).bundle}"
    assert "It is $5." in row["prompt"] and run(5, baseline).summary["review"]["read"] == 1
    assert metrics(run(9, baseline))["accuracy"] == 0


def test_a_pair_too_long_for_its_cells_still_shows_where_it_differs():
    long = "word " * 9000
    (row,) = sheet(prose(f"{long}approve {long}", f"{long}decline {long}", cases=["Lend?"]))
    cells = row["reply"], row["other_reply"]
    assert sorted(("approve" in c, "decline" in c) for c in cells) == [(False, True), (True, False)]
    assert all(len(c) < 32_767 and "too long for a cell" in c and c.endswith("?") for c in cells)


def test_two_reviewers_names_are_refused():
    first = prose()
    with pytest.raises(DriftlabError, match="several names"):
        rescore(first, saved(sheet(first)), "reviewer=A", "reviewer=B")


def test_a_baseline_that_people_found_right_clears_no_run_that_nobody_read():
    cases = [{"prompt": str(n + 1), "expected": f"-{n + 1}%"} for n in range(20)]

    def run(rising):
        def reply(prompt):
            return f"It {'rose' if int(prompt) <= rising else 'fell'}.\nAnswer: {prompt}%"

        return measure(reply, cases, repeats=4)

    first = run(0)
    runs = [rescore(first, saved(sheet(first))).bundle, run(10).bundle]
    found = driftlab.compare(runs, [UNTRACKED, "change_level=answer"])
    assert found["verdict"] == "inconclusive" and "what people found" in str(found)
