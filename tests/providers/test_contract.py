"""What every HTTP provider promises, checked against loopback servers."""

import base64
import gzip
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate

import pytest

from driftlab.core import credentials
from driftlab.core.errors import (
    DriftlabError,
    FatalProviderError,
    ProviderError,
    TransientError,
    UnreachableError,
)
from driftlab.core.records import Message, Request, Token, Usage
from driftlab.protocols.replies import read_reply
from driftlab.providers import _connections
from tests.providers.support import KEY, ask, configured, question
from tests.standins.chat_server import Response, error
from tests.standins.ollama_server import free_port
from tests.standins.vendors import VENDORS, loopback_tls

AWKWARD = 'Cost ${amount} {"a":1} é 日本 😀 \ud83d \\ud83d \x00\u2028\n'


@pytest.fixture(params=VENDORS)
def endpoint(request, stand_in):
    return stand_in(request.param)


def failure(endpoint, answer, **settings):
    """The error that `answer` causes, which must take exactly one send."""
    provider = endpoint.opened(**settings)
    endpoint.answer = answer
    before = len(endpoint.calls)
    with pytest.raises(ProviderError) as caught:
        ask(provider)
    assert len(endpoint.calls) == before + 1
    assert "\n" not in str(caught.value)
    return caught.value


def leaves(value, name=None):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in leaves(item, key)]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, name)]
    return [(name, value)]


def test_the_server_receives_the_recorded_bytes_once_for_each_send(endpoint):
    provider = endpoint.opened(
        params={"top_k": 5} if endpoint.name in ("ollama", "anthropic", "gemini") else {"stop": "x"}
    )
    request = provider.prepare(question(AWKWARD, system="Be brief."))

    provider.send(request)
    provider.send(request)

    assert [call.body for call in endpoint.calls] == [request.body.encode()] * 2
    assert endpoint.calls[0].path.partition("?")[0].endswith(request.path)
    values = [value for _, value in leaves(endpoint.calls[0].json)]
    assert AWKWARD in values
    assert "Be brief." in values
    assert 5 in values or "x" in values


def test_opening_makes_no_inference_call_and_gives_steady_facts(endpoint):
    facts = endpoint.provider().open()

    assert facts == endpoint.provider().open()
    assert facts["endpoint"] == endpoint.url
    assert not endpoint.calls


def test_preparing_needs_no_key_and_no_server(endpoint, monkeypatch):
    with_key = endpoint.provider().prepare(question())
    monkeypatch.delenv(endpoint.vendor.key_variable)

    assert endpoint.provider().prepare(question()) == with_key
    assert not endpoint.server.requests


def test_a_setting_is_sent_if_and_only_if_it_is_set(endpoint):
    provider = endpoint.provider()
    bare = question(temperature=None)
    without = set(leaves(json.loads(provider.prepare(bare).body)))

    for setting, value in {"temperature": 0, "seed": 0, "top_p": 0.5, "logprobs": 3}.items():
        request = replace(bare, **{setting: value})
        if setting in provider.unsupported:
            with pytest.raises(DriftlabError, match=f"{setting}=null"):
                provider.prepare(request)
        else:
            added = set(leaves(json.loads(provider.prepare(request).body))) - without
            assert value in [item for _, item in added]
    assert None not in [value for _, value in without]


def test_the_request_hash_covers_the_model_and_every_turn(endpoint):
    turns = (Message("user", "1"), Message("assistant", "2"), Message("user", "3"))
    variants = [turns, turns[2:], (Message("system", "0"), *turns)]
    hashes = {
        endpoint.provider(model=model).prepare(Request(messages, max_tokens=8)).hash
        for model in ("one", "two")
        for messages in variants
    }
    assert len(hashes) == 6


@pytest.mark.parametrize("name", ["temperature", "max_tokens", "model", "messages", "stream", "n"])
def test_params_cannot_override_what_driftlab_sets(endpoint, name):
    with pytest.raises(DriftlabError, match=r"provider\.params cannot hold"):
        endpoint.provider(params={name: 2}).prepare(question(temperature=None))


