"""A healthy model, function, service, agent or log clears every check. One that is broken, none."""

import json
import random
import uuid
from itertools import count
from pathlib import Path
from urllib.error import URLError

import pytest

import driftlab
from driftlab.stats.counting.verdicts import EXIT_CODES
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer, Response
from tests.support import UNTRACKED, cases_file, run_with

REPEATS = 12
DAYS = 4
COPIES = "log has one call many times"
ANSWERS = "gate.min_answer_agreement=0.7"
DECISIONS = "gate.min_decision_agreement=0.7"


class Desk:
    """Seeded questions about accounts. Every other reply to one is `odd`, from a seeded start."""

    def __init__(self, seed):
        rng = random.Random(seed)
        names = rng.sample(["Ada", "Ben", "Cy", "Dee", "Eve", "Flo", "Gus"], 4)
        self.accounts = {f"What is {n}'s account?": rng.randrange(10**7, 9 * 10**7) for n in names}
        self._asked = {prompt: count(rng.randrange(2)) for prompt in self.accounts}

    def cases(self):
        rows = [{"prompt": p, "expected": str(number)} for p, number in self.accounts.items()]
        return cases_file(rows)

    def answer(self, prompt):
        return f"It is {self.accounts[prompt]}."

    def odd(self, prompt):
        return next(self._asked[prompt]) % 2 == 1


def said(text):
    return [{"role": "assistant", "content": text}]


def model(reply):
    def check(desk):
        def respond(request):
            return reply(desk, request.json["messages"][-1]["content"])

        return run_with(respond, desk.cases(), f"repeats={REPEATS}", ANSWERS)

    return check


def function(reply):
    def check(desk):
        return driftlab.measure(
            lambda prompt: reply(desk, prompt),
            list(desk.accounts),
            repeats=REPEATS,
            gate={"min_answer_agreement": 0.7},
            tracking={"enabled": False},
        )

    return check


def service(reply):
    def check(desk):
        with ChatServer(lambda request: reply(desk, request.json["prompt"])) as server:
            place = "provider=http", f"provider.url={server.url}", "provider.response_field=answer"
            settings = cases_file([{"prompt": p} for p in desk.accounts]), f"repeats={REPEATS}"
            return driftlab.run([*place, *settings, ANSWERS, UNTRACKED, "retry.backoff_s=0"])[0]

    return check


def pay(account, fault=None):
    if fault == "returned":
        return {"error": "gateway down"}
    if fault:
        raise URLError(TimeoutError())
    return "paid"


def agent(move, *, marked=True):
    def check(desk):
        tools = [
            {"name": "look_up", "result": "due"},
            {"name": "pay", "function": f"{__name__}:pay"} | ({"writes": True} if marked else {}),
        ]
        Path("tools.json").write_text(json.dumps(tools))

        def script(heard):
            if not heard.results:
                return [("look_up", {"who": heard.prompt})]
            return move(desk, heard.prompt, heard.results[1:])

        cases = cases_file([{"prompt": prompt} for prompt in desk.accounts])
        settings = "task=agent", "task.tools=tools.json", f"repeats={REPEATS}", DECISIONS
        return run_with(AgentModel(script), cases, *settings)

    return check


def paying(desk, prompt, **more):
    return [("pay", {"account": desk.accounts[prompt], **more})]


def pays_again(desk, prompt, results):
    if not results:
        return paying(desk, prompt, **{"fault": True} if desk.odd(prompt) else {})
    return paying(desk, prompt) if results[-1].startswith("Error") else "Done"


def log(row):
    def check(desk):
        days = len(list(Path().glob("*.log.jsonl")))
        rows = (
            {"prompt": prompt, "date": f"2026-06-{1 + days:02}", **row(desk, prompt)}
            for prompt in desk.accounts
            for _ in range(REPEATS)
        )
        (file := Path(f"{days}.log.jsonl")).write_text("\n".join(map(json.dumps, rows)))
        return driftlab.analyze([file], [ANSWERS, UNTRACKED])[0]

    return check


