import os
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

import driftlab
from driftlab.core.settings import RetrySettings
from driftlab.runner.pacing import CallAllowance, Pacer
from tests.standins.chat_server import ChatServer, Response, error
from tests.support import UNTRACKED, cli, endpoint, free_port, in_turn, run_on, run_with, trace

KEY = "sk-live-4f9a1c77e0b2d8a6"


def test_each_retry_is_one_send_and_is_on_record():
    faults = [error(429, "slow down"), error(503, "busy"), Response(drop=True)]
    with ChatServer(in_turn(*faults, "A", "A")) as server:
        outcome = run_on(server, "repeats=2")
    first, second = trace(outcome.bundle)
    assert [attempt["http_status"] for attempt in first["attempts"]] == [429, 503, None, 200]
    assert (len(second["attempts"]), len(server.requests), outcome.exit_code) == (1, 5, 0)
    assert "busy" in first["attempts"][1]["body"]


def test_retry_after_is_honoured_and_is_not_latency():
    outcome = run_with(
        in_turn(error(429, "wait", headers={"Retry-After": "1"}), "A", "A"), "repeats=2"
    )
    line = trace(outcome.bundle)[0]
    refused, answered = (datetime.fromisoformat(a["timestamp"]) for a in line["attempts"])
    assert (answered - refused).total_seconds() >= 1
    assert line["attempts"][1]["waited_ms"] == 1000
    assert line["execution_time_ms"] == line["attempts"][1]["duration_ms"]


def test_a_rate_limit_that_names_no_wait_is_outlasted_by_the_default_attempts():
    pacer = Pacer(
        RetrySettings(max_attempts=4, backoff_s=0.5, max_wait_s=120), None, CallAllowance(None)
    )

    def total(status, **hint):
        fault = driftlab.TransientError("", http_status=status, **hint)
        return sum(pacer.retry_delay(fault, attempts) for attempts in (1, 2, 3))

    assert 27 < total(429) < 46
    assert total(503) < 4.5
    assert total(429, retry_after_s=0) < 4.5


def test_a_time_out_is_retried():
    outcome = run_with(in_turn(Response(delay_s=30), "A", "A"), "repeats=2", "provider.timeout_s=1")
    assert [len(line["attempts"]) for line in trace(outcome.bundle)] == [2, 1]


def test_the_rate_limit_spaces_calls_across_threads():
    outcome = run_with(in_turn("A"), "requests_per_minute=600", "concurrency=5")
    waits = [line["attempts"][0]["waited_ms"] for line in trace(outcome.bundle)]
    times = sorted(datetime.fromisoformat(line["timestamp"]) for line in trace(outcome.bundle))
    assert max(waits) > 0
    assert (times[-1] - times[0]).total_seconds() >= 0.3


def test_failed_trials_make_a_steady_run_incomplete():
    outcome = run_with(in_turn("A", "A", "A", "A", error(500, "oops")), "retry.max_attempts=1")
    assert (outcome.verdict, outcome.exit_code) == ("incomplete", 3)
    assert outcome.summary["trials"] == {"planned": 5, "ok": 4, "empty": 0, "failed": 1}


def test_retries_count_against_max_calls():
    with ChatServer(in_turn(error(500, "oops"))) as server:
        driftlab.run(
            [
                *endpoint(server),
                UNTRACKED,
                "task.prompt=Hi",
                "repeats=2",
                "seed=1,2",
                "max_calls=7",
                "retry.backoff_s=0",
            ],
            sweep=True,
        )
    assert len(server.requests) == 7


@pytest.mark.parametrize(
    ("response", "fix"),
    [
        (error(401, "Incorrect API key"), "provider.api_key_env"),
        (error(404, "The model does not exist", code="model_not_found"), "provider.model"),
        (error(429, "You exceeded your quota", type="insufficient_quota"), "quota"),
        (error(400, "Unsupported value: 'temperature'", param="temperature"), "temperature=null"),
    ],
)
def test_a_fault_that_would_repeat_stops_the_run_at_once(response, fix):
    with ChatServer(in_turn(response)) as server:
        outcome = run_on(server)
    assert (outcome.exit_code, len(server.requests)) == (2, 1)
    assert fix in outcome.error


def test_a_server_that_is_not_there_stops_the_run_after_one_attempt():
    outcome = run_on(SimpleNamespace(url=f"http://127.0.0.1:{free_port()}/v1"))
    assert outcome.exit_code == 2
    assert [len(line["attempts"]) for line in trace(outcome.bundle)] == [1]


def test_credentials_reach_no_file_and_no_output():
    def echo(request):
        leak = f"{KEY} {request.headers['authorization']} {request.path}"
        return error(500, leak) if request.number == 0 else leak

    Path(".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    with ChatServer(echo) as server:
        url = server.url.replace("//", "//user:hunter2hunter2@") + "?api_key=query-secret-123"
        done = cli(
            "run",
            "-m",
            *endpoint(server),
            f"provider.base_url={url}",
            "task.prompt=Hi",
            "repeats=2",
        )
    Path(".env").unlink()

    assert done.returncode == 0, done.stderr
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert Path("mlflow.db").exists() and any(b"[REDACTED]" in data for data in written)
    for secret in (
        KEY,
        "hunter2hunter2",
        "query-secret-123",
        server.requests[0].headers["authorization"],
    ):
        assert not any(secret.encode() in data for data in written)
        assert secret not in done.stdout + done.stderr


def test_a_prompt_that_holds_the_key_is_refused(monkeypatch):
    monkeypatch.setitem(os.environ, "OPENAI_API_KEY", KEY)
    with pytest.raises(driftlab.DriftlabError, match="contains the value of an API key"):
        run_with(in_turn("A"), f"task.prompt=Is {KEY} valid?")


def test_a_long_retry_after_stops_the_run_for_later_instead_of_hammering():
    with ChatServer(in_turn(error(429, "wait", headers={"Retry-After": "300"}))) as server:
        outcome = run_on(server)
    assert (outcome.exit_code, len(server.requests)) == (3, 1)
    assert "300 s" in outcome.error and "driftlab resume" in outcome.error
