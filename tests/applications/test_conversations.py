"""Conversations with the user's function or service, and the values that a service is sent."""

import json
from collections import defaultdict

import pytest

import driftlab
from driftlab import DriftlabError
from tests.applications.support import measure, replies, run_service, verified
from tests.standins.chat_server import ChatServer, Response
from tests.support import cases_file, lines, trace

CHAT = [{"id": "c", "prompt": "One", "turns": ["Two", "Three"]}]
WITH_SESSION = 'provider.body={"text": "{{prompt}}", "session": "{{trial_id}}"}'


class Chatbot:
    """Keeps each session's history, and replies with all of it."""

    def __init__(self):
        self.sessions = defaultdict(list)

    def say(self, prompt, trial_id):
        self.sessions[trial_id].append(prompt)
        return " ".join(self.sessions[trial_id])

    def serve(self, request):
        return Response(self.say(request.json["text"], request.json["session"]))


def test_each_trial_of_a_function_is_a_session_of_its_own():
    bot = Chatbot()
    outcome = measure(bot.say, CHAT, concurrency=4)
    assert list(bot.sessions.values()) == [["One", "Two", "Three"]] * 4
    assert outcome.verdict == "no_drift_observed"
    assert len({line["request_hash"] for line in trace(outcome.bundle)}) == 1
    assert set(driftlab.load([outcome.bundle]).trials.trial_id) == set(bot.sessions)
    assert measure(bot.say, CHAT, baseline=outcome).verdict == "identical"
    assert len(bot.sessions) == 8


def test_a_function_that_takes_messages_gets_the_history():
    heard = []

    def chat(messages):
        heard.append([message["content"] for message in messages])
        return [*messages, {"role": "assistant", "content": f"Reply {len(messages)}"}]

    assert measure(chat, CHAT).verdict == "no_drift_observed"
    assert heard[2] == ["One", "Reply 1", "Two", "Reply 3", "Three"]


def test_drift_in_an_earlier_turn_is_drift():
    firsts = iter(["Pay 5", "Pay 6"] * 2)
    outcome = measure(lambda prompt, trial_id: next(firsts) if prompt == "One" else "Bye", CHAT)
    assert outcome.summary["metrics"]["agreement"] == pytest.approx(1 / 3)


def test_turns_are_refused_where_they_could_not_be_one_conversation():
    with pytest.raises(DriftlabError, match="take `trial_id`"):
        measure(str.upper, CHAT)


def test_a_service_holds_a_conversation_by_session_or_by_history():
    bot = Chatbot()
    with ChatServer(bot.serve) as server:
        assert run_service(server, cases_file(CHAT), WITH_SESSION).verdict == "no_drift_observed"
        assert list(bot.sessions.values()) == [["One", "Two", "Three"]] * 3
        server.respond = lambda request: Response(f"{len(request.json['history'])} so far")
        run_service(server, cases_file(CHAT), 'provider.body={"history": "{{messages}}"}')
    assert [m["content"] for m in server.requests[-1].json["history"]][-2:] == ["3 so far", "Three"]


def test_the_trials_id_may_stand_in_the_url_and_a_header():
    header = "provider.headers.X-Session={{trial_id}}"
    with ChatServer(lambda request: Response("Hello")) as server:
        run_service(server, header, path="/chat/{{trial_id}}")
    sent = {(r.path.removeprefix("/chat/"), r.headers["x-session"]) for r in server.requests}
    assert len(sent) == 3 and all(in_url == in_header for in_url, in_header in sent)


def test_a_session_named_by_the_case_is_pointed_out():
    with ChatServer(Chatbot().serve) as server:
        outcome = run_service(server, WITH_SESSION.replace("trial_id", "id"))
    assert "{{trial_id}}" in " ".join(outcome.summary["warnings"])


def test_a_conversation_that_broke_off_starts_again_in_a_new_session():
    bot = Chatbot()

    def failing_once(request):
        return Response("down", 500) if request.number == 1 else bot.serve(request)

    with ChatServer(failing_once) as server:
        first = run_service(server, cases_file(CHAT), WITH_SESSION)
        assert first.verdict == "incomplete"
        resumed = verified(driftlab.resume(first.bundle))
    assert resumed.verdict == "no_drift_observed" and "One Two Three" in replies(resumed).pop()
    assert sorted(map(len, bot.sessions.values())) == [1, 3, 3, 3]
    assert len(lines(first.bundle / "replaced.jsonl")) == 1


def test_a_value_that_is_only_a_placeholder_keeps_its_json_type():
    case = {"prompt": "Hi", "amount": 5000, "vip": False, "zip": "01234"}
    body = {"amount": "{{amount}}", "vip": "{{vip}}", "zip": "{{zip}}", "q": "{{prompt}} {{vip}}"}
    with ChatServer(lambda request: Response("Yes")) as server:
        run_service(server, cases_file([case]), f"provider.body={json.dumps(body)}")
    assert server.requests[0].json == {
        "amount": 5000,
        "vip": False,
        "zip": "01234",
        "q": "Hi false",
    }


def test_a_column_may_open_the_conversation_and_an_echoed_id_is_no_drift():
    bot = Chatbot()

    def chat(message, trial_id):
        return {"session": trial_id, "reply": bot.say(message, trial_id)}

    outcome = measure(chat, [{"message": "One", "turns": ["Two"]}])
    assert list(bot.sessions.values()) == [["One", "Two"]] * 4
    assert outcome.verdict == "no_drift_observed"


def test_an_error_message_in_an_earlier_turn_raises_the_alert():
    def chat(messages):
        return "Internal Server Error" if len(messages) == 1 else "Goodbye"

    assert measure(chat, [{"turns": ["Hi", "Bye"]}]).summary["alerts"] == ["error_replies"]
