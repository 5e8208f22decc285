"""Names that scoring, settings and statistics share: kinds of difference, alerts and metrics."""

from typing import Literal

# The kinds of difference between two replies, from harmless to worst.
DifferenceKind = Literal[
    "format",
    "wording",
    "action",
    "undecided",
    "citation",
    "order",
    "level",
    "answer",
    "figure",
    "empty",
    "decision",
]


# Signs that a run is broken, even if its replies agree.
Alert = Literal[
    "one_reply",
    "error_replies",
    "no_answers",
    "all_wrong",
    "went_blank",
    "leaked_calls",
    "failed_tools",
    "truncated",
    "out_of_steps",
    "cut_off",
    "partial_log",
]


def level_metric(level: str) -> str:
    return "agreement" if level == "output" else f"{level}_agreement"


def segment_fields(segment_by: list[str] | str | None) -> tuple[str, ...]:
    return (segment_by,) if isinstance(segment_by, str) else tuple(dict.fromkeys(segment_by or ()))


def check_metric(check: str) -> str:
    """Return the metric of one of the user's checks. One named `correct` gives `accuracy`."""
    return "accuracy" if check == "correct" else f"{check}_rate"


# The built-in perturbations.
OPTION_ORDER, CONTEXT_ORDER, FORMATTING = "option_order", "context_order", "formatting"
