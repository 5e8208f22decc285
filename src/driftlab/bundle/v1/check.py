"""Checks the content of a format 1 bundle.

hashes     request, prompt and response hashes are those of the recorded texts
replies    each line's reply and its fields are what the raw response says
counts     every planned trial is there, once, in the sealed order
metrics    the summary and each line's judgement follow from the trials
"""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftlab.bundle.checklist import Checklist
from driftlab.bundle.storage import read_json, read_lines, reporting_damage
from driftlab.bundle.v1.answers import Answer, most_common, same_decision, same_facts
from driftlab.bundle.v1.bundle import Run, read_baseline_answers, read_plan, read_variants
from driftlab.bundle.v1.replies import NO_REPLY, Json, read_reply
from driftlab.bundle.v1.summary import recomputable, summarize
from driftlab.core.errors import BundleError
from driftlab.core.hashing import hash_json, hash_text

_TRACE = "trace.jsonl"
_LABELS = ("model", "provider", "temperature", "seed", "task_type")
_ATTEMPT = ("duration_ms", "waited_ms", "http_status", "error", "body", "headers")
# Fields of a line that nothing else determines, or that a later check covers.
_AS_RECORDED = (
    *("sequence", "case_id", "repeat", "compliance_metrics", "error", "in_flight"),
    "raw_response",
)


def check(folder: Path, found: Checklist, *, sealed: bool, manifest: dict[str, Any]) -> None:
    """`manifest` is empty if the bundle is open, or its manifest cannot be read."""
    run = None
    with found.checking("hashes", _TRACE):
        plan = read_plan(folder, _check_requests(folder, found))
        _check_trace(folder, found, plan, sealed)
        run = plan
    if run is None:
        return
    with found.checking("replies", _TRACE):
        if run.info["imported"]:
            found.skip("replies", "an imported log has no raw responses")
    with found.checking("counts", _TRACE):
        _check_counts(found, run, sealed, manifest)
    if sealed:
        with found.checking("metrics", "summary.json"):
            read_variants(folder, run)
            _check_summary(folder, found, run)
            _check_judgements(folder, found, run)


def _check_requests(folder: Path, found: Checklist) -> dict[Any, str]:
    hashes = {}
    for where, line in read_lines(folder / "requests.jsonl"):
        with reporting_damage(where):
            path, body = line["path"], json.loads(line["body"])
            digest = hash_json({"path": path, "body": body} if line["model_in_path"] else body)
            if digest != line["request_hash"]:
                found.fail("hashes", f"{where}: request_hash is not the hash of the request")
            hashes[line["request_hash"]] = digest
    return hashes


def _check_trace(folder: Path, found: Checklist, run: Run, sealed: bool) -> None:
    """Adds each trial to `run`."""
    seen = set()
    repeats = math.inf if run.info["imported"] else run.info["labels"]["repeats"]
    lines = read_lines(folder / _TRACE, allow_truncated_end=(folder / "journal.jsonl").exists())
    for number, (where, line) in enumerate(lines, 1):
        with reporting_damage(where):
            case, repeat = run.cases.get(line["case_id"]), line["repeat"]
            if case is None or not isinstance(repeat, int):
                raise BundleError(f"{where} is not a trial of any case in cases.jsonl")
            case.add_trial(line)
            _check_line(found, run, where, line)
            if sealed and line["sequence"] != number:
                found.fail("counts", f"{where} was sealed as line {line['sequence']}")
        if (case.id, repeat) in seen or not 0 <= repeat < repeats:
            found.fail("counts", f"{where}: repeat {repeat} of {case.id} is doubled or unplanned")
        seen.add((case.id, repeat))


def _check_line(found: Checklist, run: Run, where: str, line: Json) -> None:
    """Write the line again from its raw response and the plan, and compare."""
    info, case = run.info, run.cases[line["case_id"]]
    attempts = [
        {"timestamp": _in_utc(attempt["timestamp"]), **{name: attempt[name] for name in _ATTEMPT}}
        for attempt in line["attempts"]
    ]
    raw, kept = read_reply(info["reply_format"], line["raw_response"]), NO_REPLY
    if line["response"] is not None:
        usage = line["usage"]
        kept = {name: line[name] for name in NO_REPLY} | {
            "usage": {n: usage[n] for n in ("input_tokens", "output_tokens")} if usage else None,
            "has_logprobs": bool(line["has_logprobs"]) and raw["has_logprobs"],
            "notices": list(line["notices"]),
        }
    expected = {
        "timestamp": attempts[-1]["timestamp"] if attempts else info["created"],
        "run_id": info["id"],
        **{name: info["labels"].get(name) for name in _LABELS},
        "status": _status(kept),
        "prompt": case.prompt,
        "prompt_hash": case.prompt_hash,
        "request_hash": case.request_hash,
        "response_hash": None if kept is NO_REPLY else hash_text(kept["response"]),
        "execution_time_ms": attempts[-1]["duration_ms"] if attempts else None,
        "regulatory_mappings": run.config["regulatory_mappings"],
        **kept,
        "attempts": attempts,
        **{name: line[name] for name in _AS_RECORDED},
    }
    for name in _differing(expected, line):
        found.fail("hashes", f"{where}: {name} does not follow from the recorded content")
    if info["imported"]:
        return
    # The body of an error is no reply, whatever it reads as. And as text, any body reads.
    refused = info["reply_format"] == "text" and attempts[-1]["error"]
    if kept is NO_REPLY and (refused or attempts[-1]["http_status"] != 200):
        return
    if names := _differing({"status": _status(raw)} | raw, {"status": _status(kept)} | kept):
        found.fail("replies", f"{where}: {', '.join(names)} not as raw_response has it")


