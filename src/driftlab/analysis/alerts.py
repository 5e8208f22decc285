"""Signs that a run which repeats itself is nonetheless plainly broken."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from driftlab.counting.evidence_gaps import out_of_steps
from driftlab.counting.metrics import Metrics
from driftlab.counting.shapes import Alert
from driftlab.records import Run, Variant

# These hold no text of the user's, since they also go into headlines.
ALERTS: dict[Alert, str] = {
    "one_reply": "Different prompts got one and the same reply, as from a canned refusal or error.",
    "no_answers": "Most replies hold no usable answer or decision.",
    "all_wrong": "No reply gave the expected answer.",
    "truncated": "Replies were cut short by the token limit.",
    "out_of_steps": "Some trials ran out of steps before they answered.",
    "cut_off": "Some trials were cut off inside a tool that writes.",
}

_FEWEST_PROMPTS = 3
_MOST = 0.9  # of the cases
_REFUSAL = re.compile(r"\b(?:sorry|can(?:not|['’]t)|unable|unavailable)\b", re.IGNORECASE)


def find_alerts(run: Run, metrics: Metrics) -> list[Alert]:
    counted = [item for result in run.cases for item in result.ranked]
    unusable = sum(count for variant, count in counted if is_unusable(variant))
    found: dict[Alert, bool] = {
        "one_reply": metrics["accuracy"] != 1 and _has_one_reply(run),
        "no_answers": 2 * unusable > sum(count for _, count in counted),
        "all_wrong": metrics["accuracy"] == 0 and bool(counted),
        "truncated": any(trial.truncated for trial in run.trials),
        "out_of_steps": bool(out_of_steps(run)),
        "cut_off": any(trial.cut_off for trial in run.trials),
    }
    return [alert for alert, holds in found.items() if holds]


def why_blocked(alerts: Iterable[Alert], allowed: Collection[Alert]) -> str | None:
    """A clause that names the first alert that blocks an all-clear, and the way to allow it."""
    for alert in alerts:
        if alert not in allowed:
            cause = ALERTS[alert][0].lower() + ALERTS[alert][1:].rstrip(".")
            return f"{cause} (if that is intended, set gate.allow_alerts=[{alert}])"
    return None


def is_unusable(variant: Variant) -> bool:
    """It has text, but no answer, as with a failed query; or no decision, where one is due."""
    answer = variant.answer
    rows = answer.result is not None and not variant.declared
    undecided = answer.decides and answer.decision is None and not rows
    return answer.value is None or undecided


def _has_one_reply(run: Run) -> bool:
    usual = {r.case.prompt or r.case.id: r.ranked[0][0].output for r in run.cases if r.ranked}
    if len(usual) < 2:
        return False
    ((output, prompts),) = Counter(usual.values()).most_common(1)
    telling = prompts >= _FEWEST_PROMPTS or bool(_REFUSAL.search(output.text))
    return telling and prompts >= _MOST * len(usual)
