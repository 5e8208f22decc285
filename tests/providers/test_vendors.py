"""What is particular to one HTTP provider."""

import json
from contextlib import closing
from functools import partial

import pytest

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError, FatalProviderError, ProviderError, TransientError
from driftlab.providers import openai as openai_provider
from tests.providers.support import KEY, ask, configured, question
from tests.standins.chat_server import ChatServer, Response, error
from tests.standins.vendors import set_up_response
from tests.standins.watsonx_sign_in import watsonx_error


def body_of(provider, request=None):
    return json.loads(provider.prepare(request or question()).body)


def headers_sent(**settings):
    with (
        ChatServer() as server,
        closing(configured("openai", base_url=server.url, **settings)) as p,
    ):
        p.open()
        ask(p)
    [request] = server.requests
    return request.headers


def gemini_429(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "12.5s"}]
    return error(429, "You exceeded your current quota", details=details)


@pytest.mark.parametrize(
    ("name", "answer", "fix"),
    [
        ("openai", error(429, "Out", type="insufficient_quota"), "quota"),
        ("openai", error(400, "Unsupported value", param="seed"), "seed=null"),
        ("openai", error(400, "No 'max_completion_tokens'"), "field=max_tokens"),
        ("openai", error(400, "Bad reasoning_effort"), "provider.params.reasoning_effort"),
        ("openai", error(400, "This model's maximum context length is 8"), "too long"),
        ("openai", error(400, "x is not a valid model ID"), "provider.model"),
        ("openai", Response({"detail": [{"loc": ["body", "seed"], "msg": "x"}]}, 422), "seed=null"),
        ("azure", error(404, "Missing", code="DeploymentNotFound"), "deployment's name"),
        (
            "anthropic",
            error(429, "Out", details={"error_code": "enforced_spend_limit_reached"}),
            "quota",
        ),
        ("gemini", gemini_429("GenerateRequestsPerDayPerProject"), "quota"),
        ("gemini", error(400, "API key not valid. Please pass a valid API key."), "GEMINI_API_KEY"),
        ("gemini", error(400, "Logprobs is not enabled for this model"), "logprobs=null"),
        ("watsonx", watsonx_error(403, "token_quota_reached", "Rejected"), "quota"),
        ("watsonx", watsonx_error(404, "model_not_supported", "No"), "provider.model"),
    ],
)
def test_each_vendors_way_of_reporting_a_lasting_fault_stops_the_run(stand_in, name, answer, fix):
    endpoint = stand_in(name)
    endpoint.answer = answer
    settings = {} if name == "anthropic" else {"seed": 1, "logprobs": 2}
    with pytest.raises(FatalProviderError) as caught:
        ask(endpoint.opened(), question(**settings))
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    ("name", "answer", "wait"),
    [
        ("gemini", gemini_429("GenerateRequestsPerMinutePerProject"), 12.5),
        ("openai", error(429, "Slow", headers={"retry-after-ms": "250", "retry-after": "1"}), 0.25),
        ("openai", error(429, "Slow", headers={"retry-after": "nan"}), None),
        ("ollama", Response({"error": "timeout exceeded: context deadline exceeded"}, 500), None),
    ],
)
def test_each_vendors_wait_hint_is_read(stand_in, name, answer, wait):
    endpoint = stand_in(name)
    endpoint.answer = answer
    with pytest.raises(TransientError) as caught:
        ask(endpoint.opened())
    assert caught.value.retry_after_s == wait


def test_a_server_that_says_not_to_retry_is_believed(stand_in):
    endpoint = stand_in("openai")
    endpoint.answer = error(500, "No", headers={"x-should-retry": "false"})
    with pytest.raises(ProviderError) as caught:
        ask(endpoint.opened())
    assert type(caught.value) is ProviderError


def test_a_custom_server_needs_no_key_and_never_gets_the_admin_key(monkeypatch):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    assert "authorization" not in headers_sent()


def test_another_variable_can_hold_the_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    assert headers_sent(api_key_env="GATEWAY_KEY")["authorization"] == f"Bearer {KEY}"
    assert KEY not in credentials.redact(KEY)


def test_a_key_crosses_a_network_unencrypted_only_when_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(openai_provider.OpenAI, "_withholds_key", lambda self: False)
    assert "authorization" in headers_sent()
    monkeypatch.setattr(openai_provider, "is_loopback", lambda host: False)
    assert "authorization" not in headers_sent()
    assert "authorization" in headers_sent(api_key_env="OPENAI_API_KEY")


def test_the_base_url_falls_back_to_the_environment(stand_in, monkeypatch):
    endpoint = stand_in("openai")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    assert ask(endpoint.opened(base_url=None)).text == "A"


def test_the_token_cap_goes_by_the_name_that_the_host_honours():
    local = {"base_url": "http://127.0.0.1:1/v1"}
    assert body_of(configured("openai"))["max_completion_tokens"] == 16
    assert body_of(configured("openai", **local))["max_tokens"] == 16
    chosen = configured("openai", **local, max_tokens_field="max_completion_tokens")
    assert "max_tokens" not in body_of(chosen)


def test_fields_for_the_default_model_do_not_follow_a_change_of_model():
    assert body_of(configured("openai"))["reasoning_effort"] == "none"
    assert "reasoning_effort" not in body_of(configured("openai", model="other"))
    low = configured("openai", params={"reasoning_effort": "low"})
    assert body_of(low)["reasoning_effort"] == "low"


