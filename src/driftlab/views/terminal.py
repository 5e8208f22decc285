"""Results as plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.analysis.metrics import leading_level
from driftlab.analysis.names import run_name
from driftlab.analysis.segments import segment_name
from driftlab.analysis.shapes import CaseSummary, Comparison, Gate, Summary, SwitchRow
from driftlab.analysis.sweep import Sweep
from driftlab.phrases import dollars, shell_path, some_of
from driftlab.records import WireRequest
from driftlab.sameness.kinds import KIND_NAMES
from driftlab.views import guidance, tables
from driftlab.views import sentences as say
from driftlab.views.inert import inert, one_line
from driftlab.views.sentences import number

_CASES_LISTED = 12
_FORKS_SHOWN = 3
_STUDY_COLUMNS = 3


def run_text(summary: Summary) -> str:
    metrics, trials = summary["metrics"], summary["trials"]
    rows = [
        (name, number(metrics[name]), say.interval(metrics, name))
        for name in (
            *say.main_metrics(metrics),
            *say.strictest_pass_hat(metrics),
            "similarity",
            "semantic_similarity",
        )
        if metrics[name] is not None
    ]
    by_id = {case["id"]: case for case in summary["cases"]}
    varying = [by_id[case_id] for case_id in summary["varying_cases"]]
    hosts = [
        (
            " via ".join(filter(None, (h["upstream"], h["endpoint"]))),
            str(h["replies"]),
            number(h["agreement"]),
        )
        for h in summary["hosts"]
    ]
    return _paragraphs(
        [say.tested(summary), guidance.headline(summary)],
        _table(("metric", "value", "95% interval"), rows),
        _segments(summary),
        _gate(summary["gate"]),
        _comparison(summary["comparison"]) if summary["comparison"] else [],
        _table(("served by", "replies", "agreement"), hosts if len(hosts) > 1 else []),
        _varying_table(varying, leading_level(metrics).metric),
        *(_fork(case) for case in varying[:_FORKS_SHOWN]),
        _partings(varying or summary["cases"]),
        _hidden_drift(summary),
        [f"Warning: {one_line(warning, 2000)}" for warning in summary["warnings"]],
        *_switching(tables.run_switches(summary)),
        [
            *_spending(summary),
            "Trials: " + ", ".join(f"{count:,} {name}" for name, count in trials.items()),
            f"Verdict: {summary['verdict']}. {guidance.next_step(summary)}",
        ],
    )


def sweep_text(sweep: Sweep) -> str:
    summaries = [row.summary for row in sweep.rows]
    names = list(dict.fromkeys(n for s in summaries for n in say.main_metrics(s["metrics"])))
    columns: dict[str, list[Any]] = {"job": [row.name for row in sweep.rows]}
    for name in names:
        title = name if name == names[0] else name.removesuffix("_agreement")
        columns[title] = [s["metrics"].get(name) for s in summaries]
        if name == names[0] and name.endswith("agreement"):
            columns["95% interval"] = [say.interval(s["metrics"], name) for s in summaries]
    columns |= {
        "vs first": [row.agreement_with_first for row in sweep.rows],
        "failed": [str(n) if (n := s["trials"]["failed"]) else None for s in summaries],
        "verdict": [s["verdict"] for s in summaries],
    }
    columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    cells = [
        [c if isinstance(c, str) else "-" if c is None else number(c) for c in col]
        for col in columns.values()
    ]
    legend = ["vs first: agreement with the first job that sent the same requests."]
    legend += [f"Steady, but unlike that first job: {some_of(sweep.apart)}."] if sweep.apart else []
    warned: dict[str, list[str]] = {}
    for row in sweep.rows:
        for warning in row.summary["warnings"]:
            warned.setdefault(warning, []).append(row.name)
    return _paragraphs(
        [guidance.sweep_headline(sweep)],
        *(
            [
                f"Case {one_line(found.case_id)}:",
                *(
                    f"  {one_line(job)}: {one_line(text, 600)}"
                    for job, text in zip(found.jobs, found.excerpts, strict=True)
                ),
            ]
            for found in sweep.contradictions[:_FORKS_SHOWN]
        ),
        [
            *_table(list(columns), list(zip(*cells, strict=True))),
            *(legend if "vs first" in columns else []),
        ],
        *([f"In {name}:", *_fork(case)] for name, case in sweep.worst_cases[:1]),
        [f"{row.name}: {line}" for row in sweep.rows for line in _gate(row.summary["gate"])],
        [
            f"{row.name}: {found['verdict']}. {one_line(found['reason'], 1000)}"
            for row in sweep.rows
            if (found := row.summary["comparison"])
        ],
        [
            f"Warning ({some_of(names, 2)}): {one_line(text, 2000)}"
            for text, names in warned.items()
        ],
        *_study(tables.study_rows(sweep)),
        *_switching(sweep.switches),
        [f"Cost: {dollars(cost)}"] if (cost := sweep.cost_usd) is not None else [],
        [f"Verdict: {sweep.verdict}. {guidance.sweep_next_step(sweep)}"],
    )


def comparison_text(result: Mapping[str, Any]) -> str:
    names, matrix = [run["name"] for run in result["runs"]], result["matrix"]
    numbered = [f"{i} {name}" for i, name in enumerate(names, 1)]
    matrices = [
        _table(
            [metric, *map(str, range(1, len(names) + 1))],
            [[name, *map(number, row)] for name, row in zip(numbered, matrix[metric], strict=True)],
        )
        for metric in matrix
        if metric != "cases" and matrix["cases"]
    ]
    validated = result["cross_provider"]
    failing = [case for case in validated if not case["consistent"]]
    return _paragraphs(
        *(
            [f"{name} against {names[0]}", *_comparison(comparison)]
            for name, comparison in zip(names[1:], result["comparisons"], strict=True)
        ),
        ["Between runs; the diagonal is each run with itself."] if matrices else [],
        *matrices,
        [
            f"Cases consistent across runs: {len(validated) - len(failing)} of {len(validated)}.",
            *(
                f"  {one_line(c['id'])}: {one_line(c['reasons'][0])}"
                for c in failing[:_FORKS_SHOWN]
            ),
        ],
        *_switching(tables.comparison_switches(result)),
        [line for comparison in result["comparisons"] for line in _gate(comparison["gate"])],
        [
            f"Verdict: {result['verdict']}. {guidance.compared_next_step(result)}",
            f"Report: {shell_path(result['report'])}",
        ],
    )


def diagnosis_text(result: Mapping[str, Any]) -> str:
    rows = [
        (
            e["name"],
            number(e["agreement"]),
            str(e["peak_in_flight"] or "-"),
            str(e["trials"]["planned"]),
        )
        for e in result["experiments"]
    ]
    return _paragraphs(
        _table(("experiment", "agreement", "overlap", "trials"), rows),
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
        [
            f"Hidden drift ({finding['cause']}): {finding['evidence']}"
            for finding in result["hidden"]
        ],
        [f"Not fully tested: {cause}: {why}." for cause, why in result["untested"].items()],
        [say.sensitivity(result)],
        [f"Warning: {one_line(warning, 2000)}" for warning in result["warnings"]],
        [f"Calls: {result['calls']}. Report: {shell_path(result['report'])}"],
    )


def dry_run_text(
    jobs: Iterable[tuple[Mapping[str, Any], Mapping[str, Any], Mapping[str, WireRequest]]],
) -> str:
    """Each job's labels, unsent settings and requests. A body is shown as it would be sent."""
    blocks = []
    for labels, not_sent, requests in jobs:
        unsent = [f"# not sent, as unsupported: {name}={value}" for name, value in not_sent.items()]
        blocks.append([f"# {run_name(labels)}", *unsent])
        for case_id, request in requests.items():
            blocks.append([f"# {one_line(case_id)}: {request.path} {request.hash}", request.body])
    return _paragraphs(*blocks)


