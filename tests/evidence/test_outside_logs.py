import csv
import json
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import mean

import pytest

from driftlab.errors import DriftlabError
from driftlab.evidence.outside_logs import LogFields, read_logs
from driftlab.records import Usage


def log(name, *rows):
    Path(name).write_text("".join(json.dumps({"prompt": "p", **row}) + "\n" for row in rows))
    return Path(name)


def said(trial):
    return trial.output and trial.output.text


def texts(paths, **fields):
    (group,) = read_logs(paths, LogFields(**fields))
    return [said(trial) for trial in group.trials]


def test_the_published_study_is_reproduced(reference_data):
    found = {}
    for group in read_logs([reference_data / "repeats" / "replies.jsonl"]):
        replies = defaultdict(list)
        for trial in group.trials:
            replies[trial.case_id].append(said(trial))
        found[group.labels["model"], group.labels["task_type"]] = mean(
            mean(a is not None and a == b for a, b in combinations(case, 2))
            for case in replies.values()
        )
    rows = csv.DictReader((reference_data / "repeats" / "expected.csv").read_text().splitlines())
    expected = {(row["model"], row["task_type"]): float(row["agreement"]) for row in rows}
    assert found == pytest.approx(expected, abs=0.0005)


def test_blank_is_empty_and_null_or_an_error_is_failed():
    rows = [
        {"response": "NA", "error": None},
        {"response": " "},
        {"response": "I must refuse.", "status": "empty"},
        {"response": None},
        {"response": float("nan")},
        {"response": "Rate limited", "error": {"code": 429}},
        {"response": {"error": {"code": 429}}},
        {"status": "failed"},
    ]
    (group,) = read_logs([log("a.jsonl", *rows)])
    assert [trial.status for trial in group.trials] == ["ok", "empty", "empty", *["failed"] * 5]
    assert [trial.repeat for trial in group.trials] == list(range(8))


def test_facts_about_a_reply_are_kept_from_a_row_or_a_whole_response():
    shared = {"system_fingerprint": "fp", "usage": {"prompt_tokens": 3, "completion_tokens": 0}}
    flat = {"output": "x", "response_id": "r", "served_model": "m", "finish_reason": "length"}
    body = {
        "id": "r",
        "model": "m",
        "choices": [{"message": {"content": "x"}, "finish_reason": "length"}],
    }
    (group,) = read_logs([log("a.jsonl", flat | shared, {"response": body | shared})])
    first, second = (trial.reply for trial in group.trials)
    assert first == second
    assert (first.fingerprint, first.response_id, first.served_model) == ("fp", "r", "m")
    assert first.truncated and first.usage == Usage(3, 0)


def test_rows_are_grouped_by_labels_however_a_spreadsheet_wrote_them():
    Path("a.csv").write_text(
        "Log\nModel;Temperature;Site;Question;Output\nm;0;x;p;007\nm ;0,0;y;p;7\nm;0.2;x;p;no\n",
        encoding="utf-16",
    )
    groups = read_logs(["a.csv"])
    assert [(g.labels["temperature"], [said(t) for t in g.trials]) for g in groups] == [
        (0, ["007", "7"]),
        (0.2, ["no"]),
    ]
    assert [g.labels["site"] for g in read_logs(["a.csv"], group_by=["site"])] == ["x", "y", "x"]


def test_line_endings_that_differ_between_replies_stay_different():
    Path("a.csv").write_bytes(b'prompt,response\r\np,"a\nb"\r\np,"a\r\nb"\r\n')
    assert texts(["a.csv"]) == ["a\nb", "a\r\nb"]


def test_named_fields_may_be_nested():
    path = log("a.jsonl", {"ask": "q", "out": [{"text": "x"}]}, {"ask": "q", "out": None})
    assert texts([path], prompt="ask", response="out.0.text") == ["x", None]


def test_cases_are_keyed_by_id_then_prompt_then_hash():
    rows = [{"case_id": 1}, {"case_id": 2}, {}, {"prompt": None, "prompt_hash": "h"}]
    (group,) = read_logs([log("a.jsonl", *({"response": "x", **row} for row in rows))])
    assert [case.id[:2] for case in group.cases] == ["1", "2", "h", "p-"]


