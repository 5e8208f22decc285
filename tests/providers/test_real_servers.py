"""The providers against real Ollama and llama.cpp, which run a real model."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

import driftlab
from driftlab.core.errors import FatalProviderError
from tests.providers.support import ask, configured, question
from tests.standins.ollama_server import real_ollama, serving
from tests.support import UNTRACKED, cases_file, free_port, trace

pytestmark = [pytest.mark.server, pytest.mark.model]

CAPITAL = "What is the capital of France?"
ESSAY = "Write a long essay about rivers."


@pytest.fixture(scope="module")
def server():
    with real_ollama() as running:
        yield running


@pytest.fixture
def ollama(server):
    with closing(configured("ollama", base_url=server.url, model=server.model)) as provider:
        provider.open()
        yield provider


@pytest.fixture(scope="module")
def llama_cpp(server, tmp_path_factory):
    program = shutil.which("llama-server")
    if program is None:
        pytest.skip("llama-server is not on PATH; conda-forge has it as llama.cpp")
    gguf = max((server.models_folder / "blobs").iterdir(), key=lambda path: path.stat().st_size)
    port = free_port()
    command = [program, "-m", gguf, "--host", "127.0.0.1", "--port", str(port), "-c", "512"]
    with serving(command, port, tmp_path_factory.mktemp("llama") / "log"):
        deadline = time.monotonic() + 60
        while httpx2.get(f"http://127.0.0.1:{port}/health").status_code != 200:
            assert time.monotonic() < deadline, "llama-server did not load the model"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"


def test_ollama_answers_and_names_its_version_and_weights(ollama, server):
    facts = ollama.open()
    reply = ask(ollama, question(CAPITAL, max_tokens=12, logprobs=2))

    assert "Paris" in reply.text
    assert reply.served_model == server.model
    assert "".join(token.text for token in reply.tokens) == reply.text
    assert all(len(token.top) == 2 for token in reply.tokens)
    assert facts["server_version"][0].isdigit()
    assert len(facts["model_digest"]) == 64


def test_ollama_serves_concurrent_calls_and_marks_cut_replies(ollama):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ask(ollama, question(ESSAY, max_tokens=4)), range(4)))

    assert {(reply.truncated, reply.usage.output_tokens) for reply in replies} == {(True, 4)}


def test_a_prompt_beyond_ollamas_context_is_an_error_not_a_cut(ollama):
    with pytest.raises(FatalProviderError, match=r"too long.*num_ctx"):
        ask(ollama, question("many words " * 6000))


def test_with_shift_left_out_a_long_prompt_is_still_an_error(server):
    settings = {"base_url": server.url, "model": server.model, "params": {"shift": None}}
    with closing(configured("ollama", **settings)) as provider:
        provider.open()
        with pytest.raises(FatalProviderError, match="too long"):
            ask(provider, question("many words " * 6000))


def test_ollama_is_cold_after_unload(ollama, server):
    ask(ollama, question(CAPITAL, max_tokens=1))
    assert httpx2.get(f"{server.url}/api/ps").json()["models"]

    ollama.unload()

    assert not httpx2.get(f"{server.url}/api/ps").json()["models"]


def test_a_model_that_ollama_lacks_names_the_pull_command(server):
    with closing(configured("ollama", base_url=server.url, model="absent")) as provider:
        provider.open()
        with pytest.raises(FatalProviderError, match="ollama pull absent"):
            ask(provider)


def test_ollamas_openai_route_honours_the_token_cap(server):
    with closing(configured("openai", base_url=f"{server.url}/v1", model=server.model)) as provider:
        provider.open()
        reply = ask(provider, question(ESSAY, max_tokens=4))

    assert (reply.truncated, reply.usage.output_tokens) == (True, 4)
    assert reply.fingerprint == "fp_ollama"


def test_openai_works_with_llama_cpp(llama_cpp):
    settings = {"base_url": llama_cpp, "model": "any", "params": {"cache_prompt": False}}
    with closing(configured("openai", **settings)) as provider:
        provider.open()
        request = provider.prepare(question(ESSAY, max_tokens=4, logprobs=2))
        ask(provider, question(ESSAY, max_tokens=1))
        assert json.loads(provider.send(request).body)["timings"]["cache_n"] == 0

        reply = ask(provider, question(ESSAY, max_tokens=4, logprobs=2))
        assert (reply.truncated, len(reply.tokens)) == (True, 4)
        assert reply.fingerprint

        with pytest.raises(FatalProviderError, match="too long"):
            ask(provider, question("many words " * 600))


def test_the_responses_api_holds_a_conversation_with_both_servers(server, llama_cpp):
    cases = cases_file([{"turns": [CAPITAL, "And of Spain?"]}])
    for url in (f"{server.url}/v1", llama_cpp):
        place = ["provider=openai", f"provider.base_url={url}", f"provider.model={server.model}"]
        small = [cases, "repeats=2", "max_tokens=40", UNTRACKED]
        (outcome,) = driftlab.run([*place, "provider.api=responses", *small])

        assert outcome.summary["trials"]["ok"] == 2
        assert "Madrid" in trace(outcome.bundle)[0]["response"]
        assert driftlab.verify([outcome.bundle])["ok"]


def test_a_reply_that_is_cut_on_the_responses_api_never_passes_for_whole(server, llama_cpp):
    def cut_reply(url):
        with closing(configured("openai", base_url=url, model=server.model, api="responses")) as p:
            p.open()
            return ask(p, question(ESSAY, max_tokens=4))

    assert cut_reply(f"{server.url}/v1").truncated
    with pytest.raises(FatalProviderError, match="does not mark that"):
        cut_reply(llama_cpp)
