"""Prices, `cost_usd` and `max_cost_usd`."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError, Observer
from driftlab.core.records import Usage
from driftlab.protocols.prices import find_price, listed_cost
from tests.providers.support import configured
from tests.runner.agent_support import LOOK, in_steps, run_agent
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.vendors import anthropic_body, responses_body
from tests.support import UNTRACKED, endpoint, run_on, run_with, trace

PRICE = "provider.price.input=2", "provider.price.output=1000"
EACH = (10 * 2 + 100 * 1000) / 1e6  # of a `full` reply


def full(request, delay_s=0.0):
    usage = {"prompt_tokens": 10, "completion_tokens": 100}
    return Response(completion("A", model="m", usage=usage), delay_s=delay_s)


def test_cached_and_reasoning_tokens_and_warm_ups_are_priced():
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 30},
    }
    settings = *PRICE, "provider.price.cached_input=0.5", "warmup=1"
    outcome = run_with(lambda request: Response(completion("A", usage=usage)), *settings)
    each = (600 * 2 + 400 * 0.5 + 50 * 1000) / 1e6
    assert outcome.summary["metrics"]["cost_usd"] == pytest.approx(6 * each)
    assert trace(outcome.bundle)[0]["cost_usd"] == pytest.approx(each)
    assert driftlab.verify([outcome.bundle])["ok"]


def test_reasoning_that_only_the_total_counts_is_paid_for_and_zeros_are_no_count():
    def cost(prompt, reply, total):
        usage = {"prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": total}
        outcome = run_with(lambda request: Response(completion("A", usage=usage)), *PRICE)
        return outcome.summary["metrics"]["cost_usd"]

    assert cost(10, 5, 110) == pytest.approx(5 * EACH) and cost(0, 0, 0) is None


def test_each_step_has_its_cost():
    line = trace(run_agent(in_steps([LOOK, "Hi"]), *PRICE).bundle)[0]
    costs = [step["cost_usd"] for step in line["steps"] if "reply" in step]
    assert costs == pytest.approx([20e-6, 1020e-6]) and line["cost_usd"] == pytest.approx(
        sum(costs)
    )


def test_a_listed_price_is_recorded_with_its_date_and_an_unknown_cost_is_null():
    outcome = run_with(full, "provider.model=gpt-4o-mini", "provider.price.vendor=openai")
    price = json.loads((outcome.bundle / "run.json").read_text())["price"]
    assert price["source"].startswith("genai-prices") and re.fullmatch(r"[\d-]{10}", price["date"])
    assert outcome.summary["metrics"]["cost_usd"] == pytest.approx(
        5 * (10 * 0.15 + 100 * 0.6) / 1e6
    )
    unreported = run_with(lambda request: Response(completion("A", usage=None)), *PRICE)
    for summary in (run_with(full).summary, unreported.summary):
        assert (
            summary["metrics"]["cost_usd"] is None
            and "price" in summary["null_reasons"]["cost_usd"]
        )


def test_long_prompts_and_cache_writes_have_their_own_rates():
    price = find_price(None, "claude-sonnet-4-5", "https://api.anthropic.com", {})
    assert price.of(Usage(300_000, 0)) == pytest.approx(6 * price.of(Usage(100_000, 0)))
    assert price.of(Usage(1000, 0, cache_write_tokens=1000)) == pytest.approx(
        1.25 * price.of(Usage(1000, 0))
    )


def listed(usage, *overrides, model="gpt-5.4", **fields):
    """A run whose every reply reports this usage, at OpenAI's list price."""
    body = partial(completion, "A", model=model, usage=usage, **fields)
    settings = f"provider.model={model}", "provider.price.vendor=openai", *overrides
    return run_with(lambda request: Response(body()), *settings)


def test_a_call_is_priced_at_the_tier_that_its_response_names_or_else_its_request():
    def cost(*overrides, **fields):
        outcome = listed({"prompt_tokens": 1000, "completion_tokens": 100}, *overrides, **fields)
        assert driftlab.verify([outcome.bundle])["ok"]
        return outcome.summary["metrics"]["cost_usd"]

    standard, asked = cost(), "provider.params.service_tier=priority"
    assert cost(service_tier="priority") == cost(asked) == pytest.approx(2 * standard)
    assert cost(service_tier="flex") == pytest.approx(standard / 2)
    assert cost(asked, service_tier="default") == standard


@pytest.mark.parametrize("own", [[], ["provider.price.cached_input=0.1"]])
def test_the_cap_holds_where_only_the_responses_name_a_dearer_tier(own):
    usage = {"prompt_tokens": 10, "completion_tokens": 500}
    settings = "max_tokens=500", "max_cost_usd=0.05", "repeats=20", "concurrency=8"
    outcome = listed(usage, *settings, *own, service_tier="priority")
    assert outcome.exit_code == 3
    assert 0.02 < sum(line["cost_usd"] for line in trace(outcome.bundle)) <= 0.05


