"""The result of `driftlab diagnose`."""

from collections.abc import Mapping
from typing import Any

from driftlab.core.phrases import shell_path
from driftlab.reports import guidance
from driftlab.reports import sentences as say
from driftlab.reports.terminal.layout import paragraphs, table


def diagnosis_text(result: Mapping[str, Any]) -> str:
    rows = []
    for each in result["experiments"]:
        overlap, trials = str(each["peak_in_flight"] or "-"), str(each["trials"]["planned"])
        rows.append((each["name"], say.number(each["agreement"]), overlap, trials))
    return paragraphs(
        table(("experiment", "agreement", "overlap", "trials"), rows),
        [guidance.diagnosis_headline(result)],
        *(
            [
                finding["cause"],
                f"  {finding['evidence']}",
                f"  Remedy: {finding['remedy']}",
                *(f"  {say.remedy_tried(tried)}" for tried in finding["tried"]),
            ]
            for finding in result["findings"]
        ),
        [f"Hidden drift ({found['cause']}): {found['evidence']}" for found in result["hidden"]],
        [f"Not fully tested: {cause}: {why}." for cause, why in result["untested"].items()],
        [say.describe_diagnosis_power(result)],
        [f"Warning: {warning}" for warning in result["warnings"]],
        [
            f"Verdict: {result['verdict']}. {' '.join(guidance.diagnosis_next_steps(result))}",
            f"Calls: {result['calls']}. Report: {shell_path(result['report'])}",
        ],
    )
