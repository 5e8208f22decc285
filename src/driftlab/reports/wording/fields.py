"""Phrases about a run's fields and its score.

They quote the user's paths, values and case ids, so they must not be shown as Markdown.
"""

import re
from collections.abc import Sequence

from driftlab.answers.field_layout import FOLDED, MOST_FIELDS, MOST_KEYS
from driftlab.core.dotted_names import is_within
from driftlab.core.phrases import clipped, some_of
from driftlab.reports.wording.run_names import shortened
from driftlab.stats.counting.summary_types import (
    AccuracyChange,
    FieldExample,
    FieldSummary,
    ScoreChange,
    Summary,
)

DIFFERENCE_NAMES = {
    "not_json": "some replies are not JSON",
    "missing": "sometimes missing",
    "null": "sometimes null",
    "type": "changes type",
    "value": "other values",
    "order": "its items change places",
    "undecided": "undecided, as with reworded text",
}
_LONGEST_VALUE = 40


def varying_fields(summary: Summary) -> list[FieldSummary]:
    """Return the fields that vary, without those that vary only since their list is shuffled."""
    rows = summary.get("fields", [])
    shuffled = [row["path"] for row in rows if row["differences"] == ["order"]]
    return [
        row
        for row in rows
        if row["varying_cases"]
        if not any(row["path"] != path and is_within(row["path"], path) for path in shuffled)
    ]


def allow_order(paths: Sequence[str]) -> str:
    listed = ",".join(path if re.fullmatch(r"[\w.$]+", path) else repr(path) for path in paths)
    return f"If their order does not count, set task.unordered=[{listed}]."


def describe_differences(row: FieldSummary) -> str:
    return ", ".join(DIFFERENCE_NAMES[kind] for kind in row["differences"])


def describe_values(example: FieldExample, most: int = _LONGEST_VALUE) -> str:
    """Return a case's values with their counts, as in `"EUR" x8, null x2`."""
    texts = shortened([value["text"] for value in example["values"]], most)
    return ", ".join(f"{t} x{v['count']}" for t, v in zip(texts, example["values"], strict=True))


def folding_note(paths: Sequence[str]) -> list[str]:
    folded = [path for path in paths if path.rpartition(".")[2] == FOLDED]
    note = (
        f"Keys were folded into one field each, and are compared together: {some_of(folded)}. That "
        f"happens to the rarer keys of an object with over {MOST_KEYS}, and past {MOST_FIELDS} "
        "fields in all. To keep one apart, name it in gate.min_field_agreement."
    )
    return [note] if folded else []


def describe_field_change(
    before: float | None,
    after: float | None,
    accuracy: AccuracyChange | None,
    example: tuple[str, ...] | None,
) -> str:
    """Describe a field's move. `example` is a case's id, and its usual value before and after."""
    old, new = ("n/a" if rate is None else f"{rate:.2f}" for rate in (before, after))
    parts = [f"agreement {old} to {new}" if old != new else f"agreement stays {old}"]
    if accuracy and accuracy["difference"]:
        parts.append(f"accuracy {accuracy['baseline']:.2f} to {accuracy['candidate']:.2f}")
    if example and example[1] != example[2]:
        moved = " to ".join(shortened(example[1:], _LONGEST_VALUE))
        parts.append(f"{moved} in case {clipped(example[0], 80)}")
    return ", ".join(parts)


def describe_score_change(change: ScoreChange) -> str:
    return (
        f"{score_text(change['baseline'])} to {score_text(change['candidate'])}, a shift of "
        f"{change['difference']:+.3g} (95% interval {change['low']:+.3g} to {change['high']:+.3g})"
    )


def describe_spread_change(change: ScoreChange) -> str:
    return f"{score_text(change['sd']['baseline'])} to {score_text(change['sd']['candidate'])}"


def score_text(value: float | None) -> str:
    """Format a number on the score's own scale, which may be any."""
    return "n/a" if value is None else f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"
