import copy
import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftlab.core.errors import ProviderError
from driftlab.core.records import RawResponse, Reply, Token, Usage
from driftlab.protocols.replies import read_reply
from tests.standins.chat_server import completion
from tests.standins.vendors import VENDORS, anthropic_body, gemini_body, ollama_body, watsonx_body

FORMATS = [name for name in VENDORS if name != "azure"]
BUDGET = "reasoning used up the token budget"


def read(reply_format, body):
    return read_reply(reply_format, RawResponse(json.dumps(body)))


def openai_message(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


def gemini_ended(finish):
    return {"candidates": [{"content": {"parts": [{"text": "A"}]}, "finishReason": finish}]}


def test_only_a_natural_end_or_the_token_limit_gives_gemini_an_answer():
    from google.genai.types import FinishReason

    answered = set()
    for finish in [*(reason.value for reason in FinishReason), "NOT_YET_INVENTED"]:
        with suppress(ProviderError):
            if not read("gemini", gemini_ended(finish)).empty_reason:
                answered.add(finish)
    assert answered == {"STOP", "MAX_TOKENS", "CONTINUATION", "FINISH_REASON_UNSPECIFIED"}


def test_every_field_of_a_chat_completion_is_read():
    body = completion(
        " Hi\n",
        id="c1",
        created=1700000000,
        model="m",
        fingerprint="fp",
        logprobs=[("Hi", -1, [("Yo", -2), ("Hi", -1), ("never", None)])],
        provider="Upstream",
    )
    assert read("openai", body) == Reply(
        " Hi\n",
        served_model="m",
        fingerprint="fp",
        upstream="Upstream",
        response_id="c1",
        created="1700000000",
        finish_reason="stop",
        usage=Usage(10, 1),
        tokens=(Token("Hi", -1.0, (("Hi", -1.0), ("Yo", -2.0))),),
    )


def test_what_a_server_does_not_report_is_none():
    body = openai_message(None, content="A") | {"system_fingerprint": "", "usage": {}}
    assert read("openai", body) == Reply("A")


def test_one_unreadable_token_drops_them_all():
    body = completion("AB", logprobs=[("A", float("nan"), []), ("B", -1, [])])
    assert read("openai", body).tokens is None


def test_watsonx_keeps_the_model_version_and_warnings():
    extra = {"model_version": "3.3", "system": {"warnings": [{"message": "Cap set to 1024"}]}}
    reply = read("watsonx", watsonx_body("A") | extra)
    assert (reply.served_model, reply.notices) == ("served@3.3", ("Cap set to 1024",))


def test_reasoning_is_not_part_of_the_text():
    blocks = [{"type": "thinking", "thinking": "Hm"}, *anthropic_body("A")["content"] * 2]
    assert read("anthropic", anthropic_body("") | {"content": blocks}).text == "AA"
    body = gemini_body("A")
    body["candidates"][0]["content"]["parts"].insert(0, {"text": "Hm", "thought": True})
    body["usageMetadata"]["thoughtsTokenCount"] = 10
    reply = read("gemini", body)
    assert (reply.text, reply.usage) == ("A", Usage(7, 13, reasoning_tokens=10))


@pytest.mark.parametrize(
    ("reply_format", "body", "reason"),
    [
        ("openai", openai_message(content=None), "blank"),
        ("openai", openai_message(content=None, refusal="I can't"), "refused: I can't"),
        ("openai", openai_message("content_filter", content="Half"), "blocked: content_filter"),
        ("openai", openai_message("length", content="", reasoning_content="Hm"), BUDGET),
        ("openai", openai_message("length", content="<think>Hm"), BUDGET),
        ("openai", openai_message(content="<think>Hm</think>\n"), "reasoning with no answer"),
        ("openai", openai_message(content="<think>Hm</think>A"), None),
        ("openai", openai_message(content="Reasoning opens with <think>"), None),
        ("openai", {"error": {"message": "max_tokens or model output limit was reached"}}, BUDGET),
        ("anthropic", anthropic_body("No") | {"stop_reason": "refusal"}, "refused"),
        (
            "anthropic",
            anthropic_body("{") | {"stop_reason": "schema_enforcement_failed"},
            "unfinished: schema_enforcement_failed",
        ),
        (
            "anthropic",
            anthropic_body("A") | {"stop_reason": "pause_turn"},
            "unfinished: pause_turn",
        ),
        ("gemini", gemini_ended("MALFORMED_RESPONSE"), "unfinished: MALFORMED_RESPONSE"),
        ("gemini", gemini_ended("OTHER"), "unfinished: OTHER"),
        ("gemini", gemini_ended("ESCALATION"), "blocked: ESCALATION"),
        ("openai", openai_message("eos_token", content="A"), None),
        (
            "openai",
            {"choices": [{"message": {"content": "A"}, "native_finish_reason": "RECITATION"}]},
            "blocked: RECITATION",
        ),
        ("anthropic", {"content": [{"type": "thinking"}], "stop_reason": "max_tokens"}, BUDGET),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "blocked: SAFETY"),
        ("gemini", {"candidates": [{"finishReason": "RECITATION"}]}, "blocked: RECITATION"),
        (
            "gemini",
            {
                "candidates": [{"finishReason": "MAX_TOKENS"}],
                "usageMetadata": {"thoughtsTokenCount": 9},
            },
            BUDGET,
        ),
        ("ollama", ollama_body("", cut=True) | {"message": {"thinking": "Hm"}}, BUDGET),
    ],
)
def test_a_reply_without_an_answer_is_empty_with_its_reason(reply_format, body, reason):
    assert read(reply_format, body).empty_reason == reason


