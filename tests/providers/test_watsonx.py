"""watsonx's platforms and its tokens, with IBM's SDK against a stand-in's sign-in services."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError, FatalProviderError, TransientError
from driftlab.providers._connections import Connections
from tests.providers.support import KEY, ask, question, run_at
from tests.standins.chat_server import Response
from tests.standins.watsonx_sign_in import USERNAME, watsonx_error
from tests.support import trace

DOWN = Response(f"Down, {KEY}", 503)


@pytest.fixture
def endpoint(stand_in):
    return stand_in("watsonx")


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock on, for the provider and the stand-in alike."""

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move


@pytest.fixture
def addressed(endpoint, monkeypatch):
    """Hands every request to the stand-in, whatever its host, and lists the URLs meant."""
    meant, exchange, here = [], Connections.exchange, httpx2.URL(endpoint.url)
    monkeypatch.setattr("driftlab.providers._connections.proxy_for", lambda url: None)

    def redirected(wire, method, url, *rest):
        meant.append(str(url.copy_with(query=None)))
        return exchange(wire, method, url.copy_with(netloc=here.netloc), *rest)

    monkeypatch.setattr(Connections, "exchange", redirected)
    return meant


def paths(endpoint):
    return [request.path.partition("?")[0] for request in endpoint.server.requests]


def tokens(endpoint):
    return [call.headers["authorization"] for call in endpoint.calls]


def test_it_signs_in_once_and_names_the_project(endpoint):
    provider = endpoint.opened()
    ask(provider)
    ask(provider)

    assert paths(endpoint) == ["/identity/token", "/ml/v1/text/chat", "/ml/v1/text/chat"]
    assert [call.json["project_id"] for call in endpoint.calls] == ["project-1"] * 2


@pytest.mark.parametrize(
    ("base", "auth_url", "sign_in"),
    [
        ("https://eu-de.ml.cloud.ibm.com", None, "https://iam.cloud.ibm.com/identity/token"),
        (
            "https://us-east-1.aws.wxai.ibm.com",
            None,
            "https://account-iam.platform.saas.ibm.com/api/2.0/apikeys/token",
        ),
        ("https://llm.aws.bank.test", None, "https://llm.aws.bank.test/identity/token"),
        ("https://bank.test:8443/laws", *["https://iam.bank.test/identity/token"] * 2),
        ("https://llm.bank.test", *["https://iam.bank.test/api/2.0/apikeys/token"] * 2),
    ],
)
def test_the_key_goes_to_the_sign_in_of_the_region_or_gateway(
    endpoint, addressed, base, auth_url, sign_in
):
    assert ask(endpoint.opened(base_url=base, auth_url=auth_url)).text == "A"
    assert addressed == [sign_in, f"{base}/ml/v1/text/chat"]


@pytest.mark.parametrize(
    ("variable", "iam", "host", "routes"),
    [
        ("WATSONX_API_KEY", False, "cpd-zen.bank.test", ["authorize"]),
        ("WATSONX_PASSWORD", True, "cpd-zen.bank.test", ["identitytoken", "validateAuth"]),
        ("WATSONX_PASSWORD", False, "cpd-zen.bank.test", ["identitytoken", "authorize"]),
        # Here the SDK would first send the password to a host that it makes up, cpd-.bank.test.
        ("WATSONX_PASSWORD", False, "aws.bank.test", ["authorize"]),
    ],
)
def test_cloud_pak_for_data_signs_in_at_its_own_host(
    endpoint, addressed, monkeypatch, variable, iam, host, routes
):
    monkeypatch.delenv("WATSONX_API_KEY")
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("WATSONX_USERNAME", USERNAME)
    endpoint.sign_in.iam = iam

    assert ask(endpoint.opened(base_url=f"https://{host}", api_key_env=variable)).text == "A"

    assert {httpx2.URL(url).host for url in addressed} == {host}
    assert [url.rpartition("/")[2] for url in addressed] == ["version", *routes, "chat"]
    assert credentials.redact(f"{KEY} {tokens(endpoint)[0]}") == "[REDACTED] Bearer [REDACTED]"