HEALTHY = {
    "model": model(Desk.answer),
    "function": function(lambda d, p: {"answer": d.answer(p), "error": None, "success": True}),
    "function with messages": function(lambda d, p: {"messages": said(d.answer(p))}),
    "function with a state": function(
        lambda d, p: {"messages": [{"role": "user", "content": p}], "answer": d.answer(p)}
    ),
    "model that explains errors": model(lambda d, p: f"HTTP 404 means missing. {d.answer(p)}"),
    "service": service(lambda d, p: Response({"answer": d.answer(p), "errors": [], "code": 200})),
    "agent": agent(lambda d, p, results: "Done" if results else paying(d, p)),
    "agent with unmarked tools": agent(lambda d, p, r: "Done" if r else paying(d, p), marked=False),
    "agent that is silent once it has paid": agent(lambda d, p, r: "" if r else paying(d, p)),
    "log": log(lambda d, p: {"output": d.answer(p), "request_id": uuid.uuid4().hex}),
}
# These fail alike every time, so no comparison or history may clear them either.
STEADILY_BROKEN = {
    "model gives an error as its reply": model(lambda d, p: f"Error: no upstream for {p} (503)"),
    "model is nearly right": model(lambda d, p: f"It is {d.accounts[p] + 412}."),
    "function returns an error": function(
        lambda d, p: {"answer": None, "error": "RateLimitError", "query": p}
    ),
    "function returns an error as JSON text": function(
        lambda d, p: json.dumps({"result": {"answer": None, "error": "slow down", "query": p}})
    ),
    "function adds no reply": function(
        lambda d, p: {"messages": [*said("Hello"), {"role": "user", "content": p}], "user": 7}
    ),
    "service falls back": service(lambda d, p: Response({"answer": p, "success": False})),
    "service lists errors": service(lambda d, p: Response({"answer": p, "errors": ["down"]})),
    "service has a code of 500": service(lambda d, p: Response({"answer": p, "code": 500})),
    "service fails every other POST": service(
        lambda d, p: Response("oops", 500) if d.odd(p) else Response({"answer": d.answer(p)})
    ),
    "agent's every write raises": agent(
        lambda d, p, results: f"Sorted: {p}" if results else paying(d, p, fault=True)
    ),
    "agent's call is written as code": agent(lambda d, p, r: f'[pay(account="{p}")]'),
    "agent goes blank every other time": agent(lambda d, p, r: "" if d.odd(p) else d.answer(p)),
    "agent's write returns an error": agent(
        lambda d, p, results: "Done" if results else paying(d, p, fault="returned")
    ),
    "agent goes blank": agent(lambda d, p, results: ""),
    "agent with unmarked tools goes blank": agent(lambda d, p, results: "", marked=False),
    "agent's call leaks as text": agent(
        lambda d, p, r: f'<tool_call>{{"name": "pay", "arguments": {{"account": "{p}"}}}}'
    ),
    COPIES: log(
        lambda d, p: {"output": d.answer(p), "request_id": p, "ts": "2026-06-01T10:00:00.123456"}
    ),
    "log is of a cache": log(lambda d, p: {"output": d.answer(p), "metadata": {"cache_hit": True}}),
    "log has unfinished replies": log(lambda d, p: {"model": "m", "response": p, "done": False}),
}
# These vary, as much on one day as on the next.
UNSTEADY = {
    "function's start_time": function(
        lambda d, p: {"messages": said(d.answer(p)), "start_time": "09:00" if d.odd(p) else "15:00"}
    ),
    "function's item_id": function(lambda d, p: said(d.answer(p))[0] | {"item_id": 5 + d.odd(p)}),
    "agent pays again after a time-out": agent(pays_again),
    "agent with unmarked tools pays or not": agent(
        lambda d, p, r: "Done" if r or d.odd(p) else paying(d, p), marked=False
    ),
    "log's tool_sequence": log(
        lambda d, p: {"output": d.answer(p), "tool_sequence": ["close" if d.odd(p) else "refund"]}
    ),
}


def exit_codes(check, name):
    """Of the last day's gate, of its comparison with the first day, and of the history."""
    desk = Desk(name)
    days = [check(desk) for _ in range(DAYS)]
    bundles = [day.bundle for day in days]
    assert driftlab.verify(bundles)["ok"]
    compared = driftlab.compare([bundles[0], bundles[-1]], [UNTRACKED])
    history = driftlab.history(bundles, [UNTRACKED])
    return days[-1].exit_code, EXIT_CODES[compared["verdict"]], EXIT_CODES[history["verdict"]]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_system_clears_its_gate_a_comparison_and_a_history(name):
    assert exit_codes(HEALTHY[name], name) == (0, 0, 0)


@pytest.mark.parametrize("name", STEADILY_BROKEN)
def test_a_system_that_fails_alike_every_time_clears_nothing(name):
    assert 0 not in exit_codes(STEADILY_BROKEN[name], name)


@pytest.mark.parametrize("name", UNSTEADY)
def test_a_system_that_varies_fails_its_gate_and_its_history_is_not_cleared(name):
    gate, _, history = exit_codes(UNSTEADY[name], name)
    assert gate == 1 and history != 0


# Copies count once, and one sound reply a case is enough for a comparison.
@pytest.mark.parametrize("name", sorted({*STEADILY_BROKEN, *UNSTEADY} - {COPIES}))
def test_a_broken_system_is_not_cleared_against_the_healthy_one(name):
    healthy = HEALTHY[name.replace("'", " ").split()[0]](Desk(name))
    broken = (STEADILY_BROKEN | UNSTEADY)[name](Desk(name))
    assert EXIT_CODES[driftlab.compare([healthy.bundle, broken.bundle], [UNTRACKED])["verdict"]]
