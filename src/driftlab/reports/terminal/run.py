"""One run, and the requests of a dry run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from driftlab.core.phrases import clipped, count_of, dollars, some_of
from driftlab.core.records import WireRequest
from driftlab.reports import guidance, tables
from driftlab.reports import sentences as say
from driftlab.reports.safe_text import inert, one_line
from driftlab.reports.sentences import number
from driftlab.reports.terminal.layout import (
    DETAILED,
    LISTED,
    indented,
    more,
    pair,
    paragraphs,
    table,
)
from driftlab.reports.terminal.parts import change_lines, fork_lines, gate_lines, switch_blocks
from driftlab.reports.terminal.sensitivity import sensitivity_blocks
from driftlab.reports.wording.fields import describe_differences, describe_values, varying_fields
from driftlab.reports.wording.findings import findings
from driftlab.reports.wording.run_names import run_name, shortened
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.scoring.levels import leading_level
from driftlab.stats.counting.segments import segment_name
from driftlab.stats.counting.summary_types import CaseSummary, FieldSummary, Summary


def run_text(summary: Summary) -> str:
    metrics, trials = summary["metrics"], summary["trials"]
    names = *say.shown_metrics(metrics), *say.strictest_pass_hat(metrics)
    rows = [
        (name, say.metric_text(name, metrics[name]), say.interval(metrics, name))
        for name in (*names, "similarity", "semantic_similarity", "time_to_first_token_p50_ms")
        if metrics.get(name) is not None
    ]
    by_id = {case["id"]: case for case in summary["cases"]}
    varying = [by_id[case_id] for case_id in summary["varying_cases"]]
    hosts = []
    for host in summary["hosts"]:
        address = " via ".join(filter(None, (host["upstream"], host["endpoint"])))
        hosts.append((address, str(host["replies"]), number(host["agreement"])))
    return paragraphs(
        [say.describe_setup(summary), guidance.headline(summary), *findings(summary)],
        table(("metric", "value", "95% interval"), rows),
        *sensitivity_blocks(summary),
        _steps(summary),
        _fields(summary),
        _segments(summary),
        gate_lines(summary["gate"]),
        change_lines(summary["comparison"]) if summary["comparison"] else [],
        table(("served by", "replies", "agreement"), hosts if len(hosts) > 1 else []),
        _varying_table(varying, leading_level(metrics).metric),
        *(fork_lines(case) for case in varying[:DETAILED]),
        _first_divergences(varying or summary["cases"]),
        _hidden_drift(summary),
        _warnings(summary["warnings"]),
        *switch_blocks(tables.run_switches(summary)),
        [
            *([] if (cost := metrics.get("cost_usd")) is None else [f"Cost: {dollars(cost)}"]),
            *say.judge_usage(metrics),
            "Trials: " + ", ".join(f"{count:,} {name}" for name, count in trials.items()),
            f"Verdict: {summary['verdict']}. {guidance.next_step(summary)}",
        ],
    )


def dry_run_text(
    jobs: Iterable[tuple[Mapping[str, Any], Mapping[str, Any], Mapping[str, WireRequest]]],
) -> str:
    """Each job's labels, unsent settings and requests. A body is shown whole, as it is sent."""
    blocks = []
    for labels, not_sent, requests in jobs:
        unsent = [f"# not sent, as unsupported: {name}={value}" for name, value in not_sent.items()]
        blocks.append(paragraphs([f"# {run_name(labels)}", *unsent]))
        for case_id, request in requests.items():
            title = f"# {one_line(case_id)}: {one_line(request.path, 2000)} {request.hash}"
            blocks.append(f"{title}\n{inert(request.body)}")
    return "\n\n".join(blocks)


