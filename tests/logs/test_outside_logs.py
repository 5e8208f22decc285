import csv
import json
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import mean

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Exchange, Usage, UserTurn
from driftlab.logs.reader import LogFields, read_logs
from tests.standins.chat_server import completion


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
        lambda tool: {
            "response": {"role": "assistant", "tool_calls": json.dumps([{"name": tool}])}
        },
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


def outputs(*rows, **fields):
    (group,) = read_logs([log("a.jsonl", *rows)], LogFields(**fields))
    return [trial.output.shown if trial.output else trial.status for trial in group.trials]


@pytest.mark.parametrize(
    "held",
    [
        json.dumps,
        repr,
        lambda body: {"status_code": 200, "body": body},
        lambda body: json.dumps({"custom_id": "a", "response": {"status_code": 200, "body": body}}),
        lambda body: body["choices"],
        lambda body: {"message": body["choices"][0]["message"]},
        lambda body: {"type": "ai", "content": "Yes", "id": body["id"], "tool_calls": []},
    ],
)
def test_the_ids_around_a_reply_are_not_scored(held):
    assert outputs(*({"response": held(completion("Yes"))} for _ in range(4))) == ["Yes"] * 4


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"request_id": "r1", "data": {"answer": "Yes"}}, "'request_id' shows.*request_id, data"),
        (json.dumps({"text": "Yes", "usage": {"totalTokens": 3}}), "'usage' shows"),
        ({"output": {"message": {"role": "assistant", "body": "Yes"}}}, "'role' shows"),
        ("ChatCompletion(id='chatcmpl-1', choices=[])", "printed Python object"),
    ],
)
def test_an_unknown_envelope_is_refused_by_name(reply, cause):
    with pytest.raises(DriftlabError, match=cause):
        outputs({"response": reply})


@pytest.mark.parametrize(
    "reply",
    [
        *('{"request_id": "7", "usage": "home"}', '["a", "b"]', {"id": 7, "usage": "home"}),
        *({"type": "phone_call", "id": 7}, {"type": "system", "content": "x"}),
        *([{"type": "text", "text": "a", "score": 1}], [{"message": {"to": "a"}}]),
        "[" * 400 + '{"role": "assistant"}' + "]" * 400,
    ],
)
def test_a_reply_that_is_json_is_a_reply(reply):
    assert outputs({"response": reply}) == [reply if isinstance(reply, str) else json.dumps(reply)]


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"response": {"status_code": 400, "body": {"error": {"message": "no"}}}}, ["failed"]),
        ({"response": "Bad request", "status_code": 400}, ["failed"]),
        ({"response": completion("x", finish_reason="error")}, ["failed"]),
        ({"response": ["Yes", "No", None]}, ["Yes", "No", "failed"]),
        ({"response": []}, ["failed"]),
        ({"response": {"role": "assistant", "content": " "}}, ["empty"]),
        ({"response": {"content": ""}}, ["empty"]),
        ({"response": [{"type": "text", "text": ""}]}, ["empty"]),
        ({"response": "redacted-by-litellm"}, ["failed"]),
        ({"response": completion("__REDACTED__")}, ["failed"]),
        ({"response": "Redacted names are in the annex."}, ["Redacted names are in the annex."]),
    ],
)
def test_what_is_no_single_reply_is_not_scored_as_one(fields, found):
    assert outputs(fields) == found


@pytest.mark.parametrize("hidden", ["redacted-by-litellm", "[REDACTED]", "<withheld: policy 7>"])
def test_a_log_of_placeholders_is_refused(hidden):
    for prompt in (hidden, [{"role": "user", "content": hidden}]):
        with pytest.raises(DriftlabError, match="the prompt is the placeholder"):
            outputs(*[{"prompt": prompt, "response": hidden}] * 3)


@pytest.mark.parametrize("held", [list, json.dumps])
def test_the_order_of_a_prompts_keys_makes_no_new_case(held):
    one, other = {"role": "user", "content": "Hi"}, {"content": "Hi", "role": "user"}
    rows = [{"prompt": held([m]), "response": r} for m, r in [(one, "Yes"), (other, "No")] * 3]
    (group,) = read_logs([log("a.jsonl", *rows)])
    assert [case.prompt for case in group.cases] == [json.dumps([one])]


