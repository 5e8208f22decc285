"""Each provider as shipped, from the command to the bundle, under its vendor's rules."""

import json
from pathlib import Path
from typing import get_args

import pytest

import driftlab
from driftlab.core.errors import FatalProviderError
from tests.providers.support import ask, configured, question, run_at
from tests.standins.chat_server import Response
from tests.standins.vendor_rules import GEMINI_REROUTED
from tests.standins.vendors import VENDORS


@pytest.mark.parametrize("name", VENDORS)
def test_the_shipped_default_is_accepted_served_as_named_and_verifies(stand_in, name):
    endpoint = stand_in(name)
    model = configured(name).model
    body = json.dumps(endpoint.vendor.body("A"))
    body = body.replace('"served"', json.dumps(GEMINI_REROUTED.get(model, model)))
    endpoint.answer = lambda call: Response(
        body.replace("id-1", f"id-{call.number}").replace("00.5Z", f"00.{call.number}Z")
    )

    outcome = run_at(endpoint)

    assert (outcome.verdict, outcome.summary["trials"]["ok"]) == ("no_drift_observed", 2)
    assert [w for w in outcome.summary["warnings"] if not w.startswith("Not sent")] == []
    assert outcome.labels["temperature"] == 0
    assert driftlab.verify([outcome.bundle])["ok"]


def test_default_models_are_known_to_their_sdks_and_not_retiring():
    from anthropic._data import DEPRECATED_MODELS
    from anthropic.types import Model
    from google.genai._gaos.types.interactions import model as gemini_models
    from openai.types.shared import chat_model

    claude, gpt, gemini = (configured(name).model for name in ("anthropic", "openai", "gemini"))
    assert claude in get_args(get_args(Model)[0])
    assert claude not in DEPRECATED_MODELS
    assert gpt in get_args(chat_model.ChatModel)
    _, heading, retiring = Path(chat_model.__file__).read_text().partition("Deprecated values")
    assert heading
    assert f'"{gpt}"' not in retiring
    assert f'"{gemini}"' in Path(gemini_models.__file__).read_text()
    assert gemini not in GEMINI_REROUTED


@pytest.mark.parametrize(
    ("name", "settings", "fix"),
    [
        ("anthropic", {"model": "claude-sonnet-5"}, "temperature=null"),
        ("openai", {"model": "gpt-6-astra"}, "temperature=null"),
        ("openai", {"max_tokens_field": "max_tokens"}, "field=max_completion_tokens"),
        ("azure", {"params": {"top_k": 5}}, "provider.params.top_k"),
        ("gemini", {"params": {"min_p": 0.1}}, "provider.params.minP"),
        ("watsonx", {"params": {"min_p": 0.1}}, "provider.params.min_p"),
    ],
)
def test_what_a_vendor_refuses_stops_the_run_with_the_fix(stand_in, name, settings, fix):
    endpoint = stand_in(name)
    with pytest.raises(FatalProviderError, match=fix):
        ask(endpoint.opened(**settings))
    assert len(endpoint.broken_rules) == 1
    endpoint.broken_rules.clear()


def test_the_stand_in_refuses_a_temperature_under_anthropics_newer_version(stand_in):
    endpoint = stand_in("anthropic")
    request = endpoint.provider().prepare(question())
    with pytest.raises(FatalProviderError, match="temperature"):
        endpoint.opened(api_version="2026-10-21").send(request)
    endpoint.broken_rules.clear()