def _in_utc(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone(UTC).isoformat(timespec="microseconds")


def _status(reply: Json) -> str:
    return "failed" if reply["response"] is None else "empty" if reply["empty_reason"] else "ok"


def _check_counts(found: Checklist, run: Run, sealed: bool, manifest: Json) -> None:
    info, counts = run.info, run.trial_counts()
    trials = sum(case.trials for case in run.cases.values())
    if not sealed:
        found.skip("counts", f"{trials} of {info['planned']} trials so far")
        return
    for case in () if info["imported"] else run.cases.values():
        if case.trials != (repeats := info["labels"]["repeats"]):
            found.fail("counts", f"{_TRACE} has {case.trials} of the {repeats} trials of {case.id}")
    if trials != info["planned"]:
        found.fail("counts", f"{_TRACE} has {trials} trials, not {info['planned']}")
    if manifest:
        if manifest["trials"] != counts:
            found.fail("counts", f"manifest.json counts {manifest['trials']}, not {counts}")
        repeated = {"run_id": info["id"], "inputs": info["inputs"], "versions": info["versions"]}
        for name in _differing(repeated, manifest):
            if name in repeated:
                found.fail("files", f"manifest.json: {name} differs from run.json")
    if counts["failed"]:
        found.note("counts", f"{counts['failed']} failed: the run is incomplete")


def _check_summary(folder: Path, found: Checklist, run: Run) -> None:
    stored = read_json(folder / "summary.json")
    fresh = summarize(run, stored["comparison"])
    if stored["comparison"]:
        found.note("metrics", "except the comparison; `driftlab compare` redoes it")
    for path, was, now in _mismatches(recomputable(stored), recomputable(fresh)):
        found.fail("metrics", f"summary.json: {path} is {was}, but the trials give {now}")


def _check_judgements(folder: Path, found: Checklist, run: Run) -> None:
    """Each line is judged against the baseline's answer, or else its case's most common one."""
    references = {
        case.id: most_common([(v.answer, v.times) for v in case.variants.values()])
        for case in run.cases.values()
        if case.variants
    } | read_baseline_answers(folder)
    for where, line in read_lines(folder / _TRACE):
        with reporting_damage(where):
            answer = reference = None
            if line["status"] != "failed":
                reference = references.get(line["case_id"])
            if line["status"] == "ok":
                answer = run.cases[line["case_id"]].variants[line["response"]].answer
            if line["compliance_metrics"] != _judged(answer, reference, run.info["tolerance_pct"]):
                found.fail("metrics", f"{where}: compliance_metrics do not follow from the answers")


def _judged(answer: Answer | None, reference: Answer | None, tolerance_pct: float) -> Json:
    """`answer` is None for an empty reply, which departs from everything."""
    judged: Json = {
        "schema_valid": answer and answer.schema_valid,
        "citation_accuracy": answer and answer.citation_accuracy,
        "decision_flip": None,
        "factual_drift": None,
    }
    if reference:
        judged["factual_drift"] = not (answer and same_facts(answer, reference))
        if reference.decides:
            judged["decision_flip"] = not (
                answer and same_decision(answer, reference, tolerance_pct)
            )
        if not answer and reference.schema_valid is not None:
            judged["schema_valid"] = False
    return judged


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    return [key for key in {**a, **b} if key not in a or key not in b or a[key] != b[key]]


def _mismatches(stored: Any, fresh: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    if stored == fresh:
        return
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key in {**stored, **fresh}:
            ours, theirs = stored.get(key, "absent"), fresh.get(key, "absent")
            yield from _mismatches(ours, theirs, f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for index, pair in enumerate(zip(stored, fresh, strict=True)):
            yield from _mismatches(pair[0], pair[1], f"{path}[{index}]")
    elif not (
        isinstance(stored, float | int)
        and isinstance(fresh, float)
        and math.isclose(stored, fresh, rel_tol=1e-9, abs_tol=1e-9)
    ):
        yield path, repr(stored)[:80], repr(fresh)[:80]
