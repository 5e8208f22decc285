"""The local provider, judged against transformers' own generation."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from driftlab.core.errors import FatalProviderError, ProviderError
from driftlab.protocols.replies import read_reply
from tests.providers.support import ask, configured, question

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = ["<end>", *"abcdefghijklmno"]
CONTEXT = 64
PROMPTS = ["a", "b c d e f g h", "o n m", "k k j i h g f e d c b a"]


def save_tiny(folder, kind="llama"):
    """A random model whose tokens are letters."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "o"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(
        folder
    )
    shared = {"vocab_size": len(WORDS), "eos_token_id": 0, "hidden_size": 32}
    shared |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    if kind == "t5":
        config = transformers.T5Config(
            **shared,
            num_decoder_layers=2,
            d_ff=64,
            decoder_start_token_id=1,
            initializer_factor=5.0,
        )
        network = transformers.T5ForConditionalGeneration(config)
    else:
        config = transformers.AutoConfig.for_model(
            kind,
            **shared,
            bos_token_id=0,
            intermediate_size=64,
            max_position_embeddings=CONTEXT,
            initializer_range=0.3,
        )
        network = transformers.AutoModelForCausalLM.from_config(config)
    network.save_pretrained(folder)
    return network.eval()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    save_tiny(folder)
    return folder


@pytest.fixture
def local():
    with ExitStack() as stack:

        def opened(model, **settings):
            settings = {"model": str(model), "dtype": "float32", "device": "cpu"} | settings
            provider = stack.enter_context(closing(configured("local", **settings)))
            provider.open()
            return provider

        yield opened


@pytest.fixture
def together(local, monkeypatch):
    """Replies to requests that share one batch, however slowly their threads start."""

    def run(model, requests, **settings):
        provider = local(model, max_batch_size=len(requests), **settings)
        with monkeypatch.context() as patch, ThreadPoolExecutor(len(requests)) as pool:
            patch.setattr("driftlab.providers.local._batcher._BATCH_WINDOW_S", 0.5)
            raws = list(pool.map(provider.send, map(provider.prepare, requests)))
        assert {json.loads(raw.body)["batch_size"] for raw in raws} == {len(requests)}
        return [read_reply(provider.reply_format, raw) for raw in raws]

    return run


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_a_padded_batch_says_what_transformers_says_to_each_prompt(kind, tmp_path, together):
    network = save_tiny(tmp_path, kind)
    caps = [3, 12, 7, 12]
    expected = []
    for prompt, cap in zip(PROMPTS, caps, strict=True):
        ids = torch.tensor([[WORDS.index(word) for word in prompt.split()]])
        output = network.generate(ids, max_new_tokens=cap, do_sample=False, pad_token_id=0)
        new = output[0, 1 if kind == "t5" else ids.shape[1] :]
        expected.append(" ".join(WORDS[token] for token in new if token))

    requests = [question(p, max_tokens=cap) for p, cap in zip(PROMPTS, caps, strict=True)]
    replies = together(tmp_path, requests)

    assert len(set(expected)) > 2
    assert [reply.text for reply in replies] == expected
    for reply, prompt, cap in zip(replies, PROMPTS, caps, strict=True):
        assert reply.usage.input_tokens == len(prompt.split())
        assert reply.truncated == (reply.usage.output_tokens == cap)


def test_each_row_of_a_batch_samples_by_its_own_settings(tiny, local, together):
    requests = [
        question("a b", temperature=0, seed=1),
        question("a b", temperature=2, seed=1),
        question("a b", temperature=2, seed=2),
        question("a b", temperature=2, seed=2, top_p=1e-6),
    ]
    alone = [ask(local(tiny), request).text for request in requests]

    assert [reply.text for reply in together(tiny, requests)] == alone
    assert len(set(alone[:3])) == 3
    assert alone[3] == alone[0]
    assert ask(local(tiny, params={"top_k": 1}), requests[1]).text == alone[0]


