"""Converts pydantic-ai's messages to OpenAI's chat format, without their times and ids."""

from driftlab.files.row import as_text
from driftlab.protocols.reply_parts import (
    COMMENTARY,
    Fields,
    ends_in_commentary,
    fields_of,
    hosted_failure,
    items_of,
    read_content,
)
from driftlab.protocols.tool_calls import openai_call

_ROLES = {"system-prompt": "system", "user-prompt": "user"}
_OUTPUT_TOOL = "final_result"  # by which an agent gives its structured output


def is_pydantic_ai_message(item: Fields) -> bool:
    parts = items_of(item.get("parts"))
    is_one = item.get("kind") in ("request", "response")
    return is_one and bool(parts) and all("part_kind" in fields_of(part) for part in parts)


def from_pydantic_ai(item: Fields) -> list[Fields]:
    parts: list[Fields] = item["parts"]
    if item["kind"] == "request":
        return list(map(_from_request, parts))
    returns = {p.get("tool_call_id"): p for p in parts if str(p["part_kind"]).endswith("-return")}
    blocks, calls = list[Fields](), []
    for part in parts:
        kind, name = str(part["part_kind"]), str(part.get("tool_name"))
        if kind.endswith("tool-call") and name.startswith(_OUTPUT_TOOL):
            blocks.append({"type": "text", "text": as_text(part.get("args"))})
        elif kind.endswith("tool-call"):
            given, result = part.get("args") or {}, returns.get(part.get("tool_call_id"))
            if result and isinstance(given, dict):  # the vendor ran it
                given = {k: v for k, v in given.items() if k != "container_id"}
                given |= hosted_failure(fields_of(result.get("content")))
            calls.append(openai_call(part.get("tool_call_id"), name, given))
        elif kind != "thinking" and not kind.endswith("tool-return"):
            phase = fields_of(part.get("provider_details")).get("phase")
            blocks.append({"type": "text", "text": as_text(part.get("content")), "phase": phase})
    said = {"content": read_content(blocks), "tool_calls": calls}
    said |= {"phase": COMMENTARY} if ends_in_commentary({"content": blocks}) else {}
    known = {key: item.get(key) for key in ("usage", "finish_reason")}
    return [{"role": "assistant"} | said | known]


def _from_request(part: Fields) -> Fields:
    kind, name = part["part_kind"], part.get("tool_name")
    if kind in _ROLES:
        return {"role": _ROLES[kind], "content": part.get("content")}
    if not name or name.startswith(_OUTPUT_TOOL):  # the framework's own word to the model
        return {"role": "system", "content": as_text(part.get("content"))}
    failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
    result = {"content": as_text(part.get("content")), "is_error": failed}
    return {"role": "tool", "name": name, "tool_call_id": part.get("tool_call_id")} | result