def _paragraphs(*blocks: Iterable[str]) -> str:
    return inert("\n\n".join(filter(None, ("\n".join(block) for block in blocks))))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    lines = [[one_line(cell, 70) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines] if rows else []


def _varying_table(cases: Sequence[CaseSummary], metric: str) -> list[str]:
    def tally(case: CaseSummary) -> str:
        decisions = [f"{one_line(d['text'], 20)} x{d['count']}" for d in case["decisions"]]
        return some_of(decisions or [f"{v['label']} x{v['count']}" for v in case["variants"]], 4)

    rows = [
        (case["id"], number(case["metrics"].get(metric)), tally(case), KIND_NAMES[found["kind"]])
        for case in cases[:_CASES_LISTED]
        if (found := case["divergence"])
    ]
    more = [f"and {len(cases) - len(rows):,} more, in the report"] if len(cases) > len(rows) else []
    return [*_table(("case that varies", metric, "replies", "differs in"), rows), *more]


def _fork(case: CaseSummary) -> Iterator[str]:
    for fork in case["divergence"]["forks"][:1] if case["divergence"] else ():
        counts = {variant["label"]: variant["count"] for variant in case["variants"]}
        gap = (
            ""
            if fork["token_gap"] is None
            else f", where the top two tokens are {fork['token_gap']:.3f} apart"
        )
        yield (
            f"Case {one_line(case['id'])} differs in {KIND_NAMES[fork['kind']]}, and forks at "
            f"character {fork['position']}{gap}:"
        )
        for label, text in zip(("A", fork["variant"]), fork["excerpts"], strict=True):
            yield f"  {f'{label} x{counts[label]}':5} {one_line(text, 600)}"


def _partings(cases: Sequence[CaseSummary]) -> Iterator[str]:
    for case in [case for case in cases if case.get("partings")][:_FORKS_SHOWN]:
        found = case["partings"][0]
        yield f"Case {one_line(case['id'])}: {one_line(say.parting(found), 300)}"
        for side in found["sides"][:2]:
            yield f"  x{side['count']:<4} {one_line(side['text'], 600)}"


def _switching(switches: Sequence[SwitchRow]) -> list[list[str]]:
    return [["May we switch?", *_table(*table)] for table in tables.switch_tables(switches)]


def _study(rows: tables.Rows) -> Iterator[list[str]]:
    """A few columns at a time, to fit the screen."""
    header, cells = tables.study_table(rows)
    for start in range(1, len(header), _STUDY_COLUMNS):
        part = slice(start, start + _STUDY_COLUMNS)
        lines = _table([header[0], *header[part]], [[row[0], *row[part]] for row in cells])
        yield [tables.STUDY_LEGEND, *lines] if start == 1 else lines


def _spending(summary: Summary) -> list[str]:
    cost = summary["metrics"].get("cost_usd")
    return [] if cost is None else [f"Cost: {dollars(cost)}"]


def _segments(summary: Summary) -> list[str]:
    names = say.main_metrics(summary["metrics"])
    segments = say.worst_segments(summary)
    rows = [
        (segment_name(s["labels"]), str(s["cases"]), *(number(s["metrics"][n]) for n in names))
        for s in segments[:_CASES_LISTED]
    ]
    more = [f"and {len(segments) - len(rows):,} more"] if len(segments) > len(rows) else []
    return [*_table(("segment", "cases", *names), rows), *more]


def _hidden_drift(summary: Summary) -> Iterator[str]:
    hidden = [(case, found) for case in summary["cases"] if (found := case["hidden_drift"])]
    for case, found in hidden[:_FORKS_SHOWN]:
        yield (
            f"Hidden drift in {one_line(case['id'])}: the text held, but log-probabilities "
            f"moved by {found['noise']:.3f}; its narrowest gap is {number(found['narrowest_gap'])}."
        )
    if len(hidden) > _FORKS_SHOWN:
        yield f"The report lists {len(hidden) - _FORKS_SHOWN} more."


def _gate(gate: Gate | None) -> Iterator[str]:
    if gate:
        checks = sorted(gate["checks"], key=lambda check: check["verdict"] != gate["verdict"])
        for check in checks[:_CASES_LISTED]:
            scope = f" for {one_line(name)}" if (name := say.gate_scope(check)) else ""
            yield f"Gate{scope}: {check['verdict']}: {one_line(say.gate_reason(check), 2000)}"


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield f"Against the baseline: {comparison['verdict']}. {one_line(comparison['reason'], 2000)}"
    cases = comparison["cases"]
    for case in cases[:1]:
        yield f"  The worst difference is in case {one_line(case['id'])}:"
        for role, text in zip(("baseline", "new run"), case["excerpts"], strict=True):
            yield f"    {role:8} {one_line(text, 600) or '(empty)'}"
    rows = [(c["id"], c["change"], say.yes_no(c["significant"])) for c in cases[:_CASES_LISTED]]
    yield from (f"  {line}" for line in _table(("case that differs", "how", "beyond chance"), rows))
    if len(cases) > len(rows):
        yield f"  and {len(cases) - len(rows):,} more, in the report"
    yield from (f"  {title}: {found}" for title, found in say.tests(comparison))
    for name, value in comparison["checks"].items():
        yield f"  {say.CHECK_NAMES[name]}: {say.yes_no(value)}"
    yield f"  {comparison['inputs']}"
    for found in comparison["input_differences"][:_CASES_LISTED]:
        before, after = (one_line(text, 60) for text in say.where_they_part(found))
        scope = f" ({one_line(some_of(found['cases'], 3))})" if found["cases"] else ""
        yield f"    {found['field']}{scope}: {before} -> {after}"
    yield f"  {comparison['reading']}"
    yield from (f"  Warning: {one_line(warning, 2000)}" for warning in comparison["warnings"])
