"""Whole commands on a real model, in-process and behind a real Ollama."""

import json

import pytest

import driftlab
from tests.standins.ollama_server import real_ollama
from tests.support import UNTRACKED, bundles, cli, trace

pytestmark = pytest.mark.model


def test_a_small_demo_measures_the_local_model_alone_and_under_load():
    small = ["task=sql,prompt", "task.limit=2", "repeats=2", "max_tokens=8", UNTRACKED]
    outcomes = driftlab.run(["experiment=demo", *small])
    alone = [o.summary for o in outcomes if o.labels["concurrency"] == 1]
    loaded = [o.summary for o in outcomes if o.labels["concurrency"] > 1]

    assert [summary["metrics"]["agreement"] for summary in alone] == [1, 1]
    assert [summary["metrics"]["semantic_similarity"] for summary in alone] == pytest.approx(
        [1, 1], abs=1e-4
    )
    assert [summary["peak_in_flight"] for summary in loaded] == [4, 4]
    assert driftlab.verify(["runs"])["ok"]


def test_the_shipped_agent_calls_a_tool_and_answers_from_its_result():
    small = ["task.limit=1", "repeats=2", "temperature=0", UNTRACKED]
    (outcome,) = driftlab.run(["experiment=agent", *small])
    first = trace(outcome.bundle)[0]

    assert first["actions"] == [["get_account", '{"account_id":"A-100"}']]
    assert (
        outcome.summary["metrics"]["accuracy"] == outcome.summary["metrics"]["path_agreement"] == 1
    )
    assert driftlab.verify(["runs"])["ok"]


@pytest.mark.server
def test_a_sweep_on_real_ollama_is_recorded_logged_and_compared():
    with real_ollama(parallel=4) as ollama:
        target = [
            "provider=ollama",
            f"provider.base_url={ollama.url}",
            f"provider.model={ollama.model}",
        ]
        done = cli(
            "run", "-m", *target, "task.limit=2", "repeats=4", "max_tokens=16", "concurrency=1,4"
        )
    assert done.returncode == 0, done.stderr
    assert "driftlab ui" in done.stdout
    backend = json.loads((bundles()[0] / "run.json").read_text())["backend"]
    assert backend["server_version"] and backend["model_digest"]
    compared = driftlab.compare(["runs"], [UNTRACKED])["comparisons"][0]
    assert compared["inputs"] == "Only `concurrency` changed."
