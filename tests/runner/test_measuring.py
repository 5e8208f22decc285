"""Whole runs through the real SDK, against a loopback server."""

import json
import threading
from pathlib import Path

import pytest

import driftlab
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import (
    UNTRACKED,
    bundles,
    cases_file,
    cli,
    endpoint,
    in_turn,
    lines,
    run_on,
    run_with,
    trace,
)

CONTRACT_FIELDS = {
    *("timestamp", "run_id", "model", "provider", "temperature", "seed", "task_type", "prompt"),
    *("response", "prompt_hash", "response_hash", "execution_time_ms", "compliance_metrics"),
    *("regulatory_mappings", "case_id", "repeat", "status", "attempts", "request_hash", "usage"),
    *("system_fingerprint", "served_model", "finish_reason", "response_id", "raw_response"),
}


def test_five_repeats_run_twice_make_ten_calls_and_record_what_was_sent():
    with ChatServer() as server:
        first, _ = run_on(server), run_on(server)
    (request,) = lines(first.bundle / "requests.jsonl")
    assert [received.body for received in server.requests] == [request["body"].encode()] * 10
    assert all(line.keys() >= CONTRACT_FIELDS for line in trace(first.bundle))


def test_drift_without_a_gate_is_a_finding_and_the_outlier_is_judged_not_the_rest():
    outcome = run_with(in_turn("It is $5.", *["It is $6."] * 4))
    assert (outcome.exit_code, outcome.summary["metrics"]["agreement"]) == (0, 0.6)
    drifted = [line["compliance_metrics"]["factual_drift"] for line in trace(outcome.bundle)]
    assert drifted == [True, False, False, False, False]


def test_only_blank_replies_exit_3():
    with ChatServer(lambda request: " ") as server:
        done = cli("run", *endpoint(server), UNTRACKED, "task.prompt=Hi", "repeats=3")
    assert done.returncode == 3
    assert "Not measurable" in done.stdout


def test_invalid_json_is_scored_and_never_repaired():
    Path("schema.json").write_text('{"type": "array"}')
    task = ["task=summary", "task.schema=schema.json", "task.prompt=List.", "repeats=4"]
    with ChatServer(in_turn("[]", "[oops")) as server:
        halves = run_on(server, *task).summary["metrics"]
    both = run_with(in_turn("[]", '["11"]'), *task, "repeats=2").summary["metrics"]

    assert (halves["schema_valid_rate"], len(server.requests)) == (0.5, 4)
    assert (both["schema_valid_rate"], both["answer_agreement"]) == (1, 0)


def test_sql_is_judged_by_its_results():
    total = "SELECT SUM(amount){} FROM transactions"
    case = cases_file([{"prompt": "Total?", "expected": total.format("")}])
    replies = in_turn(
        total.format(""), total.format(" * 1.01"), total.format(" * 2"), "SELECT oops"
    )
    outcome = run_with(replies, "task=sql", case, "repeats=4", "tolerance_pct=5")
    metrics = outcome.summary["metrics"]
    assert (metrics["accuracy"], metrics["answer_agreement"]) == (0.5, 0)
    assert metrics["decision_flip_rate"] == pytest.approx(5 / 6)
    assert driftlab.verify([outcome.bundle])["ok"]


def test_seed_zero_is_sent_and_null_leaves_a_field_out():
    with ChatServer() as server:
        run_on(server, "seed=0", "temperature=null")
    assert server.requests[0].json["seed"] == 0
    assert "temperature" not in server.requests[0].json


def test_further_request_fields_are_passed_through():
    with ChatServer() as server:
        run_on(server, "provider.params.logit_bias={50256:-100}", "provider.params.user=me")
    assert server.requests[0].json.items() >= {"logit_bias": {"50256": -100}, "user": "me"}.items()


def test_two_seeds_change_the_request_hash_and_raise_no_alarm():
    with ChatServer() as server:
        first = run_on(server, "seed=1")
        second = run_on(server, "seed=2", f"baseline={first.bundle}")
    comparison = second.summary["comparison"]
    assert (second.verdict, comparison["inputs"]) == ("no_change_detected", "Only `seed` changed.")
    assert comparison["checks"]["same_request_hashes"] is False


