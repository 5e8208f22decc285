"""The numbers and verdicts of `summary.json`. Its sentences are no part of the format."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from driftlab.bundle.v1.bundle import Case, Run
from driftlab.bundle.v1.metrics import (
    PAIR_RATES,
    Metrics,
    Score,
    clopper_pearson,
    effective_size,
    score_case,
    score_run,
)
from driftlab.bundle.v1.replies import Json
from driftlab.core.hashing import hash_text, tag_non_finite

_WORST_FIRST = (
    *("error", "fail", "changed", "interrupted", "incomplete", "not_measurable", "inconclusive"),
    *("no_change_detected", "identical", "pass", "drift", "possibly_cached", "no_drift_observed"),
)
_REPEATS = range(2, 100_001)
_UNIQUE_ID_LENGTH = 16
_MICROSECONDS = re.compile(r"\.\d{6}")


def recomputable(summary: Json) -> Json:
    gate = summary["gate"]
    checks = [check | {"reason": None} for check in gate["checks"]] if gate else None
    return {
        **{key: summary[key] for key in ("run_id", "verdict", "imported", "trials", "metrics")},
        **{key: tag_non_finite(summary[key]) for key in ("labels", "not_sent")},
        **{key: sorted(summary[key]) for key in ("varying_cases", "replayed_cases")},
        "gate": gate and {"verdict": gate["verdict"], "checks": checks},
        "cases": [
            {key: case[key] for key in ("id", "metrics", "request_hash", "variants")}
            for case in summary["cases"]
        ],
    }


def summarize(run: Run, comparison: Json | None) -> Json:
    cases, trials = list(run.cases.values()), run.trial_counts()
    scores = [score_case(case, run.info["tolerance_pct"]) for case in cases]
    metrics, replayed = score_run(scores), _replayed(cases)
    doubts = {
        "possibly_cached": bool(replayed),
        "not_measurable": not all(case.measurable for case in cases),
        "incomplete": trials["planned"] != trials["ok"] + trials["empty"],
    }
    gate = None
    if checks := list(_gate(run.config.get("gate", {}), metrics, scores, any(doubts.values()))):
        worst = min((check["verdict"] for check in checks), key=_WORST_FIRST.index)
        gate = {"verdict": worst, "checks": checks}
    verdicts = [
        "no_drift_observed" if metrics["agreement"] == 1 else "drift",
        *(verdict for verdict, holds in doubts.items() if holds),
        *(part["verdict"] for part in (gate, comparison) if part),
    ]
    return {
        **{key: run.info[key] for key in ("imported", "labels", "not_sent")},
        "run_id": run.info["id"],
        "verdict": min(verdicts, key=_WORST_FIRST.index),
        "trials": trials,
        "metrics": metrics,
        "replayed_cases": replayed,
        "gate": gate,
        "varying_cases": [
            case.id
            for case in cases
            if len({None if reply.empty else reply.text for reply in case.replies}) > 1
        ],
        "cases": [_case(score) for score in scores],
    }


def _case(score: Score) -> Json:
    return {
        "id": score.case.id,
        "metrics": score.metrics,
        "request_hash": score.case.request_hash,
        "variants": [
            {"label": _label(rank), "response_hash": hash_text(text), "count": variant.times}
            | ({"text": text} if rank < 20 else {})
            for rank, (text, variant) in enumerate(score.case.variants.items())
        ],
    }


def _label(rank: int) -> str:
    return (_label(rank // 26 - 1) if rank >= 26 else "") + chr(ord("A") + rank % 26)


def _gate(minimums: Json, metrics: Metrics, scores: Sequence[Score], doubt: bool) -> Iterator[Json]:
    for name in (*PAIR_RATES, "schema_valid_rate", "citation_accuracy"):
        if (minimum := minimums.get(f"min_{name}")) is not None:
            shares = [s.sizes[name] / len(s.case.replies) for s in scores if name in s.sizes]
            cases = len(shares) if name in PAIR_RATES or not shares else effective_size(shares)
            yield _check(name, None, minimum, metrics, cases, doubt or len(shares) < len(scores))
    if (minimum := minimums.get("min_case_agreement")) is not None:
        yield from (_check("agreement", s.case.id, minimum, s.metrics, 1, doubt) for s in scores)


def _check(
    name: str, case_id: str | None, minimum: float, metrics: Metrics, cases: float, doubt: bool
) -> Json:
    value, low, high = (metrics[name + end] for end in ("", "_low", "_high"))

    def settles(repeats: int) -> bool:
        ends = clopper_pearson(value, cases * (repeats // 2 if name in PAIR_RATES else repeats))
        return ends[0] >= minimum or ends[1] < minimum

    verdict, needed = "inconclusive", None
    if value is not None and high < minimum:
        verdict = "fail"
    elif value is not None and not doubt:
        if low >= minimum:
            verdict = "pass"
        elif (found := bisect_left(_REPEATS, True, key=settles)) < len(_REPEATS):
            needed = _REPEATS[found]
    return {
        "metric": name,
        "case_id": case_id,
        "minimum": minimum,
        "value": value,
        "low": low,
        "high": high,
        "verdict": verdict,
        "repeats_needed": needed,
    }


def _replayed(cases: Sequence[Case]) -> list[str]:
    """The cases with signs that a cache answered."""
    requests_of_id = defaultdict(set)
    for case in cases:
        for reply in case.replies:
            requests_of_id[reply.id].add(case.request_hash or case.prompt or case.id)
    constant = {id_ for id_, requests in requests_of_id.items() if len(requests) > 1}
    return [
        case.id
        for case in cases
        if any(reply.marked_as_hit for reply in case.replies) or _has_copies(case, constant)
    ]


def _has_copies(case: Case, ids_of_other_requests: set[str | None]) -> bool:
    groups: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for reply in case.replies:
        id_ = reply.id or ""
        if len(id_) >= _UNIQUE_ID_LENGTH and id_ not in ids_of_other_requests:
            groups[id_, None].append(reply.text)
        elif id_ or _MICROSECONDS.search(reply.created or ""):
            groups[id_, reply.created].append(reply.text)
    by_chance = 0
    for (id_, _), texts in groups.items():
        if len(texts) > 1 and len(set(texts)) == 1:
            if not 0 < len(id_) < _UNIQUE_ID_LENGTH:
                return True
            by_chance += len(texts) - 1
    return 2 * by_chance >= len(case.replies) > 0
