"""Separates the fields that a user added to a message or response from the vendor's own."""

import re
from collections.abc import Sequence
from typing import Any

from driftlab.files.row import field_key
from driftlab.protocols.reply_parts import Fields, fields_of


def _keys(names: str) -> frozenset[str]:
    return frozenset(map(field_key, names.split()))


# Every name below is defined by a vendor's or framework's type. Names are never matched by pattern,
# because `item_id`, `start_time` or `data_usage` may be real output of the user's code.

# Fields that the response parsers read, or that only repeat the reply.
_PARSED_KEYS = _keys("""
    role content parts refusal tool_calls function_call parsed additional_kwargs tool_call_chunks
    content_blocks
""")
# The message types of OpenAI, Anthropic, Cohere, LiteLLM, LangChain, AutoGen, Vercel and Inspect.
_MESSAGE_KEYS = _PARSED_KEYS | _keys("""
    id object index name model model_name provider created_at timestamp usage usage_metadata
    models_usage response_metadata finish_reason stop_reason stop_sequence stop_details phase
    reasoning reasoning_content reasoning_details thinking thinking_blocks thought_signature
    tool_plan annotations logprobs prefix internal container context_management cache_control
    diagnostics caller provider_specific_fields provider_options provider_metadata provider_data
    extra_content extras call_id tool_call_id tool_use_id request_id
""")
# The responses of the vendors' APIs and SDKs, and of the servers and gateways that copy them.
_RESPONSE_KEYS = _MESSAGE_KEYS | _keys("""
    choices candidates done output_text output_parsed delta created completed_at create_time
    response_id previous_response_id generation_id custom_id model_id model_version model_status
    system_fingerprint remote_host remote_model service_tier native_finish_reason finish_details
    finish_message done_reason matched_stop incomplete_details context prompt input seed
    prompt_logprobs avg_logprobs logprobs_result token_ids prompt_token_ids token_count timings
    eval_count prompt_eval_count total_duration load_duration eval_duration prompt_eval_duration
    content_filter_results content_filter_result prompt_filter_results prompt_feedback
    safety_ratings moderation warnings warning system kv_transfer_params x_groq sdk_http_response
    headers status_code billing cached cache_hit meta metrics stats version time time_info
    vertex_ai_safety_results vertex_ai_grounding_metadata vertex_ai_url_context_metadata
    vertex_ai_citation_metadata grounding_metadata citation_metadata url_context_metadata
    continuation_token media_resolution temperature top_p max_output_tokens
    automatic_function_calling_history hidden_params response_ms response_headers response_cost
""")
# The response fields that Haystack copies into a message's metadata.
_HAYSTACK_METADATA = ("model", "index", "finish_reason", "usage")
# Every vendor's token usage object has one of these fields.
_USAGE_KEYS = _keys("prompt_tokens input_tokens total_tokens prompt_token_count billed_units")
# The Responses API also echoes the request's fields.
RESPONSES_API_FIELDS = (
    *("output", "status", "error", "text", "instructions", "tools", "tool_choice", "user", "store"),
    *("parallel_tool_calls", "max_tool_calls", "top_logprobs", "background", "truncation"),
    *("frequency_penalty", "presence_penalty", "conversation", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("prompt_cache_diagnostics", "access_programs", "input_transformations", "metadata"),
)
# These fields belong to the vendor only when they have one of these values.
_VENDOR_VALUES: dict[str, tuple[Any, ...]] = {
    "type": ("message", "ai", "assistant", "AIMessageChunk", "text", "output_text", "refusal"),
    "example": (False,),
    "weight": (0, 1),
    "status": ("completed", "complete", "incomplete", "in_progress", "success", "ok", 200),
    "state": ("done", "streaming"),
    "source": ("input", "generate", "operator"),
}


def extra_message_fields(message: Fields, *read: str) -> Fields:
    """Return a message's non-blank fields, except the vendor's and those named in `read`."""
    found = _unknown_fields(_MESSAGE_KEYS, message, read)
    for name in found.keys() & {"meta", "metadata"}:
        if isinstance(found[name], dict):
            found[name] = {k: v for k, v in found[name].items() if k not in _HAYSTACK_METADATA}
    return {name: value for name, value in found.items() if not is_blank(value)}


def extra_response_fields(response: Fields, *read: str) -> Fields:
    """Return a response's non-blank fields, except the vendor's and those named in `read`."""
    return _unknown_fields(_RESPONSE_KEYS, response, read)


def application_fields(state: Fields, *read: str) -> Fields:
    """Return an application object's non-blank fields, except token usage and those in `read`."""
    return {
        name: value
        for name, value in state.items()
        if not (name in read or is_blank(value) or _is_token_usage(name, value))
    }


def _is_token_usage(name: str, value: Any) -> bool:
    counts = map(field_key, fields_of(value))
    return field_key(name) in ("usage", "usagemetadata") and not _USAGE_KEYS.isdisjoint(counts)


def _unknown_fields(known: frozenset[str], fields: Fields, read: Sequence[str]) -> Fields:
    return {
        name: value
        for name, value in fields.items()
        if not (field_key(name) in known or name in read or is_blank(value))
        and value not in _VENDOR_VALUES.get(name, ())
    }


def is_blank(value: Any) -> bool:
    return value != value or value in (None, "", [], {})  # pandas writes a missing value as NaN


def service_error(fields: Fields) -> Any:
    """Return the cause if a response holds only `"status": "error"` or GraphQL `errors`."""
    is_graphql = "data" in fields and fields["data"] is None
    marked = str(fields.get("status")).lower() == "error" or (is_graphql and fields.get("errors"))
    cause = next(filter(None, map(fields.get, ("errors", "message", "detail", "status"))), None)
    rest = {name: value for name, value in fields.items() if name not in ("errors", "extensions")}
    return cause if marked and is_only_an_error(rest | {"error": cause}) else None


def is_only_an_error(fields: Fields) -> bool:
    """Whether `fields` holds an error and nothing else.

    For example, `{"decision": "reject", "error": "no signature"}` is a reply and not an error.
    """
    error_fields = (
        *("error", "code", "message", "detail", "details", "param", "success", "ok", "path"),
        *("type", "error_code", "error_type", "traceback", "stack", "trace_id"),
    )
    rest = extra_response_fields(fields, *error_fields)
    if re.fullmatch(r"\d+|error|fail\w*|timeout", str(rest.get("status")), re.IGNORECASE):
        del rest["status"]
    return bool(fields.get("error")) and not rest
