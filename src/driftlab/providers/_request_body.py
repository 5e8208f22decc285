"""Builds request bodies without silently dropping, adding or overriding any field."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Request, ToolRequest, as_openai_message
from driftlab.protocols.dialects import DIALECTS, without_none
from driftlab.protocols.request_labels import SETTING_FIELDS

_REFUSED = {
    **{
        name: f"use the setting {setting}, so that the run is labelled with it"
        for setting, names in SETTING_FIELDS.items()
        for name in names
    },
    **dict.fromkeys(("model", "model_id"), "use provider.model"),
    **dict.fromkeys(
        ("messages", "contents", "system", "systemInstruction", "system_instruction"),
        "the task builds the messages; use task.prompt or task.system_prompt",
    ),
    "stream": "a trial is one whole response; remove it, or set it to false",
    "stream_options": "a trial is one whole response; remove it",
    **dict.fromkeys(
        ("n", "best_of", "candidateCount", "candidate_count"), "a trial is one reply; use repeats"
    ),
}


def check_params(params: Mapping[str, Any], reserved: Collection[str] = ()) -> None:
    """Refuse `params` that driftlab sets itself. `reserved` adds names for one provider."""
    for name, value in params.items():
        if name in reserved:
            raise DriftlabError(f"provider.params cannot hold {name}: driftlab sets it; remove it.")
        # Some gateways stream unless they are told not to.
        if name in _REFUSED and not (name == "stream" and value is False):
            reason = _REFUSED[name]
            raise DriftlabError(f"provider.params cannot hold {name}: {reason}.")


def openai_messages(request: Request) -> list[dict[str, Any]]:
    return [as_openai_message(message) for message in request.messages]


def tool_fields(request: Request, reply_format: str, params: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(request, ToolRequest):
        return {}
    if "tools" in params:
        raise DriftlabError("task.tools and provider.params.tools are both set. Keep one.")
    return {"tools": DIALECTS[reply_format].offer(request.tools)}


def require_plain_tool_names(request: Request, vendor: str, longest: int) -> None:
    for tool in request.tools if isinstance(request, ToolRequest) else ():
        if not re.fullmatch(rf"[\w-]{{1,{longest}}}", tool.name, re.ASCII):
            raise DriftlabError(
                f"{vendor} refuses a tool named {tool.name}. Give it a name of up to {longest} "
                "letters, digits, _ and -."
            )


def logprob_fields(request: Request) -> dict[str, Any]:
    if request.logprobs is None:
        return {}
    return without_none(logprobs=True, top_logprobs=request.logprobs or None)


def chat_fields(
    request: Request, max_tokens_field: str, params: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the fields of a chat-completions request, except for the model."""
    fields = without_none(
        messages=openai_messages(request),
        temperature=request.temperature,
        seed=request.seed,
        top_p=request.top_p,
        **{max_tokens_field: request.max_tokens},
        **logprob_fields(request),
    )
    return {**fields, **tool_fields(request, "openai", params), **params}