def test_without_a_seed_each_call_samples_afresh(tiny, local):
    provider = local(tiny)
    replies = [ask(provider, question("a", temperature=5)) for _ in range(12)]
    assert len({reply.text for reply in replies}) > 1
    assert len({reply.response_id for reply in replies}) == 12


def test_log_probabilities_are_the_models_own(tmp_path, local):
    network = save_tiny(tmp_path)
    expected = network(torch.tensor([[1, 2]])).logits[0, -1].log_softmax(-1).topk(3)

    first = ask(local(tmp_path), question("a b", logprobs=3)).tokens[0]

    assert [word for word, _ in first.top] == [WORDS[token] for token in expected.indices]
    assert [score for _, score in first.top] == pytest.approx(expected.values.tolist(), abs=1e-4)
    assert (first.text, first.logprob) == first.top[0]


def test_the_models_own_sampling_defaults_do_not_apply(tiny, tmp_path, local):
    copy = shutil.copytree(tiny, tmp_path / "copy")
    defaults = {"do_sample": True, "top_k": 1, "repetition_penalty": 9.0, "max_new_tokens": 1}
    (copy / "generation_config.json").write_text(json.dumps(defaults | {"eos_token_id": 0}))
    request = question("a b", temperature=2, seed=1)
    assert ask(local(copy), request).text == ask(local(tiny), request).text


def test_a_prompt_is_never_cut_to_fit(tiny, local):
    provider = local(tiny)
    with pytest.raises(FatalProviderError, match=f"{CONTEXT} tokens"):
        ask(provider, question("a " * CONTEXT))
    reply = ask(provider, question("a " * (CONTEXT - 1), max_tokens=None))
    assert (reply.usage.input_tokens, reply.truncated) == (CONTEXT - 1, True)


def test_a_model_is_loaded_once_until_its_files_change(tmp_path, local, monkeypatch):
    from driftlab.providers.local import _model

    loads, load = [], _model._load
    monkeypatch.setattr(_model, "_load", lambda *args: loads.append(args) or load(*args))
    save_tiny(tmp_path)
    before = local(tmp_path).open()
    assert local(tmp_path).open() == before
    assert len(loads) == 1

    save_tiny(tmp_path, "gpt2")
    assert local(tmp_path).open()["model_digest"] != before["model_digest"]


def test_a_model_that_cannot_be_loaded_as_it_is_gives_one_line(tiny, tmp_path, local):
    with pytest.raises(FatalProviderError, match=r"Cannot load the model .* provider\.model must"):
        local(tmp_path)
    with pytest.raises(FatalProviderError, match=r"provider\.device=abacus"):
        local(tiny, device="abacus")
    headless = shutil.copytree(tiny, tmp_path / "headless")
    transformers.AutoModel.from_pretrained(tiny).save_pretrained(headless)
    with pytest.raises(FatalProviderError, match="no weights for lm_head"):
        local(headless)


def test_a_closed_provider_fails_a_call_instead_of_hanging(tiny, local):
    provider = local(tiny)
    provider.close()
    with pytest.raises(ProviderError, match="closed"):
        ask(provider)


@pytest.mark.parametrize("rows", [1, 5, 64])
def test_the_widened_product_is_within_one_rounding_of_the_stock_one(rows):
    from driftlab.providers.local._kernels import speed_up

    torch.manual_seed(0)
    layer = torch.nn.Linear(600, 4000, dtype=torch.bfloat16)
    values = torch.randn(1, rows, 600, dtype=torch.bfloat16)
    stock = layer(values)

    speed_up(layer)

    torch.testing.assert_close(layer(values), stock, rtol=2**-7, atol=1e-5)


@pytest.mark.model
def test_the_default_model_answers_in_silence():
    code = """
import logging
from tests.providers.support import ask, configured, question
logging.basicConfig(level=logging.INFO)
provider = configured("local")
facts = provider.open()
reply = ask(provider, question("What is the capital of France?"))
print(facts["dtype"], len(facts["model_digest"]), reply.finish_reason, reply.text)
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout == "bfloat16 40 stop The capital of France is Paris.\n"