def test_a_file_or_a_trial_given_twice_counts_once():
    trial = {"run_id": "r", "repeat": 0, "response": "x"}
    assert texts([log("a.jsonl", trial), "./a.jsonl"]) == ["x"]
    (group,) = read_logs(["a.jsonl", log("b.jsonl", trial, trial | {"repeat": 1})])
    assert len(group.trials) == 2 and "already read: 1" in group.warnings[0]
    assert texts([log("c.jsonl", *[{"repeat": 0, "response": "x"}] * 2)]) == ["x"]


def test_identical_replies_of_separate_calls_all_count():
    assert len(texts([log("a.jsonl", *[{"response": "x", "response_id": "cached"}] * 3)])) == 3
    days = [{"repeat": n, "response": text} for n, text in [(0, "x"), (1, "x"), (0, "x"), (1, "y")]]
    assert len(texts([log("b.jsonl", *days)])) == 4
    assert len(texts([log("c.jsonl", *days[:2]), log("d.jsonl", *days[2:])])) == 4


def test_a_file_that_may_be_a_copy_is_refused():
    with pytest.raises(DriftlabError, match="may be a copy"):
        read_logs([log(name, {"response": "x"}) for name in ("a.jsonl", "b.jsonl")])


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (
            {"case_id": "c", "prompt": "q", "response": "x"},
            {},
            "line 2: case 'c' has another prompt",
        ),
        ({"answer": "x"}, {}, "line 2: .*--response-field"),
        ({"prompt": "", "response": "x"}, {}, "line 2: .*--prompt-field"),
        ({"response": "x", "temperature": "hot"}, {}, "line 2: the temperature"),
        ({"response": "x"}, {"group_by": ["team"]}, "named 'team'.*--group-by"),
    ],
)
def test_an_ambiguous_log_is_refused_with_the_fix(second, options, message):
    with pytest.raises(DriftlabError, match=message):
        read_logs([log("a.jsonl", {"case_id": "c", "response": "x"}, second)], **options)


@pytest.mark.parametrize(
    "fields",
    [
        lambda tool: {"response": "On it", "tool_calls": repr([{"function": {"name": tool}}])},
        lambda tool: {"response": None, "function_call": {"name": tool, "arguments": "{}"}},
        lambda tool: {"response": "On it", "actions": [{"name": tool, "arguments": {}}]},
        lambda tool: {
            "response": {"role": "assistant", "content": "On it"},
            "tool_calls": [{"name": tool}],
        },
        lambda tool: {"response": {"role": "assistant", "content": [{"toolUse": {"name": tool}}]}},
        lambda tool: {"response": {"answer": tool, "choices": [{"text": "a"}]}},
    ],
)
def test_no_form_of_tool_call_or_json_reply_is_dropped(fields):
    (group,) = read_logs([log("a.jsonl", fields("pay"), fields("block"))])
    assert ["pay" in trial.output.shown for trial in group.trials] == [True, False]


@pytest.mark.parametrize(
    ("fields", "status", "cut"),
    [
        ({"finish_reason": "error"}, "failed", False),
        ({"status": 500.0}, "failed", False),
        ({"finish_reason": "RECITATION"}, "empty", False),
        ({"finish_reason": "FinishReason.MAX_TOKENS"}, "ok", True),
        ({"truncated": 1}, "ok", True),
        ({"status": "incomplete"}, "ok", True),
    ],
)
def test_a_row_ends_as_a_live_response_would(fields, status, cut):
    (group,) = read_logs([log("a.jsonl", {"response": "x", **fields})])
    assert (group.trials[0].status, group.trials[0].truncated) == (status, cut)


@pytest.mark.parametrize(
    ("second", "fields", "message"),
    [
        ({"ok": "maybe"}, LogFields(correct="ok"), "takes true or false"),
        ({"gold": "b"}, LogFields(expected="gold"), "another expected answer"),
        ({}, LogFields(expected="response"), "read as the reply too"),
        ({}, LogFields(case="gold"), "line 2: .*--case-field"),
        ({}, LogFields(expected="absent"), "Check --expected-field"),
    ],
)
def test_a_named_field_that_does_not_fit_is_refused(second, fields, message):
    path = log("a.jsonl", {"response": "x", "gold": "a", "ok": 1}, {"response": "x", **second})
    with pytest.raises(DriftlabError, match=message):
        read_logs([path], fields)