def test_the_response_is_kept_exactly_and_read_in_full(endpoint):
    body = json.dumps(endpoint.vendor.body("é?") | {"new_field": 1}, indent=1, ensure_ascii=False)
    sent = body.encode().replace(b"?", b"\xff")
    headers = {"X-Request-Id": "r1", "X-Cache": "HIT", "Set-Cookie": "session=1"}
    endpoint.answer = Response(gzip.compress(sent), headers=headers | {"Content-Encoding": "gzip"})
    provider = endpoint.opened()

    raw = provider.send(provider.prepare(question()))
    reply = read_reply(provider.reply_format, raw)

    assert raw.body.encode("utf-8", "surrogateescape") == sent
    assert (raw.http_status, raw.headers) == (200, {"x-request-id": "r1", "x-cache": "HIT"})
    assert (reply.text, reply.empty_reason, reply.truncated) == ("é\udcff", None, False)
    assert (reply.served_model, replace(reply.usage, cached_tokens=None)) == ("served", Usage(7, 3))
    assert reply.finish_reason in ("stop", "end_turn", "STOP")
    assert reply.response_id == (None if endpoint.name == "ollama" else "id-1")
    if "logprobs" not in provider.unsupported:
        assert reply.tokens == (Token("A", -0.25, (("A", -0.25), ("B", -1.5))),)
    ask(provider)
    assert "cookie" not in endpoint.calls[-1].headers


def test_cut_and_blank_replies_are_marked(endpoint):
    provider = endpoint.opened()
    endpoint.answer = Response(endpoint.vendor.body("Half a", cut=True))
    assert ask(provider).truncated
    endpoint.answer = Response(endpoint.vendor.body(" \n"))
    assert ask(provider).empty_reason == "blank"


@pytest.mark.parametrize("body", ["{}", "<html>Sign in</html>", '{"error": {"message": "no"}}'])
def test_a_200_with_no_reply_fails_with_the_body_kept(endpoint, body):
    problem = failure(endpoint, Response(body))
    assert (type(problem), problem.http_status, problem.body) == (ProviderError, 200, body)


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_rate_limits_and_server_errors_are_transient_and_not_resent(endpoint, status):
    problem = failure(endpoint, Response("busy", status, {"Retry-After": "7"}))
    assert type(problem) is TransientError
    assert (problem.http_status, problem.body, problem.retry_after_s) == (status, "busy", 7)


def test_retry_after_may_be_a_date(endpoint):
    later = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < failure(endpoint, Response("", 429, {"Retry-After": later})).retry_after_s <= 1000


@pytest.mark.parametrize(
    "answer",
    [Response(drop=True), Response("{", headers={"Content-Encoding": "gzip"})],
    ids=["dropped", "garbled"],
)
def test_a_broken_connection_is_transient_and_the_next_send_works(endpoint, answer):
    assert type(failure(endpoint, answer)) is TransientError
    provider = endpoint.opened()
    with pytest.raises(TransientError):
        ask(provider)
    endpoint.answer = Response(endpoint.vendor.body("A"))
    assert ask(provider).text == "A"


def test_a_slow_server_times_out(endpoint):
    ask(endpoint.opened())  # the stand-in loads its rules
    problem = failure(endpoint, Response(delay_s=60), timeout_s=1)
    assert type(problem) is TransientError
    assert "provider.timeout_s" in str(problem)


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        (error(401, "Bad key"), "_API_KEY"),
        (error(404, "No such model"), "provider.model"),
        (error(402, "Pay up"), "quota"),
        (error(400, "`temperature` is deprecated for this model."), "temperature=null"),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "too long for the model"),
        (Response("", 307, {"Location": "/elsewhere"}), "base_url at /elsewhere"),
    ],
    ids=["key", "model", "quota", "parameter", "context", "redirect"],
)
def test_a_lasting_fault_stops_the_run_with_its_fix(endpoint, answer, fix):
    problem = failure(endpoint, answer)
    assert isinstance(problem, FatalProviderError)
    assert fix in str(problem)
    assert problem.http_status == answer.status
    assert not any("elsewhere" in request.path for request in endpoint.server.requests)


def test_an_unexplained_400_fails_only_its_trial(endpoint):
    assert type(failure(endpoint, error(400, "Something went wrong"))) is ProviderError


def test_a_response_over_the_size_limit_fails_with_its_start_kept(endpoint, monkeypatch):
    monkeypatch.setattr(_connections, "MAX_RESPONSE_BYTES", 2**20)
    problem = failure(endpoint, Response(endpoint.vendor.body("x" * 2**20)))
    assert type(problem) is ProviderError
    assert "limit of 1 MiB" in str(problem)
    assert 0 < len(problem.body) < 10_000


def test_a_server_that_is_not_there_is_unreachable(endpoint):
    with pytest.raises(UnreachableError, match=r"127\.0\.0\.1"):
        ask(endpoint.opened(base_url=f"https://127.0.0.1:{free_port()}"))