def _varying_table(cases: Sequence[CaseSummary], metric: str) -> list[str]:
    def tally(case: CaseSummary) -> str:
        texts = shortened([found["text"] for found in case["decisions"]], 30)
        decisions = [f"{t} x{d['count']}" for t, d in zip(texts, case["decisions"], strict=True)]
        shown = decisions or [f"{v['label']} x{v['count']}" for v in case["variants"]]
        return some_of(shown, 4 if len("".join(shown[:4])) < 64 else 2)

    rows = [
        (case["id"], number(case["metrics"].get(metric)), KIND_NAMES[found["kind"]], tally(case))
        for case in cases[:LISTED]
        if (found := case["divergence"])
    ]
    return [*table(("case that varies", metric, "differs in", "replies"), rows), *more(cases)]


def _warnings(warnings: Sequence[str]) -> list[str]:
    """A traceback keeps its lines. They are indented, so that none can pass for one of ours."""
    lines = []
    for warning in warnings:
        first, _, traceback = warning.partition("\nTraceback ")
        lines += [
            f"Warning: {first}",
            *indented(f"Traceback {traceback}".split("\n") if traceback else ()),
        ]
    return lines


def _steps(summary: Summary) -> list[str]:
    """List the steps if any differs. Of too many, it keeps those that differ first."""
    steps = summary.get("steps", [])
    if not any(step["first_to_differ"] for step in steps):
        return []
    worst = sorted(steps, key=lambda step: (-step["first_to_differ"], len(step["path"])))[:LISTED]
    names = "agreement", "agreement_given_input", "first_to_differ"
    rows = [
        (s["name"], *(number(cast(Any, s)[name]) for name in names)) for s in steps if s in worst
    ]
    return [*table(("step", *names), rows), *more(steps)]


def _fields(summary: Summary) -> list[str]:
    """List the fields that vary or are wrong, worst first, and count the others."""
    fields = summary.get("fields", [])
    wrong = [row for row in fields if not row["varying_cases"] and row["accuracy"] not in (None, 1)]
    shown, marked = varying_fields(summary) + wrong, any(r["accuracy"] is not None for r in fields)
    rows = [
        (
            row["path"],
            number(row["agreement"]),
            say.interval(cast(dict[str, Any], row), "agreement"),
            *[number(row["accuracy"])] * marked,
            str(len(row["varying_cases"])),
            _field_remark(row),
        )
        for row in shown[:LISTED]
    ]
    header = (
        "field",
        "agreement",
        "95% interval",
        *["accuracy"] * marked,
        "cases that vary",
        "in its worst case",
    )
    steady = sum(row["agreement"] == 1 for row in fields)
    total = [f"{steady} of {count_of(len(fields), 'field')} never varied."] if steady else []
    return [*table(header, rows), *more(shown), *total]


def _field_remark(row: FieldSummary) -> str:
    if row["differences"] in (["order"], ["undecided"]) or not row["examples"]:
        return describe_differences(row) or "steady, but not as expected"
    example = row["examples"][0]
    shown = describe_values(example | {"values": example["values"][:2]}, 28)
    return shown + ", …" * (len(example["values"]) > 2)


def _first_divergences(cases: Sequence[CaseSummary]) -> Iterator[str]:
    for case in [case for case in cases if case.get("partings")][:DETAILED]:
        found = case["partings"][0]
        sides = found["sides"][:2]
        yield f"Case {clipped(case['id'], 200)}: {say.describe_divergence(found)}"
        yield from pair([f"x{side['count']}" for side in sides], [side["text"] for side in sides])


def _segments(summary: Summary) -> list[str]:
    names = say.main_metrics(summary["metrics"])
    segments = say.worst_segments(summary)
    rows = [
        (segment_name(s["labels"]), str(s["cases"]), *(number(s["metrics"][n]) for n in names))
        for s in segments[:LISTED]
    ]
    return [*table(("segment", "cases", *names), rows), *more(segments)]


def _hidden_drift(summary: Summary) -> Iterator[str]:
    hidden = [(case, found) for case in summary["cases"] if (found := case["hidden_drift"])]
    for case, found in hidden[:DETAILED]:
        yield (
            f"Hidden drift in {clipped(case['id'], 200)}: the text held, but log-probabilities "
            f"moved by {found['noise']:.3f}; its narrowest gap is {number(found['narrowest_gap'])}."
        )
    yield from more(hidden, DETAILED)
