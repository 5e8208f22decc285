"""Tables that every view shares: a model switch, segments, and a study of models by settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from driftlab.core.phrases import dollars, percent, some_of
from driftlab.reports.wording.run_names import distinct_names
from driftlab.stats.counting.metric_names import names_in, undecided_metric
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.segments import segment_name
from driftlab.stats.counting.summary_types import (
    AccuracyChange,
    Comparison,
    Gate,
    Summary,
    SwitchRow,
)
from driftlab.stats.counting.upper_limits import gates_accuracy_drop
from driftlab.stats.sweep import Sweep

Rows = list[dict[str, Any]]
_PAIRED = ("decision_agreement", "latency_p50_ms", "latency_p95_ms", "cost_per_1000_cases_usd")
_OF_THE_MODEL = ("model", "provider", "base_url", "dtype")
_OF_THE_SETUP = ("task_type", "temperature", "concurrency")
STUDY_LEGEND = (
    "In each cell: agreement, its 95% interval, and the share of replies that are their case's "
    "commonest (consistency_pct)."
)


class DisplayTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def switch_rows(switches: Sequence[SwitchRow]) -> Rows:
    """Return a row of plain values for each candidate model, for CSV and MLflow."""

    def row(each: SwitchRow) -> Iterator[tuple[str, Any]]:
        facts: Mapping[str, Any] = each["switch"]
        yield from (("candidate", each["candidate"]), ("baseline", each["baseline"]))
        yield "gate", each["gate"]
        accuracy: Mapping[str, Any] = paired_change(facts["case_accuracy"]) or {}
        for key in ("baseline", "candidate", "difference", "low", "high"):
            yield f"accuracy_{key}", accuracy.get(key)
        for key in ("regressed", "fixed"):
            yield key, " ".join(accuracy[key]) if accuracy else None
        for name in _PAIRED:
            yield from ((f"{name}_{side}", value) for side, value in facts[name].items())
        yield "decision_agreement_between", facts["decision_agreement_between"]
        for name, change in facts["field_accuracy"].items():
            yield from ((f"field.{name}_{s}", change[s]) for s in ("baseline", "candidate"))

    return [dict(row(each)) for each in switches]


def switch_tables(switches: Sequence[SwitchRow]) -> list[DisplayTable]:
    """Return a formatted table for each baseline, with a column for each of its candidates."""
    tables = []
    for baseline in dict.fromkeys(each["baseline"] for each in switches):
        own = [each for each in switches if each["baseline"] == baseline]
        columns = [dict(_cells(each)) for each in own]
        rows = []
        for title in dict.fromkeys(title for column in columns for title in column):
            cells = [column.get(title, ("", "n/a")) for column in columns]
            # The baseline's figures are over the cases that it shares with each candidate.
            before = " / ".join(dict.fromkeys(old for old, _ in cells if old))
            rows.append([title, before, *(new for _, new in cells)])
        tables.append(
            DisplayTable(["", f"{baseline} (baseline)", *(e["candidate"] for e in own)], rows)
        )
    return tables


def _cells(each: SwitchRow) -> Iterator[tuple[str, tuple[str, str]]]:
    facts = each["switch"]
    if accuracy := paired_change(facts["case_accuracy"]):
        yield "accuracy", _both(accuracy, percent)
        yield "difference, 95% interval", ("", _points(accuracy))
        for key, ids in (("regressed", accuracy["regressed"]), ("fixed", accuracy["fixed"])):
            yield f"cases {key}", ("", f"{len(ids)}: {some_of(ids, 3)}" if ids else "0")
    else:
        yield "accuracy", ("n/a", "n/a")
    for name, change in facts["field_accuracy"].items():
        yield f"accuracy of {name}", _both(change, percent)
    if (between := facts["decision_agreement_between"]) is not None:
        yield "decision agreement, within", _both(facts["decision_agreement"], percent)
        yield "decision agreement, between", ("", percent(between))
    yield "latency p50", _both(facts["latency_p50_ms"], _ms)
    yield "latency p95", _both(facts["latency_p95_ms"], _ms)
    yield "cost for 1,000 cases", _both(facts["cost_per_1000_cases_usd"], dollars)
    if each["gate"]:
        yield "gate", ("", each["gate"])


def comparison_switches(result: Mapping[str, Any]) -> list[SwitchRow]:
    first, *others = (run["name"] for run in result["runs"])
    pairs = zip(others, result["comparisons"], strict=True)
    return [_switch_row(first, name, found, found["gate"]) for name, found in pairs]


def _switch_row(baseline: str, name: str, comparison: Comparison, gate: Gate | None) -> SwitchRow:
    verdict = gate["verdict"] if gate else None
    return SwitchRow(baseline=baseline, candidate=name, switch=comparison["switch"], gate=verdict)


def segment_table(segments: Sequence[Mapping[str, Any]], comparison: Comparison) -> DisplayTable:
    rates = comparison["switch"]["case_accuracy"]
    rows = []
    for segment in segments:
        ids = segment["cases"]
        row = [segment_name(segment["labels"]), f"{len(segment['changed'])} of {len(ids)}"]
        found = paired_change({id_: rates[id_] for id_ in ids if id_ in rates})
        moved = f"{percent(found['baseline'])} to {percent(found['candidate'])}" if found else "n/a"
        rank = -len(segment["changed"]) / len(ids), found["difference"] if found else 0
        rows.append((rank, [*row, moved] if rates else row))
    header = ["Segment", "Cases that clearly changed", *(["Accuracy"] if rates else [])]
    return DisplayTable(header, [row for _, row in sorted(rows)])


def matrix_metrics(result: Mapping[str, Any]) -> list[str]:
    """Return the metrics that a comparison has between its runs, the most important first."""
    matrix = result["matrix"]
    levels = list(names_in(matrix).levels.values())[::-1]
    undecided = (undecided_metric(name) for name in levels)
    open_ = [name for name in undecided if any(any(row) for row in matrix.get(name, ()))]
    return [name for name in (*levels, *open_, "similarity") if matrix["cases"] and name in matrix]


def inconsistent_cases(result: Mapping[str, Any]) -> Rows:
    """Return the cases that are not consistent across the runs, worst first."""
    ids = dict.fromkeys(case["id"] for each in result["comparisons"] for case in each["cases"])
    places = {id_: place for place, id_ in enumerate(ids)}
    failing = (case for case in result["cross_provider"] if not case["consistent"])
    return sorted(failing, key=lambda case: places.get(case["id"], len(places)))


def run_switches(summary: Summary) -> list[SwitchRow]:
    """Return the run's switch row if its gate limits the drop in accuracy from its baseline."""
    gate, comparison = summary["gate"], summary["comparison"]
    if not (gate and comparison and gates_accuracy_drop(gate["checks"])):
        return []
    return [_switch_row(comparison["baseline"], "this run", comparison, gate)]


