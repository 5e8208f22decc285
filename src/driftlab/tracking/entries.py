"""What MLflow shows of a run, a sweep, a comparison and a diagnosis."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.storage import read_json
from driftlab.core.dotted_names import flatten
from driftlab.core.hashing import hash_file, hash_json
from driftlab.core.phrases import some_of
from driftlab.core.records import Run, RunInfo
from driftlab.core.settings import SAMPLING
from driftlab.reports import guidance
from driftlab.reports.agreement_chart import agreement_figure
from driftlab.reports.results.flat_rows import (
    case_rows,
    field_rows,
    sensitivity_rows,
    step_rows,
    trial_rows,
)
from driftlab.reports.safe_text import one_line
from driftlab.reports.score_chart import score_figure
from driftlab.reports.sentences import main_metrics
from driftlab.reports.tables import comparison_switches, sweep_tables, switch_rows
from driftlab.reports.wording.findings import findings
from driftlab.stats.counting.summary_types import Comparison, Summary
from driftlab.stats.sweep import Sweep
from driftlab.tracking.messages import DatasetEntry, Entry, RunStatus
from driftlab.tracking.tags import JOBS_SEALED_TAG
from driftlab.tracking.traces import run_traces
from driftlab.tracking.values import param_name, param_value, storable

MOST_TABLE_ROWS = 2000
_LONGEST_CELL = 1000
_LONGEST_REASON = 400
# Settings that repeat a label, or that would only add noise to the compare view.
_UNLISTED = (
    *("provider.name", "provider.model", "provider._target_", "task.name", "task._target_"),
    *("tracking.", "diagnose.", "regulatory_mappings.", "retry.", "dry_run", "output_dir"),
    *("sign_key", "gate.junit", "gate.markdown", "provider.model_params."),
)


def traces_entry(run: Run, summary: Summary) -> Entry:
    """Return the part of a run's entry that can be logged before its bundle is sealed."""
    traces = run_traces(run, summary, run.info.config["tracking"]["max_traces"])
    distinct = sum(len(result.variants) for result in run.cases)
    return Entry(
        "FINISHED", tags={"traces": f"{len(traces)} of {distinct} distinct replies"}, traces=traces
    )


def run_entry(bundle: Path, run: Run, summary: Summary) -> Entry:
    info, traced = run.info, traces_entry(run, summary)
    metrics = {name: value for name, value in summary["metrics"].items() if value is not None}
    metrics |= {f"trials_{status}": count for status, count in summary["trials"].items()}
    tags = _tags(info) | traced.tags | {"verdict": summary["verdict"]}
    if summary["peak_in_flight"]:
        metrics["peak_in_flight"] = summary["peak_in_flight"]
    segments = [
        s["labels"] | {"cases": s["cases"], **s["metrics"]} for s in summary.get("segments", [])
    ]
    metrics |= {f"parted_by_{cause}": n for cause, n in summary.get("parted_by", {}).items()}
    if stopping := summary.get("stopping"):
        metrics["repeats_made"] = stopping["rounds"]
    fields = list(field_rows(summary))
    metrics |= {
        param_name(f"field.{row['path']}")[:230] + f".{name}": row[name]
        for row in fields
        for name in ("agreement", "accuracy")
        if row[name] is not None
    }
    for whole in summary.get("sensitivity", ()):
        prefix = param_name(f"sensitivity.{whole['name']}")[:220]
        figures = ((name, value) for name, value in whole.items() if isinstance(value, float))
        metrics |= {f"{prefix}.{name}": value for name, value in figures}
    if sensitive := [
        s["name"] for s in summary.get("sensitivity", ()) if s["verdict"] == "sensitive"
    ]:
        tags["driftlab.sensitive_to"] = param_value(some_of(sensitive, 20))
    if flipped := summary.get("flipped_cases"):
        tags["driftlab.flipped_cases"] = param_value(some_of(flipped, 20))
    if summary["gate"]:
        tags["gate"] = summary["gate"]["verdict"]
    if summary["warnings"]:
        tags["warnings"] = param_value(" ".join(summary["warnings"]))
    if len(run.trials) > MOST_TABLE_ROWS:
        tags["trials_table"] = (
            f"the first {MOST_TABLE_ROWS} of {len(run.trials)}; all are in the bundle"
        )
    if comparison := summary["comparison"]:
        metrics |= _change_metrics(comparison)
        tags |= {"baseline": comparison["baseline"], "comparison": comparison["verdict"]}
        tags |= (
            {"changes": param_value("; ".join(found))} if (found := comparison["changes"]) else {}
        )
    strips = score_figure(run, scores) if (scores := summary.get("scores")) else ""
    quoted = quoted_in_note([*findings(summary), *([comparison["reason"]] if comparison else [])])
    return Entry(
        status="FAILED" if summary["trials"]["failed"] else "FINISHED",
        params=_params(info) | _request_hash(run),
        metrics=metrics,
        tags=tags,
        tables={
            "cases.json": _table(case_rows(run, summary)),
            "trials.json": _table(trial_rows(run)),
        }
        | ({"fields.json": _table(fields)} if fields else {})
        | ({"steps.json": _table(step_rows(summary))} if summary.get("steps") else {})
        | ({"sensitivity.json": _table(sensitivity_rows(summary))} if run.forms else {})
        | ({"segments.json": _table(segments)} if segments else {}),
        texts={
            "agreement.svg": agreement_figure([(c["id"], c["metrics"]) for c in summary["cases"]])
        }
        | ({"scores.svg": strips} if strips else {}),
        bundle=str(bundle),
        traces=traced.traces,
        prompts=tuple(uri for name, uri in info.inputs.items() if name.endswith("_uri")),
        dataset=_dataset(bundle, run),
        ended_ms=_sealed_ms(bundle),
        note=f"{guidance.headline(summary)}{quoted}"
        f"{guidance.next_step(summary)} Open `bundle/report.html` under Artifacts.",
        links=tuple(
            filter(None, (summary.get("rescored_from"), comparison and comparison["baseline"]))
        ),
        digest=hash_file(bundle / layout.MANIFEST),
    )


