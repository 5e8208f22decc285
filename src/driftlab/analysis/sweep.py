"""A sweep's jobs side by side, from their summaries."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from driftlab.analysis.names import distinct_names
from driftlab.analysis.summary import Summary
from driftlab.analysis.verdicts import worst_verdict


def sweep_rows(summaries: Sequence[Summary]) -> list[dict[str, Any]]:
    """One row for each job.

    A job can agree with itself under load and still differ from the same requests sent alone,
    so `agreement_with_first` sets it against the first job that sent the same requests.
    """
    rows = []
    firsts: dict[tuple[str, ...], Summary] = {}
    names = distinct_names([summary["facets"] for summary in summaries])
    for name, summary in zip(names, summaries, strict=True):
        requests = tuple(case["request_hash"] for case in summary["cases"])
        first = firsts.setdefault(requests, summary) if all(requests) else summary
        across = None if first is summary else _agreement_across(first, summary)
        rows.append({"name": name, "agreement_with_first": across, "summary": summary})
    return rows


def sweep_verdict(rows: Sequence[Mapping[str, Any]], stopped: Sequence[Mapping[str, Any]]) -> str:
    """Jobs that are each steady, but differ on the same requests, are drift too."""
    verdicts = [row["summary"]["verdict"] for row in rows] + [job["verdict"] for job in stopped]
    apart = any(row["agreement_with_first"] not in (None, 1) for row in rows)
    return worst_verdict([*verdicts, "drift"] if apart else verdicts)


def _agreement_across(first: Summary, second: Summary) -> float | None:
    rates = []
    for a, b in zip(first["cases"], second["cases"], strict=True):
        if not (a["unmeasurable"] or b["unmeasurable"]):
            counts = {variant["response_hash"]: variant["count"] for variant in a["variants"]}
            same = sum(v["count"] * counts.get(v["response_hash"], 0) for v in b["variants"])
            rates.append(same / (a["replies"] * b["replies"]))
    return fmean(rates) if rates else None
