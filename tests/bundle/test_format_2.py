"""Format 2 must outlive better rules and new metrics, and still catch an edit."""

import json
import re
import shutil
from pathlib import Path

import pytest

import driftlab
from driftlab.bundle.reader import read_info
from driftlab.bundle.reading_rules import READING_RULES, with_current_settings
from driftlab.core.records import RawResponse, Verdict
from driftlab.protocols import replies
from driftlab.protocols.steps import read_steps
from driftlab.scoring import levels
from tests.bundle.test_format_1 import unpack_store
from tests.bundle.test_verify import GOLDEN, edit_json, edit_lines, problems, rehash
from tests.standins.chat_server import ChatServer
from tests.support import UNTRACKED, in_turn, lines, run_with

SEALED = sorted(path.parent.name for path in GOLDEN.glob("*/manifest.json"))


def copy(name):
    return Path(shutil.copytree(GOLDEN / name, name))


@pytest.mark.parametrize("name", SEALED)
def test_a_golden_bundle_verifies_reports_and_compares(name):
    assert driftlab.verify([GOLDEN / name])["ok"]
    assert "What to do next" in driftlab.report([GOLDEN / name])[0].read_text()
    assert driftlab.compare([GOLDEN / name] * 2, [UNTRACKED])["verdict"] != "changed"


@pytest.mark.parametrize("name", ["open-prompt", "open-summary", "open-agent", "failed"])
def test_an_unfinished_golden_bundle_resumes_without_its_input_files(name):
    with ChatServer() as server:
        outcome = driftlab.resume(copy(name), [f"provider.base_url={server.url}", "max_calls=null"])
    assert outcome.summary["trials"]["failed"] == 0 and problems(outcome.bundle) == {}


def test_a_golden_pack_and_store_open_with_their_approval():
    pack, key = shutil.copy(GOLDEN / "audit.zip", "."), GOLDEN / "approver.pub"
    unpack_store(GOLDEN)

    assert driftlab.verify([pack], baseline_key=key)["ok"]
    assert (
        driftlab.compare(["approved:driftlab", pack], [f"baseline_key={key}"])["verdict"]
        == "changed"
    )


def test_a_better_rule_fails_no_bundle_and_is_no_changed_model(monkeypatch):
    respond = in_turn("It is $5.", "That is $5.", "[silence]")
    old = run_with(respond, "repeats=9")
    monkeypatch.setattr(levels, "compare_answers", lambda *_: Verdict(False))
    monkeypatch.setattr(replies, "_BLANK", re.compile(r"(\[silence\])?\Z"))
    monkeypatch.setitem(READING_RULES, "replies", 99)

    assert problems(old.bundle) == {}
    new = run_with(respond, "repeats=9", f"baseline={old.bundle}")
    assert (old.summary["trials"]["empty"], new.summary["trials"]["empty"]) == (0, 3)
    assert new.summary["comparison"]["verdict"] == "identical"
    assert "scored again here, by today" in driftlab.report([old.bundle])[0].read_text()


def test_verify_demands_no_metric_or_field_that_a_bundle_lacks():
    bundle = copy("prompt")
    edit_json(bundle / "summary.json", lambda summary: summary["metrics"].pop("path_agreement"))
    edit_lines(bundle / "trace.jsonl", lambda rows: [row.pop("steps") for row in rows])
    rehash(bundle)
    assert problems(bundle) == {}


def relabel(bundle):
    edit_json(bundle / "run.json", lambda run: run["labels"].update(temperature=1.5))
    edit_json(bundle / "summary.json", lambda summary: summary["labels"].update(temperature=1.5))
    edit_lines(bundle / "trace.jsonl", lambda rows: [row.update(temperature=1.5) for row in rows])


def edit_case(change):
    return lambda bundle: edit_lines(bundle / "cases.jsonl", lambda rows: change(rows[0]))


def merge_classes(bundle):
    def change(rows):
        rows[0]["rules"]["answer"]["classes"] = [0, 0]

    edit_lines(bundle / "judgements.jsonl", change)


