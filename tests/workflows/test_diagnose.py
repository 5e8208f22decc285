import json

import pytest

import driftlab
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.planted import CAUSES, Planted
from tests.support import UNTRACKED, cases_file, cli, endpoint


def diagnose(respond, *overrides):
    with ChatServer(respond) as server:
        result = driftlab.diagnose([*endpoint(server), UNTRACKED, cases_file(8), *overrides])
    assert result["calls"] == len(server.requests) <= result["budget"] <= 400
    return result


def causes(result):
    return [finding["cause"] for finding in result["findings"]]


@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_cause_is_named_with_its_counts_a_test_and_a_remedy(cause):
    found = {f["cause"]: f for f in diagnose(Planted([cause]).respond)["findings"]}
    # Thread timing decides which call gets which draw, so a second cause can appear by chance.
    assert len(found) <= (2 if cause in ("sampling", "unexplained") else 1)
    assert found[cause]["evidence"].startswith("Consistent with")
    assert found[cause]["counts"] and found[cause]["remedy"]
    assert found[cause]["test"]["p_value"] <= 0.05


def test_remedies_in_our_hands_are_tried_on_fresh_calls():
    result = diagnose(Planted(["concurrency", "prompt_cache"], cache_size=1).respond)
    assert sorted(causes(result)) == ["concurrency", "prompt_cache"]
    for finding in result["findings"]:
        (tried,) = finding["tried"]
        assert tried["settings"] == {"concurrency": 1, "warmup": 1, "order": "grouped"}
        assert tried["agreement_before"] < tried["agreement_after"] == 1
    assert driftlab.verify(["runs"])["ok"]


def test_a_missing_seed_is_found_and_a_seed_confirmed():
    result = diagnose(
        lambda r: str(r.json.get("seed", r.number % 7)), "temperature=0.7", "seed=null"
    )
    (finding,) = result["findings"]
    assert (finding["cause"], finding["tried"][0]["settings"]) == ("sampling", {"seed": 42})
    assert finding["tried"][0]["confirmed"]


def test_the_servers_own_switch_finds_a_cache_that_was_already_warm():
    def respond(request):
        text = "warm" if request.json.get("cache_prompt", True) else "cold"
        return Response(completion(text, fingerprint="b7000-abc1234"))

    (finding,) = diagnose(respond)["findings"]
    assert finding["cause"] == "prompt_cache"
    assert "cache_prompt=false" in finding["remedy"]


def test_a_server_that_rejects_log_probabilities_is_still_diagnosed():
    rejected = error(400, "logprobs is not supported", param="logprobs")
    result = diagnose(lambda r: rejected if r.json.get("logprobs") else "A", "max_calls=120")
    assert (causes(result), result["budget"]) == ([], 120)
    assert "sampling" in result["untested"]
    assert driftlab.verify(["runs"])["ok"]


def test_a_stable_endpoint_prints_its_budget_first_and_no_findings():
    with ChatServer() as server:
        done = cli("diagnose", *endpoint(server), "task.prompt=Hi", UNTRACKED, "--json")
    assert (done.returncode, json.loads(done.stdout)["findings"]) == (0, [])
    assert done.stderr.startswith("Call budget: at most 130 calls")


def test_a_diagnosis_costs_what_all_its_experiments_do():
    price = "provider.price.input=1000000", "provider.price.output=0"
    found = diagnose(lambda request: "A", "diagnose.budget=50", *price)
    assert found["cost_usd"] == found["calls"] * completion("A")["usage"]["prompt_tokens"]


def test_an_endpoint_that_says_nothing_is_not_called_stable():
    assert diagnose(lambda request: "", "diagnose.budget=50")["verdict"] == "not_measurable"


def test_a_remedy_is_not_confirmed_on_replayed_replies():
    def respond(request):
        if "seed" in request.json:
            return Response(completion("A"), headers={"X-Cache": "HIT"})
        return str(request.number % 7)

    (finding,) = diagnose(respond, "temperature=0.7", "seed=null")["findings"]
    assert (finding["tried"][0]["agreement_after"], finding["tried"][0]["confirmed"]) == (1, False)
