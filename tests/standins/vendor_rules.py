"""What each vendor refuses, by its documentation and its SDK's own types.

Each function takes an inference request, and yields a reason for every rule that it breaks.
"""

import re
from functools import cache
from typing import get_type_hints
from urllib.parse import parse_qs, urlsplit

ANTHROPIC_VERSIONS = ("2023-06-01", "2026-10-21")
# Google answers these names with a model that accepts sampling settings and ignores them.
GEMINI_REROUTED = dict.fromkeys(
    ("gemini-3.5-flash", "gemini-2.5-flash", "gemini-2.5-pro", "gemini-flash-latest"),
    "gemini-3.6-flash",
)


def query(request):
    return {name: value for name, [value] in parse_qs(urlsplit(request.path).query).items()}


def _shape(body, required, known):
    yield from (f"{name} is required" for name in required if name not in body)
    yield from (f"Unknown parameter: {name}" for name in body if name not in {*required, *known})


@cache
def _openai_fields():
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase

    return {*CompletionCreateParamsBase.__annotations__, "stream"}


def openai(request):
    body = request.json
    yield from _shape(body, ("model", "messages"), _openai_fields())
    yield from _tool_names(body.get("tools", ()))
    if "top_logprobs" in body and not body.get("logprobs"):
        yield "top_logprobs needs logprobs"
    if re.match(r"gpt-[5-9]|o\d", body.get("model", "")):
        yield from (f"Unsupported parameter: {n}" for n in ("max_tokens", "n") if n in body)
        if body.get("reasoning_effort") != "none":
            for name, default in {"temperature": 1, "top_p": 1, "logprobs": False}.items():
                if body.get(name, default) != default:
                    yield f"Unsupported value: {name} while reasoning"


def azure(request):
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(-preview)?", query(request).get("api-version", "")):
        yield "api-version is required"
    if not request.headers.keys() & {"api-key", "authorization"}:
        yield "a key or a token is required"
    yield from openai(request)


def anthropic(request):
    from anthropic.types.message_create_params import MessageCreateParamsBase

    body, version = request.json, request.headers.get("anthropic-version")
    sampling = [name for name in ("temperature", "top_p", "top_k") if name in body]
    known = {*MessageCreateParamsBase.__annotations__, *sampling, "stream"}
    yield from _shape(body, ("model", "messages", "max_tokens"), known)
    if version not in ANTHROPIC_VERSIONS:
        yield f"anthropic-version: {version} is not a valid version"
    takes_sampling = version == "2023-06-01" and re.search(r"-4-[56]\b", body.get("model", ""))
    if sampling and not takes_sampling:
        yield f"`{sampling[0]}` is not supported by this model and API version"
    if {"temperature", "top_p"} <= body.keys():
        yield "`temperature` and `top_p` cannot both be specified"
    if any(message["role"] not in ("user", "assistant") for message in body.get("messages", ())):
        yield "messages: the system prompt is a top-level field"
    for message in body.get("messages", ()):
        yield from _shape(message, ("role", "content"), ())
    if any("type" not in tool["input_schema"] for tool in body.get("tools", ())):
        yield "tools: input_schema.type is required"


def gemini(request):
    from google.genai.types import GenerationConfig

    body = request.json
    known = ("systemInstruction", "generationConfig", "safetySettings", "tools", "toolConfig")
    yield from _shape(body, ("contents",), known)
    settings = [field.alias for field in GenerationConfig.model_fields.values()]
    yield from _shape(body.get("generationConfig", {}), (), settings)
    if any(turn["role"] not in ("user", "model") for turn in body.get("contents", ())):
        yield "a role is user or model"
    for turn in body.get("contents", ()):
        calls = [part for part in turn["parts"] if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            yield "Function call is missing a thought_signature"
    if not re.search(r"/v1(beta)?/(models|tunedModels)/[^/:]+:generateContent", request.path):
        yield "no such method"


def watsonx(request):
    from ibm_watsonx_ai.foundation_models.schema import TextChatParameters

    body = request.json
    known = {*get_type_hints(TextChatParameters), "tools", "tool_choice", "tool_choice_option"}
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", query(request).get("version", "")):
        yield "version is required"
    if "/deployments/" in request.path:
        yield from _shape(body, ("messages",), {*known, "context"})
    else:
        scope = "space_id" if "space_id" in body else "project_id"
        yield from _shape(body, ("model_id", "messages", scope), known)


def ollama(request):
    """Ollama refuses little. What it would ignore, or answer as a stream, counts as refused."""
    body = request.json
    known = ("options", "format", "think", "keep_alive", "tools", "truncate", "shift", "logprobs")
    yield from _shape(body, ("model", "messages", "stream"), (*known, "top_logprobs"))
    if body.get("stream"):
        yield "the reply would be a stream"


@cache
def _responses_types():
    from openai.types.responses import ResponseOutputItem
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import TypeAdapter

    hints = get_type_hints(ResponseCreateParamsNonStreaming)
    return {name: TypeAdapter(hint) for name, hint in hints.items()}, TypeAdapter(
        ResponseOutputItem
    )


def responses(request):
    from pydantic import ValidationError

    body, (fields, output_item) = request.json, _responses_types()
    yield from _shape(body, ("model", "input"), fields)
    for name in body.keys() & fields.keys():
        for value in (
            [[item] for item in body[name]] if isinstance(body[name], list) else [body[name]]
        ):
            try:
                if name == "input" and "id" in value[0]:  # the SDK takes its own output back
                    output_item.validate_python(value[0])
                elif (found := fields[name].validate_python(value)) and name == "tools":
                    list(found)  # an Iterable is validated as it is read
            except ValidationError:
                yield f"Invalid value in {name}: {value}"
    for item in body.get("input", ()):
        if item.get("type") == "reasoning" and not item.get("encrypted_content"):
            yield f"Item with id '{item['id']}' not found. Items are not persisted."
    yield from _tool_names(body.get("tools", ()))


def _tool_names(tools):
    names = (tool.get("function", tool).get("name", "hosted") for tool in tools)
    yield from (f"Invalid tool name {n}" for n in names if not re.fullmatch(r"[\w-]{1,64}", n))