def test_an_unsupported_setting_is_shown_as_not_sent():
    with ChatServer() as server:
        outcome = run_on(server, "provider.unsupported=[seed]")
    assert "seed" not in server.requests[0].json
    assert (outcome.summary["not_sent"], trace(outcome.bundle)[0]["seed"]) == ({"seed": 42}, None)
    assert "Not sent" in outcome.summary["warnings"][0]


def test_a_replaying_gateway_is_warned_of_and_passes_no_gate():
    outcome = run_with(in_turn(Response(completion("A"))), "gate.min_agreement=0.01")
    assert outcome.exit_code == 3
    assert "A cache may be answering" in outcome.summary["warnings"][0]


def test_a_cut_reply_is_marked_and_counted():
    outcome = run_with(lambda request: Response(completion("A", finish_reason="length")))
    assert all(line["truncated"] for line in trace(outcome.bundle))
    assert "5 of 5 replies were truncated" in " ".join(outcome.summary["warnings"])


@pytest.mark.parametrize("body", ["{}", "<html>Sign in</html>"])
def test_a_200_without_a_reply_fails_with_its_body_kept(body):
    outcome = run_with(in_turn(Response(body)))
    assert {(line["status"], line["raw_response"]) for line in trace(outcome.bundle)} == {
        ("failed", body)
    }
    assert outcome.exit_code == 3
    assert driftlab.verify([outcome.bundle])["ok"]


def test_odd_values_never_cost_a_trial():
    def respond(request):
        tokens = [("a", float("-inf"), [("a", float("-inf")), ("b", float("-inf"))])]
        return Response(
            json.dumps(completion(f"a\ud800\x00\u2028{request.number % 2}", logprobs=tokens))
        )

    outcome = run_with(respond, f"seed={2**64 - 1}", "logprobs=2")
    assert outcome.summary["trials"]["ok"] == 5
    assert trace(outcome.bundle)[0]["response"] == "a\ud800\x00\u20280"
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize("concurrency", [4, 256])
def test_the_requested_concurrency_is_reached_and_never_exceeded(concurrency):
    together = threading.Barrier(concurrency, timeout=60)
    with ChatServer(lambda request: str(together.wait() * 0)) as server:
        outcome = run_on(server, f"concurrency={concurrency}", f"repeats={2 * concurrency}")
    assert server.peak_in_flight == outcome.summary["peak_in_flight"] == concurrency


def test_cases_are_interleaved_with_fresh_neighbours_each_round():
    with ChatServer() as server:
        run_on(server, cases_file(6), "repeats=3")
    rounds = [tuple(r.prompt for r in server.requests[i : i + 6]) for i in (0, 6, 12)]
    assert all(len(set(prompts)) == 6 for prompts in rounds)
    assert len(set(rounds)) == 3


def test_a_warm_up_is_recorded_and_not_scored():
    outcome = run_with(in_turn("cold", *["warm"] * 5), "warmup=1")
    assert outcome.summary["metrics"]["agreement"] == 1
    assert [line["response"] for line in lines(outcome.bundle / "warmup.jsonl")] == ["cold"]
    assert driftlab.verify([outcome.bundle])["ok"]


def test_a_dry_run_shows_the_exact_request_and_sends_nothing():
    with ChatServer() as server:
        done = cli("run", *endpoint(server), "task.prompt=Hi", "dry_run=true")
        assert (done.returncode, server.requests, bundles()) == (0, [], [])
        run_on(server)
    assert server.requests[0].body.decode() in done.stdout.splitlines()
    assert "16 calls" in done.stderr


def test_a_question_is_answered_over_the_real_bank_filings(reference_data):
    Path("banks").mkdir()
    for name in ("jpm_2025_10k.txt", "bac_2024_10k.txt"):
        Path("banks", name).symlink_to(reference_data / "filings" / name)
    question = "task.prompt=What were Bank of America's net charge-offs?"
    outcome = run_with(in_turn("See [bac_2024_10k]."), "task=rag", "task.corpus=banks", question)
    assert outcome.summary["cases"][0]["retrieved_ids"][0].startswith("bac_2024_10k#p")
    assert outcome.summary["metrics"]["citation_accuracy"] == 1