def test_the_searches_of_a_response_are_priced():
    search = {
        "id": "1",
        "status": "completed",
        "queries": [],
        "action": {"type": "search", "query": "q"},
    }

    def cost(*kinds):
        listing = find_price(None, "gpt-5", "https://api.openai.com/v1", {}).listing
        body = responses_body("A", before=[search | {"type": kind} for kind in kinds])
        return listed_cost(listing, "responses", json.dumps(body), Usage(1, 1))

    assert cost("web_search_call", "web_search_call") - cost() == pytest.approx(0.02)
    assert cost("file_search_call") - cost() == pytest.approx(0.0025)


def test_anthropics_fast_mode_and_one_hour_cache_writes_cost_more():
    def cost(params, **counts):
        price = find_price(None, "claude-opus-4-8", "https://api.anthropic.com", params)
        body = anthropic_body("A") | {"usage": {"input_tokens": 0, "output_tokens": 0, **counts}}
        found = listed_cost(price.listing, "anthropic", json.dumps(body), Usage(0, 0))
        assert found <= price.max_cost(1000, 0)
        return found

    plain = cost({}, input_tokens=1000)
    assert cost({"speed": "fast"}, input_tokens=1000) >= 2 * plain
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 0}}
    assert cost({}, cache_creation_input_tokens=1000, **hour) == pytest.approx(2 * plain)


def test_openais_cache_writes_cost_more_than_plain_input():
    def cost(**details):
        usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
        return listed(usage, model="gpt-5.6-terra").summary["metrics"]["cost_usd"]

    assert cost(cache_write_tokens=1000) == pytest.approx(1.25 * cost())


@pytest.mark.parametrize(
    ("address", "model", "vendor"),
    [
        (None, "gpt-4o-mini", "openai"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", "groq"),
        ("https://llm.example.com/v1", "gpt-4o-mini", None),
    ],
)
def test_the_price_is_that_of_the_address_which_is_called(monkeypatch, address, model, vendor):
    if address:
        monkeypatch.setenv("OPENAI_BASE_URL", address)
    price = find_price(None, model, *configured("openai", model=model).billed_at())
    assert (price and price.listing.vendor) == vendor


class Notes(Observer):
    said = ""

    def note(self, message):
        self.said += message


def test_a_dry_run_gives_a_cost_that_the_run_stays_under():
    with ChatServer(full) as server:
        settings = *endpoint(server), *PRICE, "task.prompt=Hi", "max_tokens=100", "repeats=5"
        driftlab.run([*settings, "dry_run=true"], observer=(notes := Notes()))
    assert 5 * EACH <= float(re.search(r"at most \$([\d.]+\d)", notes.said)[1]) <= 5.2 * EACH


def test_the_cap_holds_for_a_whole_sweep_with_calls_in_flight_and_across_a_resume():
    with ChatServer(lambda request: full(request, 0.02)) as server:
        settings = *endpoint(server), *PRICE, "task.prompt=Hi", "max_tokens=100", UNTRACKED
        jobs = "seed=1,2,3", "repeats=8", "concurrency=8", "max_cost_usd=1.25"
        outcomes = driftlab.run([*settings, *jobs], sweep=True)
        assert [outcome.exit_code for outcome in outcomes] == [0, 3, 3]
        assert len(server.requests) == 12 and "max_cost_usd" in outcomes[1].error
        for run in ("runs", outcomes[2].bundle):
            with pytest.raises(DriftlabError, match=r"\$1.20 is spent"):
                driftlab.resume(run)
        assert driftlab.resume("runs", ["max_cost_usd=2"]).exit_code == 3
        assert len(server.requests) == 19
        assert driftlab.resume("runs", ["max_cost_usd=3"]).exit_code == 0
        assert len(server.requests) == 24 and not list(Path("runs").glob(".sweep*"))


def test_a_refused_call_is_free_and_a_dropped_one_counts_in_full():
    settings = *PRICE, "max_tokens=100", "max_cost_usd=0.55"
    assert (
        run_with(lambda r: full(r) if r.number % 2 else error(503, "Busy."), *settings).exit_code
        == 0
    )
    with ChatServer(lambda r: full(r) if r.number % 2 == 0 else Response(drop=True)) as server:
        assert run_on(server, *settings).exit_code == 3 and len(server.requests) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["max_cost_usd=1"], "cannot be enforced: no price is listed for m"),
        ([*PRICE, "max_cost_usd=1", "max_tokens=null"], "set max_tokens"),
        ([*PRICE, "max_cost_usd=0.01"], "One call may cost"),
        (["provider.price.input=1"], "set both"),
        ([*PRICE, "provider.price.input=-1"], "Give US dollars"),
        (["provider.price.inptu=1"], "provider.price takes input"),
    ],
)
def test_a_cap_that_cannot_hold_and_a_bad_price_are_refused(settings, message):
    with ChatServer() as server, pytest.raises(DriftlabError, match=message):
        run_on(server, *settings)
    assert not server.requests