def stopped_entry(info: RunInfo, bundle: Path | None, verdict: str, error: str) -> Entry:
    """A run that ended without a sealed bundle."""
    return Entry(
        status="KILLED" if verdict == "interrupted" else "FAILED",
        params=_params(info),
        tags=_tags(info) | {"verdict": verdict, "stopped_by": param_value(error)},
        bundle=str(bundle) if bundle else None,
    )


def sweep_entry(sweep: Sweep, report: str) -> Entry:
    table = [
        {
            "name": name,
            "verdict": summary["verdict"],
            **{metric: summary["metrics"][metric] for metric in main_metrics(summary["metrics"])},
            "agreement_with_first": with_first,
            **summary["metrics"],
            **summary["labels"],
            "run_id": summary["run_id"],
        }
        for name, summary, with_first, _ in sweep.rows
    ]
    missing = [{"name": name, "verdict": "missing"} for name in sweep.missing]
    figure = agreement_figure([(row.name, row.summary["metrics"]) for row in sweep.rows])
    tags = {"verdict": sweep.verdict, JOBS_SEALED_TAG: str(len(sweep.rows))}
    return Entry(
        status=_status("incomplete" if missing else sweep.verdict),
        params={"jobs": str(len(table) + len(sweep.stopped) + len(missing))},
        tags=tags | {"missing_jobs": storable("; ".join(sweep.missing))[:5000] or "none"},
        metrics={} if sweep.cost_usd is None else {"cost_usd": sweep.cost_usd},
        tables={"jobs.json": _table([*table, *sweep.stopped, *missing])}
        | {f"{name}.json": _table(rows) for name, rows in sweep_tables(sweep).items()},
        texts={"report.html": report, "agreement.svg": figure},
        note=f"{guidance.sweep_headline(sweep)} {guidance.sweep_next_step(sweep)} "
        "Open `report.html` or `jobs.json` under Artifacts.",
    )


def comparison_entry(result: Mapping[str, Any], report: str) -> Entry:
    ids = tuple(run["run_id"] for run in result["runs"])
    first, *others = comparisons = result["comparisons"]
    changes = [{"candidate": c["candidate"], **case} for c in comparisons for case in c["cases"]]
    rows = [{k: v for k, v in row.items() if not isinstance(v, list | dict)} for row in changes]
    reasons = quoted_in_note([comparison["reason"] for comparison in comparisons[:3]])
    fields = [
        {"candidate": c["candidate"], **dict(flatten(field))}
        for c in comparisons
        for field in c["fields"]
    ]
    return Entry(
        status="FINISHED",
        params={"baseline": ids[0], "candidates": param_value(",".join(ids[1:]))},
        metrics={} if others else _change_metrics(first),
        tags={"verdict": result["verdict"], "baseline": ids[0]},
        tables={"switch.json": _table(switch_rows(comparison_switches(result)))}
        | ({"cases.json": _table(rows)} if rows else {})
        | ({"fields.json": _table(fields)} if fields else {}),
        texts={"report.html": report, "comparison.json": json.dumps(storable(result), indent=1)},
        note=f"{guidance.VERDICT_TITLES[result['verdict']]}.{reasons}"
        f"{guidance.compare_command_next_step(result)} "
        "Open `report.html` under Artifacts. The runs compared, baseline first:",
        links=ids,
    )