def test_a_cluster_that_hides_its_version_can_be_told_it(endpoint, monkeypatch):
    monkeypatch.setenv("WATSONX_USERNAME", USERNAME)
    endpoint.sign_in.cpd_version = None
    with pytest.raises(FatalProviderError, match="set WATSONX_CPD_VERSION"):
        endpoint.opened()
    monkeypatch.setenv("WATSONX_CPD_VERSION", "5.2")
    assert ask(endpoint.opened()).text == "A"


def test_a_refused_sign_in_names_the_variables_in_use(endpoint, monkeypatch):
    endpoint.sign_in.secret = "another"
    with pytest.raises(FatalProviderError, match="Cloud Pak for Data needs WATSONX_USERNAME"):
        endpoint.opened()
    monkeypatch.delenv("WATSONX_API_KEY")
    monkeypatch.setenv("WATSONX_PASSWORD", "pässword-1")
    with pytest.raises(DriftlabError, match="set WATSONX_USERNAME too"):
        endpoint.opened()
    monkeypatch.setenv("WATSONX_USERNAME", USERNAME)
    with pytest.raises(FatalProviderError, match="Check WATSONX_USERNAME, WATSONX_PASSWORD"):
        endpoint.opened()


def test_a_deployed_model_is_called_at_its_own_path_and_needs_no_project(endpoint, monkeypatch):
    monkeypatch.delenv("WATSONX_PROJECT_ID")
    one, two = (endpoint.opened(model=f"deployment/{name}") for name in ("d-1", "d-2"))

    assert ask(one, question(seed=7)).text == "A"

    [call] = endpoint.calls
    assert call.path.startswith("/ml/v1/deployments/d-1/text/chat?version=")
    assert (call.json["temperature"], call.json["seed"]) == (0, 7)
    assert one.prepare(question()).hash != two.prepare(question()).hash
    with pytest.raises(DriftlabError, match=r"provider\.model"):
        endpoint.provider(model="deployment/a b").prepare(question())


def test_an_old_clusters_deployment_is_sent_no_setting_that_it_cannot_apply(endpoint, monkeypatch):
    monkeypatch.setenv("WATSONX_USERNAME", USERNAME)
    endpoint.sign_in.cpd_version = "5.1.2"
    provider = endpoint.provider(model="deployment/d-1")
    assert provider.open()["server_version"] == "5.1"

    with pytest.raises(FatalProviderError, match=r"provider\.unsupported"):
        ask(provider)
    ask(provider, question(temperature=None, max_tokens=None))

    assert [list(call.json) for call in endpoint.calls] == [["messages"]]


def test_a_ready_token_is_used_as_it_is_until_it_expires(endpoint, monkeypatch):
    monkeypatch.delenv("WATSONX_API_KEY")
    monkeypatch.setenv("WATSONX_TOKEN", endpoint.sign_in.issue())
    provider = endpoint.opened()
    ask(provider)
    endpoint.sign_in.expire_all()
    with pytest.raises(FatalProviderError, match="WATSONX_TOKEN may have expired"):
        ask(provider)
    assert paths(endpoint) == ["/ml/v1/text/chat"] * 2


def test_a_token_is_renewed_once_shortly_before_it_expires(endpoint, later):
    provider = endpoint.opened()
    for seconds in (2600, 200, 10):
        later(seconds)
        ask(provider)

    first, second, third = tokens(endpoint)
    assert first != second == third
    assert credentials.redact(second) == f"Bearer {credentials.REDACTED}"


