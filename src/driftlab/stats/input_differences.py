"""What differs between two runs' inputs, field by field."""

from collections.abc import Callable, Sequence
from os.path import normpath
from typing import Any

from driftlab.core.dotted_names import flatten
from driftlab.core.hashing import short_hash
from driftlab.core.records import CaseResult, Run, RunInfo
from driftlab.stats.counting.summary_types import InputDifference
from driftlab.stats.matching import Pair

# Settings that decide where a result goes or how it is judged, not what the model is sent.
_BOOKKEEPING = (
    *("baseline", "gate", "output_dir", "sign_key", "tracking", "dry_run", "max_calls"),
    *("semantic_model", "diagnose", "regulatory_mappings", "change_level", "allow_missing_cases"),
    *("judge_model", "baseline_key", "segment_by", "max_cost_usd"),
    *("judge_span_model", "judge_provider", "judge_criteria", "levels", "checks", "locale"),
)
_BEFORE_THEY_WERE_SETTINGS = {
    "task.examples": True,
    "task.answer": "auto",
    "task.sample": "prompt",
    "provider.api": "chat",
}
_CASE_FIELDS: dict[str, Callable[[CaseResult], Any]] = {
    "prompt": lambda r: r.case.prompt,
    "expected": lambda r: r.case.expected,
    "system_prompt": lambda r: [m.content for m in r.case.messages if m.role == "system"],
    "turns": lambda r: r.case.turns,
    "files": lambda r: [f"{name}: {short_hash(file.hash)}" for name, file in r.case.files.items()],
    "retrieved_ids": lambda r: [snippet.id for snippet in r.case.snippets],
    "retrieved_snippets": lambda r: [snippet.text for snippet in r.case.snippets],
}


def input_differences(
    baseline: Run, candidate: Run, pairs: Sequence[Pair]
) -> list[InputDifference]:
    before, after = _fields(baseline), _fields(candidate)
    found: list[InputDifference] = [
        {"field": name, "baseline": before.get(name), "candidate": after.get(name), "cases": []}
        for name in dict.fromkeys([*before, *after])
        if before.get(name) != after.get(name)
    ]
    if (old := baseline.info.git) and (new := candidate.info.git) and old != new:
        commits = (state.commit[:10] + " with edits" * state.dirty for state in (old, new))
        found.append(
            InputDifference(
                field="git_commit", baseline=next(commits), candidate=next(commits), cases=[]
            )
        )
    # Another provider or task is another class, which says nothing more.
    implied = {f"{d['field'][:-4]}_target_" for d in found if d["field"].endswith(".name")}
    found = [difference for difference in found if difference["field"] not in implied]
    for name, read in _CASE_FIELDS.items():
        found += _case_difference(name, read, pairs)
    if not found:  # such as a driftlab release that words a task's instructions differently
        found += _case_difference("request", lambda r: r.request and r.request.hash, pairs)
    # The hash ignores the order of keys, and some servers generate a schema's fields in that order.
    one_hash = [
        (a, b) for a, b in pairs if a.request and b.request and a.request.hash == b.request.hash
    ]
    return found + _case_difference(
        "request_body", lambda r: r.request and r.request.body, one_hash
    )


def measured_settings(info: RunInfo) -> dict[str, Any]:
    return {key: value for key, value in info.settings.items() if key not in _BOOKKEEPING}


def _fields(run: Run) -> dict[str, Any]:
    info = run.info
    settings = measured_settings(info)
    replies = [reply for trial in run.trials if (reply := trial.reply)]
    served = {
        name: ", ".join(sorted({getattr(reply, name) for reply in replies} - {None})) or None
        for name in ("served_model", "upstream")
    }
    if len(addresses := {trial.exchange.endpoint for trial in run.trials} - {None}) > 1:
        served["endpoint"] = ", ".join(sorted(map(str, addresses)))
    if info.subject.called:
        served["platform"] = info.versions.get("system")
    found = {
        **(_BEFORE_THEY_WERE_SETTINGS if settings else {}),
        **{name: value for name, value in flatten(settings or info.labels) if value != []},
        **dict.fromkeys(info.not_sent),
        **info.inputs,
        **dict(flatten(info.backend)),
        **served,
    }
    if isinstance(path := found.get("task.cases"), str):  # one file, reached from two folders
        found["task.cases"] = normpath(path)
    return found


def _case_difference(
    name: str, read: Callable[[CaseResult], Any], pairs: Sequence[Pair]
) -> list[InputDifference]:
    differing = [(a, b) for a, b in pairs if read(a) != read(b)]
    ids = [a.case.id for a, _ in differing]
    return [
        {"field": name, "baseline": read(a), "candidate": read(b), "cases": ids}
        for a, b in differing[:1]
    ]
