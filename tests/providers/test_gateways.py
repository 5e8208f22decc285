"""What a gateway hands on from its upstream must not pass for a sound reply, or leak."""

from pathlib import Path

import pytest

from driftlab.core import credentials
from tests.standins.chat_server import Response, completion, error
from tests.support import in_turn, run_with, trace


@pytest.mark.parametrize(
    ("native", "verdict"),
    [("MAX_TOKENS", "inconclusive"), ("error", "incomplete"), ("IMAGE_SAFETY", "not_measurable")],
)
def test_the_vendors_own_finish_reason_counts_behind_a_stop(native, verdict):
    def respond(request):
        body = completion("Part of an answer")
        body["choices"][0]["native_finish_reason"] = native
        return Response(body)

    assert run_with(respond, "gate.min_agreement=0.1").verdict == verdict


def test_a_filters_error_is_an_empty_reply_without_its_upstreams_credentials():
    said = (
        'ContentPolicyViolationError: at "https://svc:upstreampw99@az.test/x?api-key=UPSTREAM123"'
    )
    outcome = run_with(in_turn(error(400, said)))
    written = "".join(path.read_text() for path in Path(outcome.bundle).iterdir())
    assert outcome.summary["trials"]["empty"] == 5
    assert "upstreampw99" not in written and "UPSTREAM123" not in written


@pytest.mark.parametrize(
    "limit",
    [
        error(
            429, "ContentPolicyViolationError, or not", headers={"x-ratelimit-reset-tokens": "1ms"}
        ),
        error(200, "Slow down", code=429),
    ],
)
def test_a_rate_limit_with_no_stated_end_is_retried_with_the_long_back_off(limit):
    outcome = run_with(in_turn(limit, limit, "A"), "repeats=2", "retry.backoff_s=0.01")
    assert trace(outcome.bundle)[0]["attempts"][2]["waited_ms"] >= 0.75 * 8 * 10


def test_a_setting_is_a_secret_by_its_name_and_a_prompt_never_is():
    section = {"yes_token": "approved", "prompt": "https://shop.test/?code=SUMMER2026"}
    secrets = {"password": "hunter2hunter2", "hf_token": "hf_abcdefgh", "key": "sk-abcdefgh1234"}
    found = credentials.redact_settings(section | secrets)
    assert found == section | dict.fromkeys(secrets, credentials.REDACTED)
    assert credentials.redact("approved SUMMER2026") == "approved SUMMER2026"
