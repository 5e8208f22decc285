"""What gateways and content filters answer, in the shapes that they really use."""

import json
import time
from datetime import UTC, datetime

import pytest

import driftlab
from driftlab.errors import FatalProviderError, TransientError
from driftlab.providers._waits import asked_wait
from tests.providers.support import ask, run_at
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.vendors import gemini_body
from tests.support import in_turn, run_on, run_with, trace

OUTPUT_BLOCKED = "Output blocked by content filtering policy"
FLAGGED = {"reasons": ["violence"], "flagged_input": "..."}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("openai", error(400, "litellm.ContentPolicyViolationError: AzureException", code="400")),
        ("openai", error(403, "Flagged", code=403, metadata=FLAGGED)),
        ("openai", error(200, "m requires moderation on OpenAI", code=403)),
        ("openai", error(400, "Provider returned error", metadata={"raw": OUTPUT_BLOCKED})),
        ("openai", error(500, f"AnthropicException - {OUTPUT_BLOCKED}", code="500")),
        ("anthropic", error(400, OUTPUT_BLOCKED, type="invalid_request_error")),
    ],
)
def test_a_content_filters_error_is_an_empty_trial_that_verifies(stand_in, name, answer):
    endpoint = stand_in(name)
    endpoint.answer = answer

    outcome = run_at(endpoint)

    assert outcome.summary["trials"] == {"planned": 2, "ok": 0, "empty": 2, "failed": 0}
    assert not outcome.summary["metrics"]["agreement"]
    assert len(endpoint.calls) == 2
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize(
    ("name", "answer", "fix"),
    [
        ("openai", error(422, "Over", type="budget_exceeded"), "quota"),
        ("openai", error(400, "Budget has been exceeded! Current cost: 2"), "quota"),
        ("openai", error(403, "Key limit exceeded (total limit)", code=403), "quota"),
        ("openai", error(200, "Insufficient credits", code=402), "quota"),
        ("openai", error(200, "Out", code="insufficient_quota"), "quota"),
        ("openai", error(403, "No access to this model", code=403), "OPENAI_API_KEY"),
        ("anthropic", error(400, "You have reached your specified API usage limits."), "quota"),
        (
            "anthropic",
            error(400, "You have reached your specified workspace API usage limits."),
            "quota",
        ),
    ],
)
def test_a_spent_budget_stops_the_run(stand_in, name, answer, fix):
    endpoint = stand_in(name)
    endpoint.answer = answer
    with pytest.raises(FatalProviderError, match=fix):
        ask(endpoint.opened())


def test_an_account_that_google_has_limited_stops_the_run(stand_in):
    endpoint = stand_in("gemini")
    body = gemini_body("Half")
    body["candidates"][0]["finishReason"] = "PUP_LIMITED_DISABLED"
    endpoint.answer = Response(body)

    outcome = run_at(endpoint)

    assert (outcome.exit_code, len(endpoint.calls)) == (2, 1)
    assert "Prohibited Use Policy" in outcome.error


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "Upstream failed"}},
        {"error": {"code": "429", "message": "Upstream failed"}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Upstream failed"}},
        {"choices": [{"error": {"code": 503, "message": "Upstream failed"}}]},
    ],
)
def test_a_passing_fault_inside_a_200_is_retried(body):
    outcome = run_with(in_turn(Response(body), "A", 'An "error" is only a word'), "repeats=2")

    first, second = (line["attempts"] for line in trace(outcome.bundle))
    assert [attempt["http_status"] for attempt in first + second] == [200] * 3
    assert "inside (Upstream failed)" in first[0]["error"]
    assert outcome.summary["trials"]["ok"] == 2


@pytest.mark.parametrize(
    "stream",
    [
        'data: {"choices":[]}\n\ndata: [DONE]\n\n',
        ": wait\n\nevent: a\ndata: {}",
        '{"a":1}\n{"a":2}',
    ],
)
def test_a_gateway_that_streams_stops_the_run_until_it_is_told_not_to(stream):
    def respond(request):
        return "A" if request.json.get("stream") is False else Response(stream)

    with ChatServer(respond) as server:
        stopped = run_on(server)
        assert (stopped.exit_code, len(server.requests)) == (2, 1)
        assert "+provider.params.stream=false" in stopped.error
        assert run_on(server, "+provider.params.stream=false").verdict == "no_drift_observed"


def test_a_whole_reply_that_is_only_labelled_a_stream_is_read(stand_in):
    endpoint = stand_in("openai")
    body = json.dumps(completion("A"), indent=0)
    endpoint.answer = Response(body, headers={"content-type": "text/event-stream"})
    assert ask(endpoint.opened()).text == "A"


def test_a_rate_limits_reset_reaches_the_runner(stand_in):
    endpoint = stand_in("openai")
    endpoint.answer = error(429, "Slow", headers={"X-RateLimit-Reset-Requests": "20s"})
    with pytest.raises(TransientError) as caught:
        ask(endpoint.opened())
    assert caught.value.retry_after_s == 20


@pytest.mark.parametrize(
    ("limits", "wait"),
    [
        ({"requests": ("0", "1m30.5s"), "tokens": ("900", "6m0s")}, 90.5),
        ({"requests": ("40", "8h"), "tokens": ("900", "250ms")}, 0.25),
        ({"requests": ("40", "8h"), "tokens": ("900", "6m0s")}, 60),
        ({"requests": ("40", "8h")}, None),
        ({"requests": ("0", "17")}, 17),
        ({"requests": ("0", "soon"), "tokens": ("0", "inf")}, None),
    ],
)
def test_the_wait_is_for_the_limit_that_is_spent(limits, wait):
    headers = {}
    for kind, (remaining, reset) in limits.items():
        headers |= {f"x-ratelimit-remaining-{kind}": remaining, f"x-ratelimit-reset-{kind}": reset}
    assert asked_wait(429, headers, "") == wait
    assert asked_wait(503, headers, "") is None
    assert asked_wait(429, headers | {"retry-after": "3"}, "") == 3


def test_a_reset_may_be_a_moment():
    moment = time.time() + 50
    for name, value in (
        ("x-ratelimit-reset", f"{moment:.0f}"),
        ("x-ratelimit-reset", f"{1000 * moment:.0f}"),
        ("anthropic-ratelimit-requests-reset", datetime.fromtimestamp(moment, UTC).isoformat()),
    ):
        assert 30 < asked_wait(429, {name: value}, "") <= 51