def sweep_tables(sweep: Sweep) -> dict[str, Rows]:
    tables = {"switch": switch_rows(sweep.switches), "study": study_rows(sweep)}
    return {name: rows for name, rows in tables.items() if rows}


def study_rows(sweep: Sweep) -> Rows:
    """A row for each job, if the jobs differ in more than their model."""
    summaries = [row.summary for row in sweep.rows]
    facets = [summary["facets"] for summary in summaries]
    others = [{k: v for k, v in each.items() if k not in _OF_THE_MODEL} for each in facets]
    own = [{k: v for k, v in each.items() if k not in _OF_THE_SETUP} for each in facets]
    models = _names([row.digest.model for row in sweep.rows], own)
    columns = _names([row.digest.setup for row in sweep.rows], others)
    names = ("agreement", "agreement_low", "agreement_high", "consistency_pct")
    rows = [
        {"model": model, "setting": column, **{name: s["metrics"][name] for name in names}}
        for model, column, s in zip(models, columns, summaries, strict=True)
    ]
    return rows if len(set(columns)) > 1 else []


def study_table(rows: Rows) -> DisplayTable:
    """Return a table with a row for each model, and a column for each task and setting."""
    columns = list(dict.fromkeys(row["setting"] for row in rows))
    cells: dict[str, dict[str, list[str]]] = {}
    for row in rows:
        cell = "n/a"
        if row["agreement"] is not None:
            ends = f"{row['agreement_low']:.2f}-{row['agreement_high']:.2f}"
            cell = f"{row['agreement']:.2f} ({ends}) {row['consistency_pct']:.0f}%"
        cells.setdefault(row["model"], {}).setdefault(row["setting"], []).append(cell)
    down = [[m, *("; ".join(found.get(c, "-")) for c in columns)] for m, found in cells.items()]
    return DisplayTable(["model", *columns], down)


def _names(keys: Sequence[str], facets: Sequence[Mapping[str, Any]]) -> list[str]:
    """Jobs with one key get one name."""
    firsts: dict[str, Mapping[str, Any]] = {}
    for key, each in zip(keys, facets, strict=True):
        firsts.setdefault(key, each)
    names = dict(zip(firsts, distinct_names(list(firsts.values())), strict=True))
    return [names[key] for key in keys]


def _points(change: AccuracyChange) -> str:
    difference, low, high = (100 * change[key] for key in ("difference", "low", "high"))
    return f"{difference:+.1f} points ({low:+.1f} to {high:+.1f})"


def _ms(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.0f} ms"


def _both(values: Mapping[str, Any], shown: Callable[[Any], str]) -> tuple[str, str]:
    return shown(values["baseline"]), shown(values["candidate"])
