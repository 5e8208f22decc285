"""A run's perturbations beside the noise of its repeats, and the cases that turned."""

from collections.abc import Iterator

from driftlab.core.phrases import clipped
from driftlab.reports.sentences import number
from driftlab.reports.terminal.layout import DETAILED, LISTED, more, pair, table
from driftlab.reports.wording.run_names import shortened
from driftlab.reports.wording.sensitivity import VERDICT_WORDS
from driftlab.stats.counting.summary_types import Summary

_HEADER = (
    "form",
    "cases",
    "repeats agree",
    "forms agree",
    "excess flips",
    "95% interval",
    "p",
    "finding",
)


def sensitivity_blocks(summary: Summary) -> Iterator[list[str]]:
    found = summary.get("sensitivity", [])
    forms = [form for whole in found for form in whole["forms"]]
    rows = [
        (
            form["label"],
            str(form["cases_tested"]),
            *map(
                number,
                (form["repeat_agreement"], form["cross_agreement"], form["excess_flip_rate"]),
            ),
            f"{number(low)} to {number(form['excess_flip_rate_high'])}"
            if (low := form["excess_flip_rate_low"]) is not None
            else "",
            f"{form['p_value']:.2g}",
            VERDICT_WORDS[form["verdict"]],
        )
        for form in forms[:LISTED]
    ]
    yield [*table(_HEADER, rows), *more(forms)]
    for example in [example for whole in found for example in whole["examples"]][:DETAILED]:
        replies, outcomes = example["replies"], example["outcomes"]
        texts = [reply["text"] for reply in replies]
        # With its options in another order, one text may stand for two outcomes.
        texts = [
            t if t.strip() == o else f"{t} (read as {o})"
            for t, o in zip(shortened(texts, 100), shortened(outcomes, 40), strict=True)
        ]
        titles = [
            f"{name} x{reply['count']}"
            for name, reply in zip(example["forms"], replies, strict=True)
        ]
        sent = pair(example["forms"], shortened(example["inputs"], 160))
        yield [
            f"Case {clipped(example['case_id'], 200)} turned.",
            *(["It was sent:", *sent] if any(example["inputs"]) else []),
            "It replied:",
            *pair(titles, texts),
        ]
