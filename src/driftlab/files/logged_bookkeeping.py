"""Tells the fields that a user added to a message or response from those that its maker did."""

import re
from functools import lru_cache
from typing import Any

from driftlab.files.row import field_key
from driftlab.reply_parts import Fields, fields_of


def _keys(names: str) -> frozenset[str]:
    return frozenset(map(field_key, names.split()))


# What the readers of responses take in, or know to repeat the reply.
_READ = _keys("""
    role content parts refusal tool_calls function_call choices candidates done parsed
    output_text output_parsed delta additional_kwargs tool_call_chunks content_blocks
""")
_ABOUT_THE_CALL = _keys("""
    object index name model model_name model_version model_status provider remote_host
    remote_model service_tier finish_reason native_finish_reason finish_details finish_message
    stop_reason stop_sequence stop_details done_reason matched_stop incomplete_details phase
    reasoning reasoning_content reasoning_details thinking thinking_blocks thought_signature
    tool_plan annotations citations search_results context internal prefix prompt input seed
    logprobs prompt_logprobs avg_logprobs logprobs_result token_ids prompt_token_ids timings
    eval_count prompt_eval_count content_filter_results content_filter_result prompt_filter_results
    prompt_feedback safety_ratings moderation warnings warning system container context_management
    cache_control kv_transfer_params provider_specific_fields provider_options provider_data
    extra_content extras x_groq sdk_http_response headers status_code billing cached cache_hit
    diagnostics caller meta metrics stats version time_info vertex_ai_safety_results
    continuation_token media_resolution temperature top_p automatic_function_calling_history
""")
# In an application's state, these are its own.
_ALSO_A_USERS = _keys("""
    choices candidates done parsed context citations annotations search_results moderation
    warning warnings
""")
# A response of the Responses API repeats its request.
OF_THE_RESPONSES_API = (
    *("output", "status", "error", "text", "instructions", "tools", "tool_choice", "user", "store"),
    *("parallel_tool_calls", "max_tool_calls", "top_logprobs", "background", "truncation"),
    *("frequency_penalty", "presence_penalty", "conversation", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("prompt_cache_diagnostics", "access_programs", "input_transformations"),
)
# Not every id or time: `account_id` and `deliver_at` may be just what was decided.
_STAMP = re.compile(
    r"(request|response|previousresponse|message|msg|completion|generation|trace|span|parent|run"
    r"|session|conversation|thread|chat|event|correlation|invocation|call|toolcall|tooluse|custom"
    r"|model|item|assistant)?(id|uuid)"
    r"|(create|created|update|updated|start|started|end|ended|complete|completed|finished|response"
    r"|total|load|eval|prompteval|processing|execution)(at|time|duration)(ms|s)?"
    r"|created|time|ts|datetime|(latency|duration|elapsed|took)(time|ms|s|sec|seconds)?"
    r"|\w*(timestamp|usage|metadata|fingerprint|tokens|tokencount)|responsecost|costusd"
)
_ROUTINE: dict[str, tuple[Any, ...]] = {
    "type": ("message", "ai", "assistant", "AIMessageChunk", "text", "output_text", "refusal"),
    "example": (False,),
    "weight": (0, 1),
    "status": ("completed", "complete", "incomplete", "in_progress", "success", "ok", 200),
    "state": ("done", "streaming"),
    "source": ("input", "generate", "operator"),
}


@lru_cache(maxsize=4096)
def is_stamp(name: str) -> bool:
    """Whether it names an id, a time or a count that each call gets anew."""
    return _STAMP.fullmatch(field_key(name)) is not None


def own_fields(fields: Fields, *read: str) -> Fields:
    """Those that say something, and are neither bookkeeping nor `read` by the caller."""
    return {
        name: value
        for name, value in fields.items()
        if not (_is_known(name) or name in read or is_blank(value))
        and value not in _ROUTINE.get(name, ())
    }


def state_fields(state: Fields) -> Fields:
    """Those beside an application's `messages` that would be bookkeeping in a vendor's response."""
    found = {name: value for name, value in state.items() if field_key(name) in _ALSO_A_USERS}
    found |= {name: own_fields(fields_of(state.get(name))) for name in ("metadata", "meta")}
    return {name: value for name, value in found.items() if not is_blank(value)}


@lru_cache(maxsize=4096)
def _is_known(name: str) -> bool:
    known = field_key(name) in _READ | _ABOUT_THE_CALL
    return known or is_stamp(name) or name.startswith("_")


def is_blank(value: Any) -> bool:
    return value != value or value in (None, "", [], {})  # pandas writes a missing one as NaN


def service_error(fields: Fields) -> Any:
    """The cause, if a response is nothing but `"status": "error"` or GraphQL's `errors`."""
    is_graphql = "data" in fields and fields["data"] is None
    marked = str(fields.get("status")).lower() == "error" or (is_graphql and fields.get("errors"))
    cause = next(filter(None, map(fields.get, ("errors", "message", "detail", "status"))), None)
    rest = {name: value for name, value in fields.items() if name not in ("errors", "extensions")}
    return cause if marked and is_only_an_error(rest | {"error": cause}) else None


def is_only_an_error(fields: Fields) -> bool:
    """`{"decision": "reject", "error": "no signature"}` is a reply."""
    of_errors = ("error", "code", "message", "detail", "details", "param", "success", "ok", "path")
    rest = own_fields(fields, *of_errors, "type", "error_code", "error_type", "traceback", "stack")
    if re.fullmatch(r"\d+|error|fail\w*|timeout", str(rest.get("status")), re.IGNORECASE):
        del rest["status"]
    return bool(fields.get("error")) and not rest