def diagnosis_entry(result: Mapping[str, Any], report: str) -> Entry:
    findings = result["findings"]
    rows = [{key: finding[key] for key in ("cause", "evidence", "remedy")} for finding in findings]
    return Entry(
        status=_status(result["verdict"]),
        params={name: param_value(value) for name, value in result["labels"].items()},
        metrics={"findings": len(findings), "calls": result["calls"]},
        tags={"verdict": result["verdict"], "causes": ",".join(r["cause"] for r in rows) or "none"},
        tables={"findings.json": _table(rows)} if rows else {},
        texts={"report.html": report, "diagnosis.json": json.dumps(storable(result), indent=1)},
        note=f"{guidance.diagnosis_headline(result)} "
        "Open `report.html` under Artifacts for the findings. Each experiment is a child run.",
    )


def halted_entry(verdict: str) -> Entry:
    """A sweep or diagnosis that did not reach its end."""
    return Entry(status=_status(verdict), tags={"verdict": verdict})


def quoted_in_note(sentences: Sequence[str]) -> str:
    """Set sentences that may quote replies in an indented block, where Markdown reads nothing."""
    lines = "\n".join(f"    {one_line(sentence, _LONGEST_REASON)}" for sentence in sentences)
    return f"\n\n{lines}\n\n" if lines else " "


def _dataset(bundle: Path, run: Run) -> DatasetEntry:
    info = run.info
    file = info.settings.get("task", {}).get("cases")
    name = Path(file).name if file else info.labels.get("task_type") or "cases"
    digest = info.inputs["dataset_hash"].partition(":")[2][:32]  # MLflow holds 36 characters
    source = (bundle / layout.CASES).absolute().as_uri()
    return DatasetEntry(param_value(name), digest, source, len(run.cases))


def _sealed_ms(bundle: Path) -> int | None:
    with suppress(KeyError, TypeError, ValueError):  # only a signature vouches for this field
        sealed = datetime.fromisoformat(read_json(bundle / layout.MANIFEST)["sealed"])
        return round(sealed.timestamp() * 1000)
    return None


def _status(verdict: str) -> RunStatus:
    if verdict == "interrupted":
        return "KILLED"
    return "FAILED" if verdict in ("error", "incomplete") else "FINISHED"


def _params(info: RunInfo) -> dict[str, str]:
    values = dict(info.labels)
    if info.settings:
        settings = (item for item in flatten(info.settings) if not item[0].startswith(_UNLISTED))
        rag = "corpus_hash" in info.inputs
        listed = {k: v for k, v in settings if rag or not k.startswith("retriever.")}
        values = {k: v for k, v in listed.items() if v is not None and v != []} | values
        for name in SAMPLING:
            if values[name] is None:
                values[name] = "not sent" if name in info.not_sent else "provider default"
    values |= {**info.inputs, **dict(flatten(info.backend))}
    return {param_name(name): param_value(value) for name, value in values.items()}


def _request_hash(run: Run) -> dict[str, str]:
    """One request's own hash, or the hash of the sorted list of several."""
    hashes = sorted({result.request.hash for result in run.cases if result.request})
    return {"request_hash": hashes[0] if len(hashes) == 1 else hash_json(hashes)} if hashes else {}


def _tags(info: RunInfo) -> dict[str, str]:
    named = {key: info.labels.get(key) for key in ("provider", "model", "task_type")}
    tags = {key: param_value(value) for key, value in named.items() if value is not None}
    if info.rescored:
        tags["driftlab.rescored_from"] = param_value(info.rescored.run_id)
    if info.git:
        tags["mlflow.source.git.commit"] = param_value(info.git.commit)
        tags["mlflow.source.git.dirty"] = param_value(info.git.dirty)
    return tags | ({} if info.subject.called else {"imported": "true"})


def _change_metrics(comparison: Comparison) -> dict[str, float]:
    if not (test := comparison["test"]):
        return {}
    levels = (item for item in test["levels"].items() if item[0] != "output")
    metrics = {
        "change_p_value": test["p_value"],
        "change_text_effect": test["levels"]["output"]["effect_size"]
        if "output" in test["levels"]
        else 0.0,
        **{f"change_{name}_effect": level["effect_size"] for name, level in levels},
    }
    if accuracy := comparison["accuracy"]:
        metrics["change_accuracy"] = accuracy["difference"]
    metrics |= {f"change_{k}": c["difference"] for k, c in comparison.get("pass_hats", {}).items()}
    if score := comparison.get("score"):
        metrics["change_score_mean"] = score["difference"]
    if comparison["verdict"] != "inconclusive":
        metrics["changed"] = float(comparison["verdict"] == "changed")
    return metrics


def _table(rows: Any) -> list[dict[str, Any]]:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return storable(value if len(value) <= _LONGEST_CELL else value[:_LONGEST_CELL] + "…")
        return value

    return [{k: cell(v) for k, v in row.items()} for row in islice(rows, MOST_TABLE_ROWS)]
