"""A sweep's jobs side by side."""

from collections.abc import Iterator
from typing import Any

from driftlab.core.phrases import clipped, dollars, percent, some_of
from driftlab.reports import guidance, sweep_parts, tables
from driftlab.reports import sentences as say
from driftlab.reports.terminal.layout import DETAILED, pair, paragraphs, table
from driftlab.reports.terminal.parts import fork_lines, switch_blocks
from driftlab.reports.wording.excerpts import excerpts
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.sweep import Sweep

_STUDY_COLUMNS = 3


def sweep_text(sweep: Sweep) -> str:
    return paragraphs(
        [guidance.sweep_headline(sweep)],
        *(
            [f"Case {clipped(found.case_id, 200)}:", *pair(found.jobs, excerpts(*found.replies))]
            for found in sweep.contradictions[:DETAILED]
        ),
        jobs_table(sweep),
        *([f"In {name}:", *fork_lines(case)] for name, case in sweep.worst_cases[:1]),
        [f"{row.name}: {line}" for row in sweep.rows for line in sweep_parts.remarks(row.summary)],
        [f"Warning ({jobs}): {text}" for jobs, text in sweep_parts.warnings(sweep)],
        *_study(tables.study_rows(sweep)),
        *switch_blocks(sweep.switches),
        [f"Cost: {dollars(cost)}"] if (cost := sweep.cost_usd) is not None else [],
        [f"Verdict: {sweep.verdict}. {guidance.sweep_next_step(sweep)}"],
    )


def jobs_table(sweep: Sweep, *, brief: bool = False) -> Iterator[str]:
    """With `brief`, a metric is left out if it repeats another in every job."""
    summaries, names = [row.summary for row in sweep.rows], sweep_parts.metric_columns(sweep)
    if brief:
        distinct = {name for s in summaries for name in say.distinct_metrics(s["metrics"])}
        names = [name for name in names if name in distinct]
    columns: dict[str, list[Any]] = {"job": [row.name for row in sweep.rows]}
    for name in names:
        title = name if name == names[0] else name.removesuffix("_agreement")
        columns[title] = [s["metrics"].get(name) for s in summaries]
        if name == names[0] and name.endswith("agreement"):
            columns["95% interval"] = [say.interval(s["metrics"], name) for s in summaries]
    open_shares = [
        max((undecided_share(s["metrics"], name) for name in names), default=0) for s in summaries
    ]
    columns["undecided"] = [percent(share) if share else None for share in open_shares]
    if brief and sweep.switches:
        for title, name, show in (
            ("p95 ms", "latency_p95_ms", "{:,.0f}".format),
            ("cost", "cost_usd", dollars),
        ):
            values = (s["metrics"].get(name) for s in summaries)
            columns[title] = [None if value is None else show(value) for value in values]
    columns |= {
        "vs first": [row.agreement_with_first for row in sweep.rows],
        "failed": [str(n) if (n := s["trials"]["failed"]) else None for s in summaries],
        "verdict": [s["verdict"] for s in summaries],
    }
    columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    cells = [
        [c if isinstance(c, str) else "-" if c is None else say.number(c) for c in column]
        for column in columns.values()
    ]
    yield from table(list(columns), list(zip(*cells, strict=True)))
    if "vs first" in columns:
        yield "vs first: agreement with the first job that sent the same requests."
    if sweep.unlike_first:
        yield f"Steady, but unlike that first job: {some_of(sweep.unlike_first)}."


def _study(rows: tables.Rows) -> Iterator[list[str]]:
    """A few columns at a time, to fit the screen."""
    header, cells = tables.study_table(rows)
    for start in range(1, len(header), _STUDY_COLUMNS):
        part = slice(start, start + _STUDY_COLUMNS)
        lines = table([header[0], *header[part]], [[row[0], *row[part]] for row in cells])
        yield [tables.STUDY_LEGEND, *lines] if start == 1 else lines
