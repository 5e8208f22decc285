"""The result of `driftlab compare`."""

from collections.abc import Mapping
from typing import Any

from driftlab.core.phrases import clipped, shell_path
from driftlab.reports import guidance, tables
from driftlab.reports.sentences import approval_line, changed_segments_line, number
from driftlab.reports.terminal.layout import DETAILED, indented, more, paragraphs, table
from driftlab.reports.terminal.parts import change_lines, gate_lines, switch_blocks
from driftlab.reports.wording.findings import flips_sentence


def comparison_text(result: Mapping[str, Any]) -> str:
    names, matrix = [run["name"] for run in result["runs"]], result["matrix"]
    numbered = [f"{i} {name}" for i, name in enumerate(names, 1)]
    matrices = [
        table(
            [metric, *map(str, range(1, len(names) + 1))],
            [[name, *map(number, row)] for name, row in zip(numbered, matrix[metric], strict=True)],
        )
        for metric in tables.matrix_metrics(result)
    ]
    shared, failing = len(result["cross_provider"]), tables.inconsistent_cases(result)
    reasons = [f"{c['id']}: {clipped(c['reasons'][0], 300)}" for c in failing[:DETAILED]]
    return paragraphs(
        *(
            [
                f"{run['name']} against {names[0]}",
                *change_lines(found),
                *gate_lines(found["gate"]),
                *filter(None, [changed_segments_line(found.get("segments", ()))]),
                *guidance.run_caveats(run),
                *flips_sentence(run.get("flipped_cases", ()), " of the new run"),
            ]
            for run, found in zip(result["runs"][1:], result["comparisons"], strict=True)
        ),
        [
            f"{run['name']} was {approval_line(approval)}."
            for run in result["runs"]
            for approval in run.get("approvals", ())
        ],
        ["Between runs; the diagonal is each run with itself."] if matrices else [],
        *matrices,
        [
            f"Cases consistent across runs: {shared - len(failing)} of {shared}.",
            *indented([*reasons, *more(failing, DETAILED)]),
        ],
        *switch_blocks(tables.comparison_switches(result)),
        [
            f"Verdict: {result['verdict']}. {guidance.compare_command_next_step(result)}",
            f"Report: {shell_path(result['report'])}",
        ],
    )
