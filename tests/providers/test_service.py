"""`provider=http`."""

import json
import shlex
from itertools import count
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.config.compose import compose
from driftlab.reports.commands import rerun_command
from tests.applications.support import run_service
from tests.standins.chat_server import ChatServer, Response
from tests.support import cases_file, trace

TOKEN = "tok-0123456789abcdef"
AWKWARD = '"}, {{region}} ${SERVICE_TOKEN} \\n é/../?a=b&c#d\r\nX-Injected: 1'


def answering(request):
    return Response({"id": request.number, "data": {"answer": "30 days"}})


def run_at(server, *overrides, path="/ask"):
    return run_service(server, "provider.response_field=data.answer", *overrides, path=path)


def test_a_cases_text_stays_text_in_the_body_the_url_and_the_headers(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", TOKEN)
    settings = (
        cases_file([{"prompt": AWKWARD, "region": "..", "history": [1]}]),
        'provider.body={"q": "Say {{prompt}}", "h": "{{history}}", "temperature": 0.5}',
        "provider.headers.Authorization=Bearer ${SERVICE_TOKEN}",
        "provider.headers.X-Case={{prompt}}",
    )
    with ChatServer(lambda r: Response({"data": {"answer": r.headers["authorization"]}})) as server:
        outcome = run_at(server, *settings, path="/v1/{{region}}/ask?q={{prompt}}")
    request = server.requests[0]
    assert request.json == {"q": f"Say {AWKWARD}", "h": [1], "temperature": 0.5}
    assert urlsplit(request.path).path == "/v1/%2E%2E/ask"
    assert parse_qs(urlsplit(request.path).query) == {"q": [AWKWARD]}
    assert unquote(request.headers["x-case"]) == AWKWARD and "x-injected" not in request.headers
    assert request.headers["authorization"] == f"Bearer {TOKEN}"
    assert (outcome.labels["temperature"], outcome.labels["seed"]) == (0.5, None)
    assert not [file for file in outcome.bundle.iterdir() if TOKEN in file.read_text()]

    config = json.loads((outcome.bundle / "config.json").read_text())
    (again,) = compose(shlex.split(rerun_command(config))[2:]).jobs
    assert again.provider == config["provider"]


def test_only_the_named_field_is_the_reply_and_faults_are_retried():
    with ChatServer(lambda r: answering(r) if r.number % 2 else Response("busy", 503)) as server:
        outcome = run_at(server, "provider.retry_on=[503]")
    assert outcome.summary["metrics"]["failed_attempt_rate"] == 0.5
    assert outcome.verdict == "no_drift_observed" and len(server.requests) == 6
    assert server.requests[0].json == {"prompt": "Hi"}


def test_a_get_sends_no_body_and_plain_text_is_a_reply():
    settings = "provider.method=GET", "provider.response_field=null", cases_file(2)
    with ChatServer(lambda request: Response(request.path)) as server:
        outcome = run_at(server, *settings, path="/?q={{prompt}}")
    assert {(request.method, request.body) for request in server.requests} == {("GET", b"")}
    assert {line["response"] for line in trace(outcome.bundle)} == {"/?q=q0", "/?q=q1"}
    assert len({line["request_hash"] for line in trace(outcome.bundle)}) == 2


def test_a_missing_field_names_those_that_were_there():
    with ChatServer(answering) as server:
        outcome = run_at(server, "provider.response_field=answer")
    assert outcome.exit_code == 2 and "It has: id, data.answer" in outcome.error
    assert len(server.requests) == 1
    with ChatServer(lambda r: Response({"oops": 1}) if r.number == 1 else answering(r)) as server:
        outcome = run_at(server)
        assert outcome.verdict == "incomplete"
        assert driftlab.resume(outcome.bundle).verdict == "no_drift_observed"


@pytest.mark.parametrize(
    ("response", "field"),
    [
        (Response("<!DOCTYPE html><p>Sign in"), "null"),
        (Response({"status": "queued"}, 202), "null"),
        (Response({"answer": "Sorry", "error": "upstream timeout"}), "answer"),
        (Response({"answer": "It is", "finish_reason": "length"}), "answer"),
        (Response({"answer": {"a": 1}, "cached": True}), "answer"),
        (Response({"answer": {}}), "answer"),
    ],
)
def test_what_is_no_fresh_whole_reply_passes_no_gate(response, field):
    with ChatServer(lambda request: response) as server:
        assert run_at(server, f"provider.response_field={field}", "gate.min_agreement=0").exit_code


@pytest.mark.parametrize("field", ["answer", "choices.0.message.content"])
def test_tool_calls_beside_the_reply_count(field):
    def respond(request):
        calls = [
            {"id": "c", "function": {"name": "pay", "arguments": f'{{"n": {request.number}}}'}}
        ]
        message = {"role": "assistant", "content": "On it", "tool_calls": calls}
        own = {"answer": "On it", "tool_calls": calls}
        return Response(own if field == "answer" else {"choices": [{"message": message}]})

    with ChatServer(respond) as server:
        assert (
            run_at(server, f"provider.response_field={field}").summary["metrics"]["agreement"] == 0
        )


def test_a_cache_in_front_of_the_service_lets_no_gate_pass():
    ages = count()
    cached = lambda r: Response({"data": {"answer": "x"}}, headers={"Age": next(ages)})  # noqa: E731
    with ChatServer(cached) as server:
        assert run_at(server, "gate.min_agreement=0").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('provider.body={"q": "{{region}}"}', "no 'region'"),
        ('provider.body={"q": "fixed"}', "Every case would send the same request"),
        ("provider.headers.Authorization=Bearer abcdefghijk", "name the variable"),
        ("provider.headers.X-Auth=abcdefghijk", "name the variable"),
        ("provider.url=http://localhost/?key=${KEY}", "Send the secret in provider.headers"),
        ("provider.headers.X-Key=${NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE is not set"),
        ("provider.url=http://{{prompt}}/ask", "may choose the host"),
        ("provider.url=localhost/ask", "Correct provider.url"),
        ("task=agent", "runs its own"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(setting, message):
    with ChatServer() as server, pytest.raises(DriftlabError, match=message):
        run_at(server, setting)
    assert not server.requests


@pytest.mark.parametrize(
    ("body", "field", "verdict"),
    [
        (lambda n: {"d": {"answer": "Done", "tool_calls": [f"pay({n})"]}}, "d.answer", "fail"),
        (lambda n: {"d": {"answer": "Yes", "cached": True}}, "d.answer", "inconclusive"),
        (lambda n: {"d": {"answer": "Y", "finish_reason": "length"}}, "d.answer", "inconclusive"),
        (lambda n: {"status": 200, "d": {"answer": "Oh", "error": "x"}}, "d.answer", "incomplete"),
        (lambda n: {"answer": "Yes", "cached": True}, "null", "inconclusive"),
        (lambda n: {"status": "error", "message": "timeout"}, "null", "incomplete"),
        (lambda n: {"errors": [{"message": "timeout"}], "data": None}, "null", "incomplete"),
        (lambda n: {"status": "error", "decision": "reject"}, "null", "incomplete"),
        (lambda n: {"errors": ["no signature"]}, "errors", "pass"),
        (lambda n: {"data": {"status": "failed"}}, "data.status", "pass"),
        (lambda n: {"status": "failed"}, "status", "pass"),
    ],
)
def test_marks_count_at_every_depth_but_the_reply_is_no_mark(body, field, verdict):
    settings = f"provider.response_field={field}", "repeats=20", "gate.min_agreement=0.5"
    with ChatServer(lambda request: Response(body(request.number))) as server:
        assert run_at(server, *settings).verdict == verdict
