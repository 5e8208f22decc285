"""Validates the settings that say where a reply's decision and score are."""

import math
import re

from driftlab.core.errors import DriftlabError
from driftlab.core.records import DecisionSettings

_PATTERN_EXAMPLES = {"decision": r"Decision: (\w+)", "score": r"Score: ([\d.]+)"}


def validate_decision_settings(decisions: DecisionSettings) -> None:
    for name, example in _PATTERN_EXAMPLES.items():
        try:
            re.compile(getattr(decisions, f"{name}_pattern") or "")
        except re.error as error:
            raise DriftlabError(
                f"task.{name}_pattern is no regular expression: {error}. "
                f"Write one whose group holds the {name}, such as '{example}'."
            ) from None
    labels = [choice.strip().casefold() for choice in decisions.choices or ()]
    if decisions.choices is not None and not 1 < len(set(labels) - {""}) == len(labels):
        raise DriftlabError(
            "task.choices needs two or more different labels, as in task.choices=[approve,decline]."
        )
    field = decisions.decision_field
    if field and any(f"{field}.".startswith(f"{name}.") for name in decisions.ignore_fields or ()):
        raise DriftlabError(f"task.ignore_fields hides the decision, {field}. Remove it there.")
    if not all(map(math.isfinite, decisions.thresholds or ())):
        raise DriftlabError("task.thresholds takes finite numbers, as in task.thresholds=[0.5].")


def require_a_score(decisions: DecisionSettings, *, is_gated: bool = False) -> None:
    """Refuse thresholds, or a gate on the score, where nothing says where the score is."""
    if (decisions.thresholds or is_gated) and not decisions.has_score:
        raise DriftlabError(
            f"{'gate.max_score_sd' if is_gated else 'task.thresholds'} needs a score. Say where "
            "it is with task.score_field or task.score_pattern."
        )
