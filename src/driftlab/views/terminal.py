"""Results as plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.analysis.names import run_name
from driftlab.analysis.summary import Summary
from driftlab.analysis.sweep import sweep_rows
from driftlab.phrases import shell_path, some_of
from driftlab.records import WireRequest
from driftlab.views import sentences as say
from driftlab.views.inert import inert, one_line
from driftlab.views.sentences import number

_CASES_LISTED = 12
_FORKS_SHOWN = 3
_CHECKS = ("schema_valid_rate", "citation_accuracy", "accuracy", "semantic_similarity")


def run_text(summary: Summary) -> str:
    metrics, trials = summary["metrics"], summary["trials"]
    shown = ["agreement", "answer_agreement", "similarity", *_CHECKS]
    rows = [
        (name, number(metrics[name]), _interval(metrics, name))
        for name in shown
        if metrics[name] is not None
    ]
    by_id = {case["id"]: case for case in summary["cases"]}
    varying = [by_id[case_id] for case_id in summary["varying_cases"]]
    return _paragraphs(
        [say.tested(summary), say.headline(summary)],
        _table(("metric", "value", "95% interval"), rows),
        _varying_table(varying),
        *(_fork(case) for case in varying[:_FORKS_SHOWN]),
        _hidden_drift(summary),
        _gate(summary),
        _comparison(summary["comparison"]) if summary["comparison"] else [],
        [f"Warning: {one_line(warning, 2000)}" for warning in summary["warnings"]],
        [
            "Trials: " + ", ".join(f"{count:,} {name}" for name, count in trials.items()),
            f"Verdict: {summary['verdict']}. {say.next_step(summary)}",
        ],
    )


def sweep_text(summaries: Sequence[Summary]) -> str:
    rows = sweep_rows(summaries)
    columns: dict[str, list[Any]] = {
        "job": [row["name"] for row in rows],
        "agreement": [s["metrics"]["agreement"] for s in summaries],
        "95% interval": [_interval(s["metrics"], "agreement") for s in summaries],
        "vs first": [row["agreement_with_first"] for row in rows],
        "answers": [s["metrics"]["answer_agreement"] for s in summaries],
        "accuracy": [s["metrics"]["accuracy"] for s in summaries],
        "failed": [
            str(s["trials"]["failed"]) if s["trials"]["failed"] else None for s in summaries
        ],
        "verdict": [s["verdict"] for s in summaries],
    }
    columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    cells = [
        [c if isinstance(c, str) else "-" if c is None else number(c) for c in col]
        for col in columns.values()
    ]
    legend = ["vs first: agreement with the first job that sent the same requests."]
    apart = [
        r["name"]
        for r in rows
        if r["agreement_with_first"] not in (None, 1) and not r["summary"]["varying_cases"]
    ]
    legend += [f"Steady, but unlike that first job: {some_of(apart)}."] if apart else []
    forks = [
        [f"In {row['name']}:", *_fork(case)]
        for row in rows
        for case in row["summary"]["cases"]
        if [case["id"]] == row["summary"]["varying_cases"][:1] and case["divergence"]["forks"]
    ]
    warned: dict[str, list[str]] = {}
    for row in rows:
        for warning in row["summary"]["warnings"]:
            warned.setdefault(warning, []).append(row["name"])
    return _paragraphs(
        [
            *_table(list(columns), list(zip(*cells, strict=True))),
            *(legend if "vs first" in columns else []),
        ],
        *forks[:1],
        [f"{row['name']}: {line}" for row in rows for line in _gate(row["summary"])],
        [
            f"Warning ({some_of(names, 2)}): {one_line(text, 2000)}"
            for text, names in warned.items()
        ],
    )


def comparison_text(result: Mapping[str, Any]) -> str:
    names, matrix = [run["name"] for run in result["runs"]], result["matrix"]
    numbered = [f"{i} {name}" for i, name in enumerate(names, 1)]
    matrices = [
        _table(
            [metric, *map(str, range(1, len(names) + 1))],
            [[name, *map(number, row)] for name, row in zip(numbered, matrix[metric], strict=True)],
        )
        for metric in ("agreement", "answer_agreement", "similarity")
    ]
    validated = result["cross_provider"]
    failing = [case for case in validated if not case["consistent"]]
    return _paragraphs(
        *(
            [f"{name} against {names[0]}", *_comparison(comparison)]
            for name, comparison in zip(names[1:], result["comparisons"], strict=True)
        ),
        ["Between runs; the diagonal is each run with itself."],
        *matrices,
        [
            f"Cases consistent across runs: {len(validated) - len(failing)} of {len(validated)}.",
            *(
                f"  {one_line(c['id'])}: {one_line(c['reasons'][0])}"
                for c in failing[:_CASES_LISTED]
            ),
        ],
        [f"Verdict: {result['verdict']}", f"Report: {shell_path(result['report'])}"],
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
        [say.diagnosis_headline(result)],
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
    lines = [header, *([one_line(cell, 70) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines] if rows else []


def _interval(metrics: Mapping[str, Any], name: str) -> str:
    low, high = metrics.get(f"{name}_low"), metrics.get(f"{name}_high")
    return "" if low is None else f"{number(low)} to {number(high)}"


def _varying_table(cases: Sequence[Mapping[str, Any]]) -> list[str]:
    rows = [
        (
            case["id"],
            number(case["metrics"]["agreement"]),
            some_of([f"{v['label']} x{v['count']}" for v in case["variants"]], 4),
            say.KIND_NAMES[case["divergence"]["kind"]],
        )
        for case in cases[:_CASES_LISTED]
    ]
    more = [f"and {len(cases) - len(rows):,} more, in the report"] if len(cases) > len(rows) else []
    return [*_table(("case that varies", "agreement", "variants", "differs in"), rows), *more]


def _fork(case: Mapping[str, Any]) -> Iterator[str]:
    for fork in case["divergence"]["forks"][:1]:
        variants = {variant["label"]: variant for variant in case["variants"]}
        gap = (
            ""
            if fork["token_gap"] is None
            else f", where the top two tokens are {fork['token_gap']:.3f} apart"
        )
        yield f"Case {one_line(case['id'])} forks at character {fork['position']}{gap}:"
        if fork["shared"]:
            yield f"  both  {'…' if len(fork['shared']) >= 80 else ''}{one_line(fork['shared'])}"
        for label, text in (
            ("A", fork["common_continues"]),
            (fork["variant"], fork["variant_continues"]),
        ):
            variant = variants[label]
            tally = f"{label} x{variant['count']}"
            yield f"  {tally:5} {one_line(text) or '(ends here)'}"


def _hidden_drift(summary: Summary) -> Iterator[str]:
    hidden = [case for case in summary["cases"] if case["hidden_drift"]]
    for case in hidden[:_FORKS_SHOWN]:
        found = case["hidden_drift"]
        yield (
            f"Hidden drift in {one_line(case['id'])}: the text held, but log-probabilities "
            f"moved by {found['noise']:.3f}; its narrowest gap is {number(found['narrowest_gap'])}."
        )
    if len(hidden) > _FORKS_SHOWN:
        yield f"The report lists {len(hidden) - _FORKS_SHOWN} more."


def _gate(summary: Summary) -> Iterator[str]:
    if gate := summary["gate"]:
        checks = sorted(gate["checks"], key=lambda check: check["verdict"] != gate["verdict"])
        for check in checks[:_CASES_LISTED]:
            scope = f" for {one_line(check['case_id'])}" if check["case_id"] else ""
            yield f"Gate{scope}: {check['verdict']}: {check['reason']}."


def _comparison(comparison: Mapping[str, Any]) -> Iterator[str]:
    yield f"Against the baseline: {comparison['verdict']}. {comparison['reason']}"
    for name, value in comparison["checks"].items():
        yield f"  {say.CHECK_NAMES[name]}: {say.yes_no(value)}"
    yield f"  {comparison['inputs']}"
    for found in comparison["input_differences"][:_CASES_LISTED]:
        before, after = (one_line(str(found[side]), 50) for side in ("baseline", "candidate"))
        scope = f" ({some_of(found['cases'], 3)})" if found["cases"] else ""
        yield f"    {found['field']}{scope}: {before} -> {after}"
    if test := comparison["test"]:
        for part in ("text", "answers"):
            effect, p = test[part]["effect_size"], test[part]["p_value"]
            yield f"  {part.capitalize()}: effect {number(effect)}, p = {p:.2g}"
    rows = [
        (
            c["id"],
            number(c["text_effect"]),
            number(c["answer_effect"]),
            f"{c['q_value']:.2g}",
            say.yes_no(c["significant"]),
        )
        for c in comparison["cases"]
    ]
    header = ("case that differs", "text effect", "answer effect", "q", "beyond chance")
    yield from (f"  {line}" for line in _table(header, rows))
    yield from (f"  Warning: {warning}" for warning in comparison["warnings"])