def test_nothing_is_sent_past_an_untrusted_certificate(endpoint, tmp_path, monkeypatch):
    loopback_tls(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))

    with pytest.raises(FatalProviderError, match="SSL_CERT_FILE"):
        ask(endpoint.opened())
    assert not endpoint.server.requests


def test_the_key_signs_the_call_and_is_redacted_where_a_server_echoes_it(endpoint):
    def echo(request):
        return error(401, f"{'.' * 280} {request.headers[endpoint.vendor.key_header]}")

    problem = failure(endpoint, echo)

    secret = endpoint.calls[0].headers[endpoint.vendor.key_header].removeprefix("Bearer ")
    assert (secret == KEY) != (endpoint.name == "watsonx")  # which signs with a token
    assert secret[:8] not in str(problem)
    assert secret not in credentials.redact(problem.body)
    assert credentials.redact(KEY) == credentials.REDACTED


def test_a_key_with_a_line_break_is_refused_without_being_shown(endpoint, monkeypatch):
    monkeypatch.setenv(endpoint.vendor.key_variable, "first-half\nsecond-half")
    with pytest.raises(DriftlabError, match=endpoint.vendor.key_variable) as caught:
        endpoint.provider().check()
    assert "half" not in str(caught.value)


def test_credentials_in_the_base_url_are_used_but_never_recorded(endpoint, caplog):
    caplog.set_level("DEBUG")
    url = endpoint.url.replace("://", "://me:pass%40word1@") + "/?token=query-secret"
    provider = endpoint.provider(base_url=url)

    facts = provider.open()
    request = provider.prepare(question())
    provider.send(request)

    [call] = endpoint.calls
    assert call.path.endswith("token=query-secret")
    assert call.headers["authorization"] == "Basic " + base64.b64encode(b"me:pass@word1").decode()
    assert facts["endpoint"] == endpoint.url
    for secret in ("word1", "query-secret"):
        assert secret not in f"{facts} {request} {caplog.text}"
        assert secret not in credentials.redact(url)


@pytest.mark.parametrize("url", ["localhost:8000", "me:hunter2@localhost", "http://", "ftp://x"])
def test_a_malformed_base_url_is_refused_before_any_call(endpoint, url):
    with pytest.raises(DriftlabError, match=r"provider\.base_url") as caught:
        endpoint.provider(base_url=url).check()
    assert "hunter2" not in str(caught.value)


def test_the_requested_concurrency_is_reached_on_reused_connections(endpoint):
    threads = 256 if endpoint.name == "openai" else 8
    all_there = threading.Barrier(threads, timeout=60)

    def answer(request):
        all_there.wait()
        return Response(endpoint.vendor.body("A"))

    endpoint.answer = answer
    provider = endpoint.opened()
    with ThreadPoolExecutor(threads, initializer=provider.prepare_thread) as pool:
        texts = list(pool.map(lambda _: ask(provider).text, range(2 * threads)))

    assert texts == ["A"] * 2 * threads
    assert endpoint.server.peak_in_flight == threads
    assert endpoint.server.connections <= threads + 1  # one more for setting up


def test_closing_does_not_wait_for_a_call_in_flight(endpoint):
    arrived, release = threading.Event(), threading.Event()

    def answer(request):
        arrived.set()
        release.wait(60)
        return Response(drop=True)

    endpoint.answer = answer
    provider = endpoint.opened()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(ask, provider)
        assert arrived.wait(60)
        provider.close()
        release.set()
        assert isinstance(call.exception(), ProviderError)


@pytest.mark.parametrize("name", ["openai", "watsonx", "anthropic", "gemini"])
def test_a_missing_key_is_named_before_any_call(name):
    with pytest.raises(DriftlabError, match=f"needs {VENDORS[name].key_variable}"):
        configured(name).check()


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("watsonx", "ibm_watsonx_ai"),
        ("anthropic", "anthropic"),
        ("local", "transformers"),
    ],
)
def test_a_missing_extra_gives_the_install_command(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DriftlabError, match=rf"pip install .*\[{name}\]"):
        configured(name).check()


def test_importing_providers_imports_no_sdk():
    modules = ", ".join(f"driftlab.providers.{n}" for n in {*VENDORS, "local"} - {"azure"})
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    sdks = {"openai", "anthropic", "google.genai", "ibm_watsonx_ai", "torch", "transformers"}
    assert not sdks.intersection(loaded)