def test_azure_addresses_the_deployment_and_reads_a_filtered_prompt_as_empty(stand_in):
    endpoint = stand_in("azure")
    endpoint.answer = error(400, "The prompt was filtered", code="content_filter", param="prompt")

    reply = ask(endpoint.opened(model="prod", api_version="2024-10-21"))

    assert reply.empty_reason == "blocked: The prompt was filtered"
    [call] = endpoint.calls
    assert call.path == "/openai/deployments/prod/chat/completions?api-version=2024-10-21"


def test_ollama_gets_each_parameter_where_it_reads_it_and_may_not_truncate():
    params = {"num_ctx": 8192, "think": False, "options": {"newer": 1}}
    body = body_of(configured("ollama", params=params))
    assert body["options"] == {"temperature": 0, "num_predict": 16, "num_ctx": 8192, "newer": 1}
    assert [body[name] for name in ("think", "truncate", "shift", "stream")] == [False] * 4


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ollama", {"response_format": {}}),
        ("ollama", {"truncate": True}),
        ("ollama", {"options": {"seed": 1}}),
        ("gemini", {"generation_config": {"candidate_count": 2}}),
        ("watsonx", {"decoding_method": "greedy"}),
        ("watsonx", {"project_id": "other"}),
        ("openai", {"frequency_penalty": float("nan")}),
        ("local", {"repetition_penalty": 1.1}),
        ("local", {"top_k": 0}),
    ],
)
def test_params_that_would_be_ignored_or_would_clash_are_refused(name, params):
    with pytest.raises(DriftlabError, match=r"provider\.params"):
        configured(name, params=params).prepare(question())


def test_ollama_can_be_left_its_own_choice_of_shift(stand_in):
    endpoint = stand_in("ollama")
    ask(endpoint.opened(params={"shift": None}))
    assert "shift" not in endpoint.calls[0].json
    assert endpoint.calls[0].json["truncate"] is False


def test_ollama_records_the_digest_of_a_model_named_without_its_tag(stand_in):
    facts = stand_in("ollama").provider(model="small").open()
    assert (facts["server_version"], facts["model_digest"]) == ("0.24.0", "d1")


def test_an_ollama_too_old_to_honour_a_field_is_refused(stand_in):
    endpoint = stand_in("ollama")
    endpoint.set_up = partial(set_up_response, ollama_version="0.12.5")
    with pytest.raises(FatalProviderError, match=r"Upgrade to 0\.12\.6"):
        endpoint.opened()
    endpoint.set_up = partial(set_up_response, ollama_version="0.12.6")
    with pytest.raises(FatalProviderError, match="ignores logprobs"):
        ask(endpoint.opened(), question(logprobs=1))
    assert not endpoint.calls


def test_a_provider_that_cannot_unload_says_so():
    provider = configured("openai")
    assert not provider.can_unload
    with pytest.raises(DriftlabError, match="cannot unload"):
        provider.unload()


def test_anthropic_gets_its_api_version_and_a_top_level_system_prompt(stand_in):
    endpoint = stand_in("anthropic")
    provider = endpoint.provider()
    facts = provider.open()
    ask(provider, question("Hi", system="Be brief."))
    [call] = endpoint.calls
    assert call.headers["anthropic-version"] == facts["api_version"] == "2023-06-01"
    assert call.json["system"] == "Be brief."
    assert call.json["messages"] == [{"role": "user", "content": "Hi"}]


def test_anthropics_newer_api_version_is_sent_no_sampling_setting(stand_in):
    endpoint = stand_in("anthropic")
    provider = endpoint.opened(api_version="2026-10-21")
    with pytest.raises(DriftlabError, match="api_version=2023-06-01, or set temperature=null"):
        provider.prepare(question())
    ask(provider, question(temperature=None))
    assert endpoint.calls[0].headers["anthropic-version"] == "2026-10-21"


@pytest.mark.parametrize(
    ("settings", "fix"), [({"max_tokens": None}, "Set it to a number"), ({"top_p": 1}, "not both")]
)
def test_anthropic_refuses_what_its_api_would(settings, fix):
    with pytest.raises(DriftlabError, match=fix):
        configured("anthropic").prepare(question(**settings))


@pytest.mark.parametrize(
    "model", ["gemini-3.5-flash-lite", "gemini-3.10-flash", "gemini-4-neon", "gemini-flash-latest"]
)
def test_gemini_models_that_ignore_temperature_are_not_sent_one(model):
    provider = configured("gemini", model=model)
    with pytest.raises(DriftlabError, match="temperature=null"):
        provider.prepare(question())
    assert body_of(provider, question(temperature=None))["generationConfig"] == {
        "maxOutputTokens": 16
    }


def test_gemini_params_go_where_the_api_reads_them():
    params = {"thinking_config": {"thinkingBudget": 0}, "safety_settings": []}
    body = body_of(configured("gemini", params=params))
    assert body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": 0}
    assert body["safetySettings"] == []


def test_gemini_is_not_continued_or_rerouted_by_its_sdk(stand_in, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_API_KEY", "another-services-key")
    endpoint = stand_in("gemini")
    body = endpoint.vendor.body("Half")
    body["candidates"][0] |= {"finishReason": "CONTINUATION", "continuationToken": "bW9yZQ=="}
    endpoint.answer = Response(body)

    assert ask(endpoint.opened()).truncated

    [call] = endpoint.server.requests
    assert call.path == "/v1/models/gemini-3.1-flash-lite:generateContent"
    assert call.headers["x-goog-api-key"] == KEY
