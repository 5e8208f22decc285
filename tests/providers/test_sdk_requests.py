"""driftlab's address and headers match those that each vendor's real SDK sends."""

import ssl

import httpx
import pytest

from tests.providers.support import KEY, ask
from tests.standins.chat_server import Response

MESSAGES = [{"role": "user", "content": "Hello"}]


def assert_same_address_and_headers(endpoint, ignored=()):
    ours, theirs = endpoint.calls

    def headers(call):
        left_out = ("content-length", "x-stainless-", *ignored)
        return {name: text for name, text in call.headers.items() if not name.startswith(left_out)}

    assert (ours.method, ours.path, headers(ours)) == (theirs.method, theirs.path, headers(theirs))
    assert not any(name.startswith("x-stainless-") for name in ours.headers)


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "p-1", "OPENAI_ADMIN_KEY": "not-for-chat"},
        {"OPENAI_CUSTOM_HEADERS": "X-Team: risk\nauthorization: Bearer for-the-gateway"},
    ],
)
def test_openai(stand_in, monkeypatch, variables):
    import openai

    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    endpoint = stand_in("openai")
    provider = endpoint.opened()
    ask(provider)
    with openai.OpenAI() as sdk:
        sdk.chat.completions.create(model=provider.model, messages=MESSAGES)
    assert_same_address_and_headers(endpoint, ignored=("user-agent",))


@pytest.mark.parametrize(
    ("variable", "model", "path"),
    [
        ("AZURE_OPENAI_API_KEY", "prod", ""),
        ("AZURE_OPENAI_API_KEY", "a/b c:d?", "/gateway"),
        ("AZURE_OPENAI_API_KEY", "prod", "/deployments/other"),
        ("AZURE_OPENAI_AD_TOKEN", "prod", ""),
    ],
)
def test_azure(stand_in, monkeypatch, variable, model, path):
    import openai

    endpoint = stand_in("azure")
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: risk\napi-key: for-the-gateway")
    provider = endpoint.opened(model=model, base_url=endpoint.url + path)
    ask(provider)
    with openai.AzureOpenAI(
        azure_endpoint=endpoint.url + path, api_version=provider.api_version
    ) as sdk:
        sdk.chat.completions.create(model=model, messages=MESSAGES)
    assert_same_address_and_headers(endpoint, ignored=("user-agent",))


def test_anthropic(stand_in, monkeypatch):
    import anthropic

    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: risk")
    endpoint = stand_in("anthropic")
    provider = endpoint.opened()
    ask(provider)
    with anthropic.Anthropic(default_headers={"anthropic-version": provider.api_version}) as sdk:
        sdk.messages.create(model=provider.model, messages=MESSAGES, max_tokens=16)
    assert_same_address_and_headers(endpoint)


@pytest.mark.parametrize(
    ("model", "version", "path"),
    [("gemini-3.1-flash-lite", "v1", ""), ("tunedModels/mine", "v1beta", "/gateway")],
)
def test_gemini(stand_in, model, version, path):
    from google import genai

    endpoint = stand_in("gemini")
    ask(endpoint.opened(model=model, api_version=version, base_url=endpoint.url + path))
    options = {"base_url": endpoint.url + path, "api_version": version}
    with genai.Client(http_options=options) as sdk:
        sdk.models.generate_content(model=model, contents="Hello")
    # These two name the client library.
    assert_same_address_and_headers(endpoint, ignored=("user-agent", "x-goog-api-client"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "target"), [("m", {"model_id": "m"}), ("deployment/d-1", {"deployment_id": "d-1"})]
)
def test_watsonx(stand_in, certificate, model, target):
    from ibm_watsonx_ai import APIClient, Credentials
    from ibm_watsonx_ai.foundation_models import ModelInference

    endpoint = stand_in("watsonx")
    url, token = endpoint.url, Response({"access_token": endpoint.sign_in.issue()})
    endpoint.set_up = lambda request: token
    ask(endpoint.opened(model=model))
    with httpx.Client(verify=ssl.create_default_context(cafile=certificate[0])) as http:
        sdk = APIClient(
            Credentials(url=url, platform_url=url, auth_url=f"{url}/identity/token", api_key=KEY),
            project_id="project-1",
            httpx_client=http,
            async_httpx_client=httpx.AsyncClient(transport=httpx.AsyncBaseTransport()),
            scope_validation=False,
        )
        ModelInference(**target, api_client=sdk, validate=False, max_retries=0).chat(MESSAGES)
    assert_same_address_and_headers(endpoint)


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini"])
def test_without_a_key_no_placeholder_is_sent(stand_in, monkeypatch, name):
    endpoint = stand_in(name)
    monkeypatch.delenv(endpoint.vendor.key_variable)
    ask(endpoint.opened())
    assert not endpoint.calls[0].headers.keys() & {"authorization", "x-api-key", "x-goog-api-key"}
