"""`gate.stop_early`, against a server that counts."""

import random

import pytest

import driftlab
from benchmarks.stopping import stopping
from driftlab import DriftlabError
from driftlab.stats.counting.sequential import betting_interval
from tests.bundle.test_verify import edit_json, edit_lines, problems, rehash
from tests.standins.chat_server import ChatServer, error
from tests.support import cases_file, run_on, trace

EARLY = "gate.stop_early=true", "repeats=100"
GATE = "gate.min_agreement=0.9"


def stopped(respond, *overrides, cases=8):
    with ChatServer(respond) as server:
        outcome = run_on(server, cases_file(cases), *EARLY, *overrides)
    assert problems(outcome.bundle) == {}
    return outcome, server


def steady(request):
    return request.prompt


def test_a_steady_model_passes_after_96_calls_on_the_same_connections():
    outcome, server = stopped(steady, GATE, "concurrency=4")
    assert (outcome.verdict, len(server.requests), server.connections) == ("pass", 96, 4)
    assert outcome.summary["stopping"] == {"rule": "betting-1", "rounds": 12, "ceiling": 100}
    assert outcome.summary["metrics"]["agreement_low"] == betting_interval(1, 48).low
    assert "stopped early" in (outcome.bundle / "report.html").read_text()


def test_an_unsteady_model_fails_early_and_one_near_the_gate_reaches_the_ceiling():
    rng = random.Random(1)
    outcome, server = stopped(lambda request: "AB"[rng.random() < 0.28], GATE)
    assert outcome.verdict == "fail" and len(server.requests) <= 64
    outcome, server = stopped(steady, GATE, "repeats=7")
    assert (outcome.verdict, len(server.requests)) == ("inconclusive", 56)
    assert outcome.summary["gate"]["checks"][0]["repeats_needed"] == 12


def test_it_goes_on_until_every_gate_and_segment_is_settled():
    cases = [{"id": f"c{i}", "prompt": f"q{i}", "half": i % 2} for i in range(8)]
    assert len(stopped(steady, GATE, "gate.min_answer_agreement=0.95")[1].requests) == 176
    assert len(stopped(steady, GATE, "segment_by=half", cases=cases)[1].requests) == 176
    assert len(stopped(steady, "gate.min_case_agreement=0.5", cases=2)[1].requests) == 28


def test_a_rate_is_looked_at_after_every_round():
    settings = "task=summary", "gate.min_schema_valid_rate=0.9"
    outcome, server = stopped(lambda request: "not JSON", *settings, cases=1)
    assert (outcome.verdict, len(server.requests)) == ("fail", 2)


def test_pairs_that_agree_only_with_their_neighbour_do_not_pass():
    outcome, _ = stopped(lambda request: f"${request.number // 16}", GATE)
    assert outcome.verdict == "inconclusive" and outcome.summary["metrics"]["agreement"] < 0.1


@pytest.mark.parametrize(("reply", "level"), [("A", "decision"), ("", "answer")])
def test_a_level_that_does_not_apply_passes_nothing_and_still_verifies(reply, level):
    assert stopped(lambda request: reply, f"gate.min_{level}_agreement=0.8")[0].exit_code == 3


def test_resume_is_no_second_try():
    with ChatServer(lambda request: str(request.number) if request.number < 32 else "A") as server:
        failed = run_on(server, cases_file(8), *EARLY, GATE)
        calls = len(server.requests)
        assert driftlab.resume(failed.bundle).verdict == "fail"
        for name in ("manifest.json", "summary.json"):  # as if killed just before sealing
            (failed.bundle / name).unlink()
        (failed.bundle / "journal.jsonl").touch()
        assert driftlab.resume(failed.bundle).verdict == "fail" and len(server.requests) == calls
        with pytest.raises(DriftlabError, match="does not take repeats"):
            driftlab.resume(failed.bundle, ["repeats=200"])


def test_a_failed_trial_ends_the_run_until_resume_makes_its_round_whole():
    with ChatServer(lambda r: error(500, "Down.") if r.number == 20 else steady(r)) as server:
        first = run_on(server, cases_file(8), *EARLY, GATE, "retry.max_attempts=1")
        assert (first.verdict, len(server.requests), problems(first.bundle)) == (
            "incomplete",
            32,
            {},
        )
        outcome = driftlab.resume(first.bundle)
    assert (outcome.verdict, len(server.requests), problems(outcome.bundle)) == ("pass", 97, {})


def test_verify_sees_a_run_that_stopped_where_it_pleased():
    bundle = stopped(steady, GATE)[0].bundle
    assert max(line["repeat"] for line in trace(bundle)) == 11
    edit_lines(bundle / "trace.jsonl", lambda rows: rows.__delitem__(slice(80, None)))
    edit_json(
        bundle / "run.json",
        lambda run: run.update(planned=80, stopping=run["stopping"] | {"rounds": 10}),
    )
    rehash(bundle)
    assert "it stopped after 10 rounds, and its rule says later" in str(problems(bundle))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "needs a gate to settle"),
        ([GATE, "order=grouped"], "order=grouped has none"),
        ([GATE, "gate.min_accuracy=0.9"], "gate.min_accuracy is not one"),
    ],
)
def test_what_rounds_cannot_settle_is_refused(settings, message):
    with pytest.raises(DriftlabError, match=message):
        stopped(steady, *settings)


@pytest.mark.parametrize("chances", [[0.9] * 8, [1.0] * 7 + [0.2], [0.9]])
def test_at_the_boundary_each_error_stays_under_its_bound(chances):
    found = stopping(chances, repeats=160, draws=600)
    assert found.passed <= 0.025 and found.failed <= 0.025