def pass_the_gate(bundle):
    def change(summary):
        for part in (summary, summary["gate"], *summary["gate"]["checks"]):
            part["verdict"] = "pass"

    edit_json(bundle / "summary.json", change)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (relabel, "temperature is 1.5, but the requests give 0"),
        (
            edit_case(lambda case: case["messages"][0].update(content="Hi, be kind")),
            "not in its request",
        ),
        (edit_case(lambda case: case.update(expected="$5")), "does not fit dataset_hash"),
        (merge_classes, "metrics.answer_agreement"),
        (pass_the_gate, "gate.checks[0].verdict is 'pass'"),
        (
            lambda b: edit_json(b / "summary.json", lambda s: s.update(gate=None, verdict="drift")),
            "gate is",
        ),
    ],
)
def test_an_edit_that_keeps_the_file_hashes_right_is_still_caught(edit, message):
    bundle = run_with(in_turn("$5", "$6"), "gate.min_agreement=0.5").bundle
    edit(bundle)
    rehash(bundle)
    assert message in " | ".join(problems(bundle).values())


def test_sameness_that_is_no_partition_is_stored_as_classes_and_exceptions():
    texts = ["Answer: 16.46%", "Answer: 16.54%", "Answer: 16.5%"]
    bundle = run_with(in_turn(*texts), "repeats=3").bundle
    (line,) = lines(bundle / "judgements.jsonl")
    judgement = line["rules"]["answer"]
    assert (judgement["classes"], judgement["exceptions"]) == ([0, 1, 2], [[0, 1], [1, 2]])


def test_sampled_pairs_are_stored_and_counted_again():
    outcome = run_with(
        lambda request: f"SELECT {1000 + request.number} AS total",
        "task=sql",
        "task.limit=1",
        "repeats=102",
        "tolerance_pct=5",
    )
    (sample,) = lines(outcome.bundle / "judgements.jsonl")[0]["rules"]["decision"]["samples"]
    near = sum(100 * (b - a) <= 5 * b for a in range(1000, 1102) for b in range(a + 1, 1102))

    assert (len(sample["classes"]), len(sample["pairs"])) == (102, 2000)
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(near / 5151, abs=0.03)
    assert problems(outcome.bundle) == {}


def test_a_lone_surrogate_survives_every_typed_record():
    outcome = run_with(in_turn('{"d": "\\ud800"}', "\ud800"), "task.decision_field=d")
    assert problems(outcome.bundle) == {}
    assert driftlab.compare([outcome.bundle] * 2, [UNTRACKED])["verdict"] == "identical"


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("cached", {"replayed_cases": []}, "replayed_cases"),
        ("changed", {"comparison": None, "verdict": "drift"}, "comparison is False"),
    ],
)
def test_a_finding_cannot_be_edited_out(name, edit, message):
    edit_json((bundle := copy(name)) / "summary.json", lambda summary: summary.update(edit))
    rehash(bundle)
    assert message in problems(bundle)["metrics"]


def test_a_field_that_is_named_now_is_no_error_flag_in_a_stored_run():
    stored, named = GOLDEN / "returned-error", [UNTRACKED, "task.ignore_fields=[error]"]
    assert driftlab.rescore(stored, [UNTRACKED]).summary["trials"]["ok"] == 0
    again = driftlab.rescore(stored, named)
    assert again.summary["trials"]["failed"] == 0 and problems(again.bundle) == {}
    (comparison,) = driftlab.compare([stored, again.bundle], [UNTRACKED])["comparisons"]
    assert "incomplete" not in comparison["reason"] + comparison["verdict"]


def test_a_stream_that_was_stored_as_raw_text_is_joined_if_its_text_is_found():
    (case,) = driftlab.rescore(GOLDEN / "openai-stream", [UNTRACKED]).summary["cases"]
    assert [variant["text"] for variant in case["variants"]] == ["The fee is $35."]


def test_a_stream_whose_text_is_not_found_stays_raw_text_also_in_the_calls_of_a_resume():
    again = driftlab.rescore(GOLDEN / "own-stream", [UNTRACKED])
    assert again.summary["trials"]["ok"] == 2
    body = lines(again.bundle / "trace.jsonl")[0]["raw_response"]
    response = RawResponse(body, 200, {"content-type": "text/event-stream"})
    (step,) = read_steps(read_info(again.bundle).reply_format, response)
    assert step.reply.text == body


def test_a_stored_setting_that_sent_no_columns_still_sends_none():
    stored = json.loads((GOLDEN / "prompt/config.json").read_text())
    assert (stored["task"]["send"], with_current_settings(stored)["task"]["send"]) == (None, [])
    today = json.loads((run_with(in_turn("A")).bundle / "config.json").read_text())
    assert with_current_settings(today) == today


def test_the_mcp_calls_that_its_release_left_out_are_read_from_the_raw_responses():
    summary = driftlab.rescore(GOLDEN / "anthropic-mcp", [UNTRACKED]).summary
    assert "pay.amount" in [field["path"] for field in summary["fields"]]
