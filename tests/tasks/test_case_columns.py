"""Templates, the parts of a case that are sent, and segments."""

from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from tests.bundle.test_verify import edit_json, problems, rehash
from tests.standins.chat_server import ChatServer
from tests.support import cases_file, run_on, run_with

QUIZ = {"prompt": "Why?", "system": "Be kind.", "context": "It rains.", "choices": ["a", "b"]}


def sent(*overrides):
    with ChatServer() as server:
        outcome = run_on(server, "repeats=2", *overrides)
    return [(m["role"], m["content"]) for m in server.requests[0].json["messages"]], outcome


def test_a_template_is_filled_once_and_needs_no_prompt_column():
    Path("ask.txt").write_bytes(b'Rate {{ Client name }}:\r\n{{note}} {% x %} {{"a": 1}}')
    Path("c.csv").write_text('client_name,note,answer\n007,"{{client name}} \\1",B\n')
    messages, outcome = sent("task.template=ask.txt", "task.cases=c.csv")
    assert messages == [("user", 'Rate 007:\n{{client name}} \\1 {% x %} {{"a": 1}}')]
    assert outcome.summary["metrics"]["accuracy"] == 0

    Path("ask.txt").write_text("Judge {{note}}")
    _, reworded = sent("task.template=ask.txt", "task.cases=c.csv", f"baseline={outcome.bundle}")
    assert reworded.summary["comparison"]["shared_cases"] == 1
    assert "template_hash" in reworded.summary["comparison"]["inputs"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.template=Hi {{name}}", "line 2: the case has no 'name'.*It has: prompt"),
        ("task.template=cases.jsonl", "has no placeholder"),
        ("task.template=nope.txt", "Cannot read nope.txt"),
        ("task.template=prompts:/nope/1", "Cannot load prompts:/nope/1"),
        ("task.send=[context]", "names 'context', which no case"),
        ("task.send=[name]", "use task.template"),
        ("segment_by=[region]", "names 'region', which no case"),
    ],
)
def test_what_a_case_lacks_stops_the_run_before_any_call(setting, message):
    with ChatServer() as server, pytest.raises(DriftlabError, match=message):
        run_on(server, cases_file([{"prompt": "a", "name": "n"}, {"prompt": "b"}]), setting)
    assert not server.requests


def test_a_cases_parts_are_sent_unless_task_send_leaves_them_out():
    messages, outcome = sent(cases_file([QUIZ]), "task.send=[]")
    assert messages == [("user", "Why?")]
    assert "To send system, context, choices" in outcome.summary["warnings"][0]

    messages, outcome = sent(cases_file([QUIZ | {"target": "A"}]))
    assert messages == [("system", "Be kind."), ("user", "It rains.\n\nWhy?\n\nA) a\nB) b")]
    assert outcome.summary["metrics"]["accuracy"] == 1 and not outcome.summary["warnings"]


def test_columns_that_are_not_used_are_named_once():
    Path("c.csv").write_text(
        "prompt,Expected decision,history,__expected\na,no,h,icontains:madrid\nb,no,h,\n"
    )
    summary = sent("task.cases=c.csv")[1].summary
    (warning,) = summary["warnings"]
    assert (
        "Expected decision, history, __expected" in warning
        and summary["metrics"]["accuracy"] is None
    )


def test_a_system_prompt_may_be_a_file_and_a_files_name_is_not_taken_for_one():
    Path("system.txt").write_text("Be {{brief}}.")
    assert sent("task.system_prompt_file=system.txt")[0][0] == ("system", "Be {{brief}}.")
    messages, outcome = sent("task.system_prompt=system.txt")
    assert messages[0] == ("system", "system.txt")
    assert "task.system_prompt_file=system.txt" in outcome.summary["warnings"][0]


def test_messages_in_a_cell_are_a_history():
    Path("c.csv").write_text('messages\n"[{""role"": ""user"", ""content"": ""Hi""}]"\n')
    assert sent("task.cases=c.csv", "task.system_prompt=S")[0] == [("system", "S"), ("user", "Hi")]
    with pytest.raises(DriftlabError, match="item 1 of 'messages' needs a 'role'"):
        sent(cases_file([{"messages": [{"content": "Hi"}]}]))


def test_a_good_mean_cannot_hide_a_bad_segment():
    cases = [
        {"id": f"c{i}", "prompt": f"q{i}", "Region": "south" if i else "north"} for i in range(20)
    ]
    settings = cases_file(cases), "repeats=20", "gate.min_agreement=0.8"

    def respond(request):
        return str(request.number) if request.prompt == "q0" else request.prompt

    assert run_with(respond, *settings).verdict == "pass"
    outcome = run_with(respond, *settings, "segment_by=region")
    found = [(s["labels"], s["metrics"]["agreement"]) for s in outcome.summary["segments"]]
    assert found == [({"region": "north"}, 0), ({"region": "south"}, 1)]
    assert outcome.verdict == "fail" and driftlab.verify([outcome.bundle])["ok"]
    assert "region=north" in (outcome.bundle / "report.html").read_text()

    def drop_the_segments_checks(summary):
        summary["gate"] = {"verdict": "pass", "checks": summary["gate"]["checks"][:1]}
        summary["verdict"] = "pass"

    edit_json(outcome.bundle / "summary.json", drop_the_segments_checks)
    rehash(outcome.bundle)
    assert "metrics" in problems(outcome.bundle)
