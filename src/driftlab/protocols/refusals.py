"""Classifies finish reasons and errors as either a model's outcome or a technical failure.

An outcome, such as a refusal, becomes an empty reply, which agrees with nothing. As a failed trial
it would be resent until it passed, and the model would look more consistent than it is. Gateways
pass one vendor's codes on in another's format, so all formats share the same lists.
"""

import re
from collections.abc import Mapping
from typing import Any

_BLOCKED = (
    *("content_filter", "safety", "recitation", "language", "blocklist", "prohibited_content"),
    *("spii", "escalation", "model_armor", "guardrail_intervened", "content_filtered"),
    *("image_safety", "image_prohibited_content", "image_recitation", "sensitive"),
)
_UNFINISHED = (
    *("schema_enforcement_failed", "pause_turn", "malformed_response", "malformed_function_call"),
    *("unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature", "other"),
)
_TRUNCATED = (
    *("length", "model_length", "time_limit", "max_tokens", "max_output_tokens"),
    *("model_context_window_exceeded", "continuation"),
)
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_FILTER_WORDS = re.compile(
    r"ContentPolicyViolationError\b|ResponsibleAIPolicyViolation|content management policy"
    r"|Output blocked by content filter|requires moderation on|Your input was flagged"
)


def why_unusable(finish: str | None, *, known: bool = True) -> str | None:
    """Return why a reply with this finish reason is unusable, or None if it may be usable.

    Pass `known=False` if the reason is not one that the vendor uses for a normal reply.
    """
    name = (finish or "").lower()
    if name == "refusal":
        return "refused"
    if name in _BLOCKED:
        return f"blocked: {finish}"
    return f"unfinished: {finish}" if name in _UNFINISHED or not known else None


def is_truncated(finish: str | None) -> bool:
    return (finish or "").lower() in _TRUNCATED


def is_aborted(finish: str | None) -> bool:
    """Whether generation ended in a technical failure, which leaves no reply."""
    return (finish or "").lower() in ("error", "cancelled", "abort", "insufficient_system_resource")


def is_filtered(error: Mapping[str, Any]) -> bool:
    """Whether this `error` object says that a content filter stopped the prompt or the reply."""
    details = error.get("metadata")
    details = details if isinstance(details, dict) else {}
    return (
        error.get("code") in _FILTER_CODES
        or "flagged_input" in details
        or bool(_FILTER_WORDS.search(f"{error.get('message')} {details.get('raw')}"))
    )