def test_a_reply_among_the_messages_makes_no_case_of_its_own():
    def chat(text):
        return [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}]

    rows = [{"prompt": None, "messages": chat(text), "response": text} for text in "AABB"]
    for named in (LogFields(), LogFields(response="messages")):
        (group,) = read_logs([log("a.jsonl", *rows)], named)
        assert (len(group.cases), list(map(said, group.trials))) == (1, list("AABB"))


def test_rows_asked_in_other_ways_are_split_or_named():
    def read(field, **more):
        rows = [{"response": str(n), **field(n), **more} for n in (0, 1, 0, 1)]
        return read_logs([log("a.jsonl", *rows)])

    (group,) = read(lambda n: {"System Prompt": f"Say {n}"})
    assert len(group.cases) == 2 and "several system prompts" in group.warnings[0]
    for field in (
        lambda n: {"params": {"temperature": n}},
        lambda n: {"params": json.dumps({"options": {"temperature": n}})},
        lambda n: {"params.temperature": n},
    ):
        assert [group.labels for group in read(field)] == [{"temperature": 0}, {"temperature": 1}]
    (group,) = read(lambda n: {"system": f"Say {n}", "config": {"topP": n, "seed": 1}}, case_id=1)
    assert "differ in system, config.topP, which" in group.warnings[0]


def test_cached_rows_are_left_out():
    rows = [{"response": "A"}, {"response": "B"}, *[{"response": "A", "cache_hit": "True"}] * 8]
    assert outputs(*rows) == ["A", "B"]


def test_errors_spell_fields_as_the_file_does():
    with pytest.raises(DriftlabError, match="only prompt, model_answer"):
        outputs({"model_answer": "x"})
    with pytest.raises(DriftlabError, match="only prompt, model_answer"):
        outputs({"model_answer": "x"}, response="model_answer", expected="gold")


@pytest.mark.parametrize(
    ("fields", "recorded"),
    [
        ({"timestamp": "2026-01-02T01:00:00+01:00"}, "2026-01-02T00:00:00.000000+00:00"),
        ({"Date": "2026/01/02"}, "2026-01-02T00:00:00.000000+00:00"),
        *(({"time": 1767312000 * 10**n}, "2026-01-02T00:00:00.000000+00:00") for n in (0, 3, 9)),
        ({"date": "01/02/2026", "time": 1.25}, None),
    ],
)
def test_the_earliest_row_dates_the_run(fields, recorded):
    later = {"created_at": "2026-03-01"} if recorded else {}
    (group,) = read_logs([log("a.jsonl", {"response": "x", **later}, {"response": "y", **fields})])
    assert group.recorded == recorded


def calling(*ids):
    calls = [
        {"id": i, "function": {"name": "pay", "arguments": {"n": -n}}} for n, i in enumerate(ids)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answer(id_, text):
    return {"role": "tool", "tool_call_id": id_, "content": text}


@pytest.mark.parametrize(
    ("messages", "results"),
    [
        (
            [calling("a", "b"), answer("b", "Error: no"), answer("a", "ok")],
            [(-1, True), (0, False)],
        ),
        (
            [calling("a", "a"), answer("a", "Error: no"), answer("a", "ok")],
            [(0, True), (-1, False)],
        ),
        ([calling("b", "a"), calling("a"), answer("a", "Errors: 0")], [(0, False)]),
        (
            [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "a", "name": "pay", "input": {"n": 3}}],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": True}],
                },
            ],
            [(3, True)],
        ),
    ],
)
def test_results_are_paired_with_their_calls(messages, results):
    (group,) = read_logs([log("a.jsonl", {"response": messages})])
    found = [step for step in group.trials[0].steps if not isinstance(step, Exchange)]
    assert [(json.loads(step.arguments)["n"], step.failed) for step in found] == results


def test_the_users_words_are_steps_and_the_opening_only_where_it_differs():
    def turns(*openings):
        roles = ("user", "assistant") * 2
        chats = [zip(roles, (opening, "A", "More", "B"), strict=True) for opening in openings]
        rows = ({"response": [{"role": r, "content": c} for r, c in chat]} for chat in chats)
        (group,) = read_logs([log("a.jsonl", *rows)])
        return [[step.said for step in t.steps if isinstance(step, UserTurn)] for t in group.trials]

    assert turns("Hi", "Hi") == [["More"], ["More"]]
    assert turns("Hi", "Hello") == [["Hi", "More"], ["Hello", "More"]]