def test_plain_text_is_its_own_reply():
    assert read_reply("text", RawResponse("{}")) == Reply("{}")
    assert read_reply("text", RawResponse("\u200b ")).empty_reason == "blank"


@pytest.mark.parametrize(
    ("reply_format", "body"),
    [
        ("ollama", ollama_body("la la la") | {"done": False}),
        ("openai", completion("Half", finish_reason="error")),
        ("openai", completion("A") | {"error": {"message": "Upstream failed"}}),
        ("openai", {"choices": completion("A")["choices"] * 2}),
        ("openai", completion("A") | {"choices": [{"message": {"content": 5}}]}),
        ("watsonx", {"errors": [{"message": "No"}]}),
        ("unheard-of", completion("A")),
    ],
)
def test_an_unfinished_or_faulty_response_is_not_a_reply(reply_format, body):
    with pytest.raises(ProviderError) as caught:
        read(reply_format, body)
    assert caught.value.body == json.dumps(body)


@pytest.mark.parametrize("reply_format", FORMATS)
@pytest.mark.parametrize("body", ["", "null", "[" * 100_000, "9" * 5000, "\udcff"], ids=len)
def test_a_body_that_is_no_json_object_is_a_provider_error(reply_format, body):
    with pytest.raises(ProviderError):
        read_reply(reply_format, RawResponse(body))


def places(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield (*path, key)
        if isinstance(value[key], dict | list):
            yield from places(value[key], (*path, key))


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["message", "code", "text", "type"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("reply_format", FORMATS)
@given(junk=ANY_JSON)
def test_junk_anywhere_gives_a_well_formed_reply_or_a_provider_error(reply_format, junk):
    good = VENDORS[reply_format].body("A") | {"error": None, "warnings": None}
    for *parents, key in places(good):
        body = holder = copy.deepcopy(good)
        for parent in parents:
            holder = holder[parent]
        holder[key] = junk
        try:
            reply = read(reply_format, body)
        except ProviderError as problem:
            assert problem.body == json.dumps(body)
        else:
            assert reply.text.strip() or reply.empty_reason
            json.dumps(asdict(reply), allow_nan=False)


def test_reading_replies_imports_no_provider():
    code = "import sys, driftlab.protocols.replies; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"driftlab.providers", "httpx2", "openai"}.intersection(loaded)
