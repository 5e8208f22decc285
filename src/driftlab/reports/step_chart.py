"""Chooses how a run's report draws the steps of the user's application."""

from collections import Counter
from typing import NamedTuple

from driftlab.core.records import Run
from driftlab.stats.counting.summary_types import AppStep, Summary

_EXAMPLES = 3


class DrawnStep(NamedTuple):
    step: AppStep
    role: str  # "source", "passes" or "steady", for its colour
    remark: str
    example: tuple[str, str, str] | None  # a case's id, and two outputs for one input


def drawn_steps(run: Run, summary: Summary) -> list[DrawnStep]:
    """Return the steps as a tree is read: each one before those that it holds."""
    steps = summary.get("steps", [])
    places = {tuple(step["path"]): place for place, step in enumerate(steps)}
    sources = sorted(steps, key=lambda step: -step["first_to_differ"])[:_EXAMPLES]

    def in_tree(step: AppStep) -> list[int]:
        path = tuple(step["path"])
        return [places.get(path[:end], -1) for end in range(1, len(path) + 1)]

    def drawn(step: AppStep) -> DrawnStep:
        if step["first_to_differ"]:
            example = _example(run, tuple(step["path"])) if step in sources else None
            is_a_cause = step["agreement_given_input"] not in (1, None)
            remark = "a source of drift" if is_a_cause else "the first to show drift from its input"
            return DrawnStep(step, "source", remark, example)
        if step["agreement"] in (None, 1):
            return DrawnStep(
                step, "steady", "steady" if step["agreement"] else "never repeated", None
            )
        remarks: dict[float | None, str] = {
            1: "only passes drift on",
            None: "never had one input twice",
        }
        return DrawnStep(step, "passes", remarks.get(step["agreement_given_input"], "varies"), None)

    return list(map(drawn, sorted(steps, key=in_tree)))


def _example(run: Run, path: tuple[str, ...]) -> tuple[str, str, str] | None:
    for result in run.cases:
        calls = Counter(
            (s.input, s.output) for t in result.replies for s in t.spans if s.path == path
        )
        outputs: dict[str, str] = {}
        for (given, output), _ in calls.most_common():
            if outputs.setdefault(given, output) != output:
                return result.case.id, outputs[given], output
    return None
