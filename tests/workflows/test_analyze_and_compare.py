import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import driftlab
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.support import UNTRACKED, cases_file, cli, endpoint, in_turn, run_on, run_with, trace


def test_the_published_study_is_reproduced_in_all_26_rows(reference_data):
    done = cli("analyze", reference_data / "repeats/replies.jsonl", "--json", UNTRACKED)
    found = {(s["labels"]["model"], s["labels"]["task_type"]): s for s in json.loads(done.stdout)}
    expected = list(
        csv.DictReader((reference_data / "repeats/expected.csv").read_text().splitlines())
    )

    assert len(found) == len(expected) == 26
    for row in expected:
        metrics = found[row["model"], row["task_type"]]["metrics"]
        for name, within in (
            ("agreement", 0.0005),
            ("consistency_pct", 0.05),
            ("all_agree", 0.0005),
        ):
            assert metrics[name] == pytest.approx(float(row[name]), abs=within)
    assert driftlab.verify(["runs"])["ok"]


def test_our_own_audit_trail_scores_as_its_run_did():
    original = run_with(
        in_turn("A", "B", "", error(500, "x"), "B"), cases_file(2), "retry.max_attempts=1"
    )
    (imported,) = driftlab.analyze([original.bundle / "trace.jsonl"], [UNTRACKED])

    assert imported.summary["imported"] and driftlab.verify([imported.bundle])["ok"]
    assert imported.summary["trials"] == original.summary["trials"]
    assert imported.summary["metrics"]["agreement"] == original.summary["metrics"]["agreement"]


def test_a_spreadsheet_with_its_own_columns_is_scored_and_gated():
    Path("log.csv").write_text("team;ask;said\n" + "x;Hi;A\nx;Hi;B\n" * 20 + "y;Hi;A\n" * 40)
    flags = ["--prompt-field", "ask", "--response-field", "said", "--group-by", "team"]
    done = cli("analyze", "log.csv", *flags, "gate.min_agreement=0.8", UNTRACKED, "--json")
    assert done.returncode == 1
    assert [(s["labels"], s["verdict"]) for s in json.loads(done.stdout)] == [
        ({"team": "x"}, "fail"),
        ({"team": "y"}, "pass"),
    ]


def test_compare_gives_its_verdict_as_the_exit_code():
    with ChatServer(lambda request: "B" if request.json["seed"] == 2 else "A") as server:
        base, same, changed = (run_on(server, f"seed={seed}").bundle for seed in (1, 1, 2))
        few = [run_on(server, f"seed={seed}", "repeats=2").bundle for seed in (1, 2)]

    for runs, code, verdict in [
        ([base, same], 0, "identical"),
        ([base, same, changed], 1, "changed"),
        (few, 3, "inconclusive"),
    ]:
        done = cli("compare", *runs, UNTRACKED, "--json")
        assert (done.returncode, json.loads(done.stdout)["verdict"]) == (code, verdict)
    assert "Only `seed` changed" in cli("compare", base, changed, UNTRACKED).stdout
    assert cli("compare", base, UNTRACKED).returncode == 2
    (same / "trace.jsonl").write_text("")
    assert cli("compare", base, same, UNTRACKED).returncode == 1


def test_changed_retrieval_is_told_from_a_changed_model():
    Path("docs").mkdir()
    rag = ["task=rag", "task.corpus=docs", "task.prompt=What was revenue?"]
    with ChatServer() as server:
        Path("docs/a.txt").write_text("Revenue was $5 million.")
        before = run_on(server, *rag)
        Path("docs/a.txt").write_text("Revenue was $6 million.")
        after = run_on(server, *rag, f"baseline={before.bundle}")
    fields = [found["field"] for found in after.summary["comparison"]["input_differences"]]
    assert fields == ["corpus_hash", "retrieved_snippets"]


def test_trace_lines_are_judged_against_the_baselines_answer():
    baseline = run_with(in_turn("It is $5."))
    outcome = run_with(in_turn("It is $6."), f"baseline={baseline.bundle}")
    assert (outcome.verdict, outcome.exit_code) == ("changed", 1)
    assert all(line["compliance_metrics"]["factual_drift"] for line in trace(outcome.bundle))
    assert driftlab.verify([outcome.bundle])["ok"]


def test_a_gated_sweep_writes_junit_and_exits_with_the_worst_outcome():
    def respond(request):
        return str(request.number) if request.json["model"] == "noisy" else "A"

    gate = ["gate.min_agreement=0.95", "gate.junit=out/junit.xml"]
    with ChatServer(respond) as server:
        done = cli(
            "run", "-m", *endpoint(server, "steady,noisy"), "task.prompt=Hi", UNTRACKED, *gate
        )
    root = ElementTree.parse("out/junit.xml").getroot()

    assert done.returncode == 1
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("4", "1", "1")
    assert "repeats=144 would settle it" in root.find(".//error").get("message")


def test_analyze_is_no_way_round_a_damaged_cached_or_doubled_trace():
    gate = [UNTRACKED, "gate.min_agreement=0.1"]
    plain = run_with(in_turn("A")).bundle
    cached = run_with(lambda request: Response(completion("A"), headers={"X-Cache": "HIT"})).bundle
    export = driftlab.report([plain], "out")[-1]

    (twice,) = driftlab.analyze([plain, export], gate)
    assert (twice.verdict, twice.summary["trials"]["planned"]) == ("pass", 5)
    assert driftlab.analyze([cached], gate)[0].verdict == "inconclusive"
    (plain / "trace.jsonl").write_text(json.dumps(trace(plain)[0]) + "\n")
    with pytest.raises(driftlab.DriftlabError, match="does not verify"):
        driftlab.analyze([plain / "trace.jsonl"], gate)


@pytest.mark.parametrize(
    "fields",
    [
        {"response": "<think>Let me see"},
        {"response": "\u200b"},
        {"response": "A", "cached": True},
        {"response": "A", "id": "chatcmpl-9f8e7d6c5b4a"},
    ],
)
def test_imported_replies_that_are_empty_or_replayed_pass_no_gate(fields):
    Path("log.jsonl").write_text((json.dumps({"prompt": "q", **fields}) + "\n") * 20)
    assert driftlab.analyze(["log.jsonl"], [UNTRACKED, "gate.min_agreement=0.1"])[0].exit_code == 3


def test_a_run_does_not_differ_from_its_own_imported_replies():
    sql = [in_turn("SELECT 1"), "task=sql", "task.prompt=One?"]
    (imported,) = driftlab.analyze([run_with(*sql).bundle / "trace.jsonl"], [UNTRACKED])
    assert run_with(*sql, f"baseline={imported.bundle}").verdict == "no_change_detected"


def test_a_sweep_whose_steady_jobs_differ_on_the_same_requests_is_drift():
    with ChatServer(lambda request: "Approve" if request.number < 16 else "Deny") as server:
        done = cli("run", "-m", *endpoint(server), "task.prompt=Hi", UNTRACKED, "concurrency=1,4")
    assert "Steady, but unlike that first job: c=4" in done.stdout
    assert "Replies differ</span></h1>" in next(Path("runs").glob("sweep_*")).read_text()


def test_a_run_that_never_starts_leaves_no_earlier_green_junit():
    run_with(in_turn("A"), "gate.junit=junit.xml")
    assert ElementTree.parse("junit.xml").getroot().get("errors") == "0"
    with pytest.raises(driftlab.DriftlabError):
        run_with(in_turn("A"), "gate.junit=junit.xml", "task.cases=absent.csv")
    assert ElementTree.parse("junit.xml").getroot().get("errors") == "1"
