"""What a run keeps, and what it advises, when it cannot go on."""

import threading

import pytest

import driftlab
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.support import bundles, cases_file, in_turn, run_on, run_with, trace

TOO_LONG = error(400, "This model's maximum context length is 8 tokens")


@pytest.mark.parametrize(
    ("stop", "exit_code"),
    [(error(429, "Wait", headers={"Retry-After": "600"}), 3), (error(402, "Pay up"), 2)],
    ids=["long wait", "no credit"],
)
def test_calls_in_flight_when_the_run_stops_are_waited_for_and_recorded(stop, exit_code):
    all_sent = threading.Barrier(8, timeout=60)

    def respond(request):
        if request.number >= 8:
            return "A"
        all_sent.wait()
        slow = Response(completion("A", model="m"), delay_s=5.5 if exit_code == 3 else 0.5)
        return slow if request.number else stop

    with ChatServer(respond) as server:
        stopped = run_on(server, "repeats=16", "concurrency=8")
        assert (stopped.exit_code, len(server.requests)) == (exit_code, 8)
        assert len(trace(stopped.bundle)) == 8

        resumed = driftlab.resume(stopped.bundle)

    assert resumed.summary["trials"]["ok"] == 16
    assert (
        sum(len(line["attempts"]) for line in trace(resumed.bundle)) == len(server.requests) == 17
    )


def test_calls_that_an_interrupt_abandons_are_on_record():
    class Impatient(driftlab.Observer):
        def progress(self, *counts):
            if len(server.requests) == 3:
                raise KeyboardInterrupt

    with ChatServer(lambda call: Response(delay_s=60) if call.number < 3 else "A") as server:
        with pytest.raises(KeyboardInterrupt):
            run_on(server, "concurrency=3", observer=Impatient())
        [bundle] = bundles()
        assert driftlab.resume(bundle).summary["trials"]["ok"] == 5

    errors = [attempt.get("error") for line in trace(bundle) for attempt in line["attempts"]]
    assert len(errors) == len(server.requests) == 8
    assert sum("interrupted" in (text or "") for text in errors) == 3
    assert driftlab.verify([bundle])["ok"]


def test_one_prompt_that_is_too_long_fails_alone_and_the_run_seals_as_incomplete():
    outcome = run_with(lambda call: TOO_LONG if call.prompt == "q0" else "A", cases_file(3))

    assert (outcome.verdict, outcome.exit_code) == ("incomplete", 3)
    assert outcome.summary["trials"] == {"planned": 15, "ok": 10, "empty": 0, "failed": 5}
    assert "too long for the model's context" in " ".join(outcome.summary["warnings"])
    assert driftlab.verify([outcome.bundle])["ok"]
    assert "start a new run" in driftlab.report([outcome.bundle], "out")[0].read_text()


def test_a_run_stops_once_every_prompt_has_proved_too_long():
    with ChatServer(in_turn(TOO_LONG)) as server:
        outcome = run_on(server, cases_file(3))
    assert (outcome.exit_code, len(server.requests)) == (2, 3)
    assert "new run" in outcome.error


@pytest.mark.parametrize(
    ("answer", "advice", "futile"),
    [
        (error(400, "Unsupported value", param="seed"), "new run", "driftlab resume"),
        (Response("data: {}\n\n"), "new run", "driftlab resume"),
        (error(401, "Incorrect API key"), "driftlab resume", "new run"),
    ],
)
def test_a_resume_is_advised_only_where_it_can_work(answer, advice, futile):
    message = run_with(in_turn(answer)).error
    assert advice in message
    assert futile not in message
