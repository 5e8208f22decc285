"""Each HTTP provider's wire format, for a `ChatServer` to speak."""

import ssl
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

import trustme

from tests.standins import vendor_rules as rules
from tests.standins.chat_server import Response, completion, logprob_entries
from tests.standins.watsonx_sign_in import jwt

TOKENS = [("A", -0.25, [("B", -1.5), ("A", -0.25)])]


def openai_body(text, cut=False):
    finish = "length" if cut else "stop"
    body = completion(text, id="id-1", model="served", finish_reason=finish, logprobs=TOKENS)
    return body | {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def responses_body(text, cut=False, *, before=(), **fields):
    """A response that OpenAI's SDK accepts. `before` are the items that precede its message."""
    from openai.types.responses import Response as SdkResponse

    logprobs = [
        entry
        | {"bytes": [], "top_logprobs": [top | {"bytes": []} for top in entry["top_logprobs"]]}
        for entry in logprob_entries(TOKENS)
    ]
    said = {"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}
    status = "incomplete" if cut else "completed"
    message = {
        "type": "message",
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "status": status,
    }
    body = {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1_790_000_000,
        "model": "served",
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [*before, *[message | {"content": [said]}] * (text is not None)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 7,
            "input_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
            "output_tokens": 3,
            "output_tokens_details": {"reasoning_tokens": 1},
            "total_tokens": 10,
        },
        **fields,
    }
    SdkResponse.model_validate(body)
    return body


def watsonx_body(text, cut=False):
    body = openai_body(text, cut)
    return body | {"model_id": body.pop("model")}


def anthropic_body(text, cut=False):
    return {
        "id": "id-1",
        "type": "message",
        "model": "served",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "max_tokens" if cut else "end_turn",
        "usage": {"input_tokens": 4, "cache_read_input_tokens": 3, "output_tokens": 3},
    }


def gemini_body(text, cut=False):
    def scored(token, logprob):
        return {"token": token, "logProbability": logprob}

    candidate = {
        "content": {"role": "model", "parts": [{"text": text}]},
        "finishReason": "MAX_TOKENS" if cut else "STOP",
        "logprobsResult": {
            "chosenCandidates": [scored(token, logprob) for token, logprob, _ in TOKENS],
            "topCandidates": [{"candidates": [scored(*o) for o in top]} for *_, top in TOKENS],
        },
    }
    return {
        "responseId": "id-1",
        "modelVersion": "served",
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3},
    }


def ollama_body(text, cut=False):
    return {
        "model": "served",
        "created_at": "2026-12-01T10:00:00.5Z",
        "message": {"role": "assistant", "content": text},
        "done": True,
        "done_reason": "length" if cut else "stop",
        "prompt_eval_count": 7,
        "eval_count": 3,
        "logprobs": logprob_entries(TOKENS),
    }


class Vendor(NamedTuple):
    body: Callable[..., dict]
    route: str  # how the path of an inference call ends
    key_variable: str
    key_header: str = "authorization"
    base_path: str = ""
    rules: Callable[..., Iterator[str]] = rules.openai  # yields each that a request breaks


VENDORS = {
    "openai": Vendor(openai_body, "/v1/chat/completions", "OPENAI_API_KEY", base_path="/v1"),
    "azure": Vendor(
        openai_body, "/chat/completions", "AZURE_OPENAI_API_KEY", "api-key", rules=rules.azure
    ),
    "ollama": Vendor(ollama_body, "/api/chat", "OLLAMA_API_KEY", rules=rules.ollama),
    "watsonx": Vendor(watsonx_body, "/text/chat", "WATSONX_API_KEY", rules=rules.watsonx),
    "anthropic": Vendor(anthropic_body, "/v1/messages", "ANTHROPIC_API_KEY", rules=rules.anthropic),
    "gemini": Vendor(
        gemini_body, ":generateContent", "GEMINI_API_KEY", "x-goog-api-key", rules=rules.gemini
    ),
}


def with_responses_api(vendor):
    return vendor._replace(body=responses_body, route="/responses", rules=rules.responses)


URL_VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
    "ollama": "OLLAMA_BASE_URL",
    "watsonx": "WATSONX_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}


def set_up_response(request, *, token_life_s=3600, ollama_version="0.24.0"):
    """The answer to a request that is not an inference call."""
    match request.path.partition("?")[0]:
        case "/identity/token":
            return Response({"access_token": jwt(token_life_s, request.number)})
        case "/api/version":
            return Response({"version": ollama_version})
        case "/api/tags":
            return Response({"models": [{"name": "small:latest", "digest": "d1"}]})
    return Response({"error": "no such route"}, 404)


def loopback_tls(authority_file):
    """A server context for 127.0.0.1. A client trusts it if SSL_CERT_FILE is `authority_file`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(str(authority_file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


def anthropic_mcp_body(*calls):
    """A response for which Anthropic called these tools of an MCP server, each a name and input."""
    body = anthropic_body("Done.")
    for name, given in reversed(calls):
        id_ = uuid.uuid4().hex
        use = {
            "type": "mcp_tool_use",
            "id": id_,
            "name": name,
            "server_name": "bank",
            "input": given,
        }
        body["content"][:0] = use, {"type": "mcp_tool_result", "tool_use_id": id_, "content": []}
    return body
