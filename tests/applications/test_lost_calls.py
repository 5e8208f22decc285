"""Time limits, retries, and runs that were interrupted."""

import asyncio
import threading
from itertools import count
from pathlib import Path

import openai
import pytest

import driftlab
from driftlab import DriftlabError
from tests.applications.support import measure, run_in_worker
from tests.runner.agent_support import LOOK, agent_settings, pay, tools_file
from tests.standins.agent_model import AgentModel
from tests.standins.bank_tools import ledger_lines
from tests.standins.chat_server import ChatServer, error
from tests.support import ROOT, UNTRACKED, bundles, cli, endpoint, lines, run_with, trace

PROMPTS = [f"Question {number}" for number in range(6)]
NO_WAIT = {"backoff_s": 0}


def raising_at(number, exception):
    calls = count(1)

    def answer(prompt):
        answer.calls = next(calls)
        if answer.calls == number:
            raise exception
        return prompt

    return answer


def test_a_late_function_fails_its_trial_and_is_called_again_only_on_request():
    calls, release = count(), threading.Event()

    def answer(prompt):
        return release.wait() if next(calls) % 4 == 0 else prompt

    failed = measure(answer, provider={"timeout_s": 0.3})
    retried = measure(answer, repeats=3, provider={"timeout_s": 0.3, "retry_on": ["timeout"]})
    release.set()
    assert failed.verdict == "incomplete"
    assert "provider.retry_on=[timeout]" in trace(failed.bundle)[0]["error"]
    assert retried.verdict == "no_drift_observed"


def test_a_late_coroutine_is_cancelled():
    cancelled = threading.Event()

    async def answer(prompt):
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    assert measure(answer, provider={"timeout_s": 0.05}).summary["trials"]["failed"] == 4
    assert cancelled.wait(60)


def test_the_time_limit_holds_in_another_interpreter():
    source = "import time\ndef answer(prompt): time.sleep(600)"
    assert run_in_worker(source, "provider.timeout_s=0.05").summary["trials"]["failed"] == 3


@pytest.mark.parametrize("retry_on", [[], ["RateLimitError"], [openai.APIStatusError]])
def test_an_sdks_rate_limit_suggests_retry_on_which_retries_it_on_record(retry_on):
    with ChatServer(lambda r: "Yes" if r.number else error(429, "Slow down")) as server:
        chat = openai.OpenAI(base_url=server.url, api_key="none", max_retries=0).chat.completions

        def answer(messages):
            return chat.create(model="m", messages=messages)

        outcome = measure(answer, provider={"retry_on": retry_on}, retry=NO_WAIT)
    first = trace(outcome.bundle)[0]
    if retry_on:
        assert outcome.verdict == "no_drift_observed"
        assert "RateLimitError" in first["attempts"][0]["error"]
    else:
        assert "provider.retry_on=[RateLimitError]" in first["error"]


def test_a_function_that_always_raises_stops_early_with_its_traceback():
    def answer(prompt):
        return {}["missing"]

    outcome = measure(answer, repeats=100)
    assert outcome.verdict == "error" and '{}["missing"]' in outcome.error
    assert len(trace(outcome.bundle)) <= 10


def test_an_interrupted_measure_is_reported_as_it_stands_and_can_be_finished():
    answer, settings = raising_at(51, KeyboardInterrupt), {"repeats": 10}
    with pytest.raises(KeyboardInterrupt, match="resume="):
        measure(answer, PROMPTS, **settings)
    (bundle,) = bundles()

    tables = driftlab.load([bundle])
    assert len(tables.trials) == 50 and list(tables.runs.verdict) == ["incomplete"]
    driftlab.report([bundle], "review")
    assert "10 of 60 trials are not made yet" in Path("review/report.html").read_text()
    with pytest.raises(DriftlabError, match="resume="):
        driftlab.resume(bundle)
    with pytest.raises(DriftlabError, match="repeats was 10"):
        measure(answer, PROMPTS, resume=bundle, repeats=20)
    with pytest.raises(DriftlabError):
        measure(answer, PROMPTS[::2], resume=bundle, **settings)

    finished = measure(answer, PROMPTS, resume=bundle, **settings)
    assert (finished.verdict, finished.bundle, answer.calls) == ("no_drift_observed", bundle, 61)


def test_resuming_with_the_same_arguments_makes_only_the_failed_call():
    Path("cases.csv").write_text("prompt\nOne\nTwo\n")
    answer = raising_at(3, TimeoutError)
    settings = {"gate": {"markdown": "out/summary.md"}, "output_dir": "kept"}
    first = measure(answer, "cases.csv", **settings)
    assert first.verdict == "incomplete"
    assert measure(answer, "cases.csv", resume=first, **settings).verdict == "no_drift_observed"
    assert answer.calls == 9


def test_a_late_tool_is_a_failed_call_that_the_model_hears_of():
    Path("slow_tools.py").write_text("import time\ndef balance(): time.sleep(5)")
    tools = tools_file([{"name": "balance", "function": "slow_tools:balance", "timeout_s": 0.05}])
    model = AgentModel(lambda heard: heard.results[0] if heard.results else LOOK)
    outcome = run_with(model, "task=agent", tools, "task.prompt=Hi", "repeats=2")
    assert "did not return within 0.05 s" in trace(outcome.bundle)[0]["response"]


def test_a_trial_that_was_killed_inside_a_write_is_replaced_on_request_and_both_are_kept():
    model = AgentModel(lambda heard: "Paid." if heard.results else pay(5))
    Path("die-in-pay").touch()
    with ChatServer(model) as server:
        settings = *endpoint(server), *agent_settings(), UNTRACKED, "repeats=3"
        assert cli("run", *settings, env={"PYTHONPATH": str(ROOT)}).returncode == -9
        (bundle,) = bundles()
        assert driftlab.resume(bundle).verdict == "incomplete" and len(ledger_lines()) == 3
        result = cli("resume", bundle, "--replace-cut-off", env={"PYTHONPATH": str(ROOT)})
    assert result.returncode == 0 and "New trials took the place of" in result.stdout
    assert "which had called pay(" in result.stdout
    assert len(ledger_lines()) == 4 and len(trace(bundle)) == 3
    (replaced,) = lines(bundle / "replaced.jsonl")
    assert replaced["error"] and driftlab.verify([bundle])["ok"]