def test_a_good_token_outlasts_a_sign_in_that_is_down(endpoint, later):
    provider, working = endpoint.opened(), endpoint.set_up
    endpoint.set_up = lambda request: DOWN
    later(3000)
    assert [ask(provider).text for _ in range(3)] == ["A"] * 3
    assert paths(endpoint).count("/identity/token") == 2

    later(700)
    with pytest.raises(TransientError, match="503"):
        ask(provider)
    endpoint.set_up = working
    assert ask(provider).text == "A"
    assert len(endpoint.calls) == 4


def test_calls_that_meet_an_expired_token_share_one_renewal(endpoint):
    provider = endpoint.opened()
    endpoint.sign_in.expire_all()

    def twice(_):
        try:
            return ask(provider).text
        except TransientError:
            return ask(provider).text

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(twice, range(6))) == ["A"] * 6
    assert paths(endpoint).count("/identity/token") == 2


def test_a_401_for_an_expired_token_is_on_record_and_the_run_goes_on(endpoint):
    def answer(call):
        endpoint.sign_in.expire_all()
        return Response(endpoint.vendor.body("A"))

    endpoint.answer = answer
    outcome = run_at(endpoint, "repeats=3")

    statuses = [[a["http_status"] for a in line["attempts"]] for line in trace(outcome.bundle)]
    assert statuses == [[200], [401, 200], [401, 200]]
    assert len(endpoint.calls) == 5


def test_a_new_token_that_is_refused_too_stops_the_run(endpoint):
    endpoint.answer = watsonx_error(401, "authentication_token_expired", "Token has expired")
    outcome = run_at(endpoint)
    assert (outcome.exit_code, len(endpoint.calls), len(set(tokens(endpoint)))) == (2, 2, 2)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Response({"errorMessage": f"{KEY} could not be found"}, 400), FatalProviderError),
        (Response("<html>", 200), FatalProviderError),
        (Response({"access_token": "malformed"}), FatalProviderError),
        (DOWN, TransientError),
    ],
)
def test_a_failed_sign_in_is_one_send_and_leaves_no_record(endpoint, answer, kind):
    endpoint.set_up = lambda request: answer
    with pytest.raises(kind) as caught:
        endpoint.opened()
    assert len(endpoint.server.requests) == 1
    assert caught.value.body is None
    assert KEY not in str(caught.value)


def test_a_first_sign_in_that_is_down_is_tried_again(endpoint):
    working = endpoint.set_up
    endpoint.set_up = lambda request: DOWN if request.number < 2 else working(request)
    assert run_at(endpoint).summary["trials"]["ok"] == 2

    endpoint.set_up = lambda request: DOWN
    message = run_at(endpoint).error
    assert paths(endpoint).count("/identity/token") == 3 + 4
    assert "503" in message
    assert "WATSONX_API_KEY" not in message


def test_a_password_in_the_sign_ins_address_is_used_and_never_written(endpoint):
    address = endpoint.url.replace("://", "://me:hunter2hunter2@") + "/identity/token"
    outcome = run_at(endpoint, f"provider.auth_url={address}")

    sent = endpoint.server.requests[0].headers["authorization"]
    assert sent == f"Basic {base64.b64encode(b'me:hunter2hunter2').decode()}"
    assert outcome.summary["trials"]["ok"] == 2
    assert not any(b"hunter2" in path.read_bytes() for path in outcome.bundle.iterdir())


def test_it_needs_a_project_or_a_space_and_https(endpoint, monkeypatch):
    with pytest.raises(DriftlabError, match="https://"):
        endpoint.provider(base_url=endpoint.url.replace("https", "http")).check()
    monkeypatch.delenv("WATSONX_PROJECT_ID")
    with pytest.raises(DriftlabError, match="WATSONX_PROJECT_ID"):
        endpoint.provider().check()
    monkeypatch.setenv("WATSONX_SPACE_ID", "space-2")
    ask(endpoint.opened(space_id="space-1"))
    ask(endpoint.opened())
    assert [call.json["space_id"] for call in endpoint.calls] == ["space-1", "space-2"]
