"""Finds the marks that a tracer or a gateway leaves where it has removed part of an input."""

import re
from typing import Any

from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.non_replies import is_placeholder, is_type_name
from driftlab.protocols.request_labels import strings_in

_ANY_MARK = re.compile(r"redacted|scrubbed|masked|truncated|mlflow-attachment:|\*{3}|<\w+>", re.I)
_ENDS_CUT = re.compile(r"[\[<(][^\]>)]{0,20}truncated[^\]>)]{0,50}[\]>)]\s*\Z", re.I)


def why_input_is_lost(prompt: str, *, is_traced: bool) -> str | None:
    """Say what the log lacks, if a whole part of the prompt is gone: an image, a value, its end."""
    if not _ANY_MARK.search(prompt):
        return None
    value: Any = parse_if_structured(prompt)
    for text in strings_in(value):
        if text.startswith("mlflow-attachment:"):
            return "MLflow keeps its image or file apart, under a new id for each call"
        is_removed = is_placeholder(text) or is_placeholder(text.partition(";base64,")[2])
        if is_removed or (is_traced and is_type_name(text)):
            return f"a part of it was replaced by {text[-40:]!r}"
        if _ENDS_CUT.search(text[-100:]) or "litellm_truncated" in text:
            return "it was cut short"
    return None
