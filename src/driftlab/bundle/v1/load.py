"""Gives format 1's JSON the fields that format 2 added. No stored result changes."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from driftlab.core.hashing import hash_json

Json = dict[str, Any]

_KINDS = {
    "driftlab.tasks.prompt.PromptTask": "prompt",
    "driftlab.tasks.rag.RagTask": "rag",
    "driftlab.tasks.summary.SummaryTask": "summary",
    "driftlab.tasks.sql.SqlTask": "sql",
}


def upgrade_run(run: Json, config: Json, cases: Iterable[Json]) -> Json:
    task, imported = config.get("task", {}), run["imported"]
    kind = "prompt" if imported else _KINDS.get(task.get("_target_"), "plugin")
    reader: Json = {"kind": kind}
    if kind == "summary":
        reader["json_schema"] = _schema(cases, run["inputs"].get("schema_hash"))
        reader["decisions"] = {"decision_field": task.get("decision_field")}
    subject = "log" if imported else "model"
    return run | {
        "inputs": {name: str(digest) for name, digest in run["inputs"].items()},
        "subject": {"kind": subject, "called": not imported, "on_the_wire": not imported},
        "reader": reader,
        "rules": {"replies": 1, "answers": 1},
    }


def endpoint(backend: Mapping[str, Any], resumes: Iterable[Mapping[str, Any]]) -> str | None:
    """The address of every trial, unless a resume moved the run and left no record of where."""
    moved = any("provider.base_url" in note["changed"] for note in resumes)
    return None if moved else backend.get("endpoint")


def upgrade_answer(answer: Json) -> Json:
    """Format 1 kept whatever a plug-in gave, such as a number where text belongs."""
    texts = (name for name in ("value", "decision") if answer[name] is not None)
    return answer | {name: str(answer[name]) for name in texts}


def upgrade_summary(summary: Json) -> Json:
    gate, comparison = summary["gate"], summary["comparison"]
    return summary | {
        "metrics": _metrics(summary["metrics"]),
        "hosts": [],
        "alerts": [],
        "gate": gate and gate | {"checks": [check | {"cases": []} for check in gate["checks"]]},
        "comparison": comparison and _comparison(comparison),
        "cases": [_case(case) for case in summary["cases"]],
    }


def _schema(cases: Iterable[Json], digest: str | None) -> str | None:
    """The summary task sent its schema as the last line of the system message."""
    for case in cases:
        with suppress(ValueError, LookupError):
            text: str = case["messages"][0]["content"].rpartition("\n")[2]
            if hash_json(json.loads(text)) == digest:
                return text
    return None


def _metrics(metrics: Json) -> Json:
    flips = metrics["decision_flip_rate"]
    return metrics if flips is None else metrics | {"decision_agreement": 1 - flips}


def _case(case: Json) -> Json:
    if divergence := case["divergence"]:
        sides = "common_continues", "variant_continues"
        forks = [f | {"excerpts": [f["shared"] + f[s] for s in sides]} for f in divergence["forks"]]
        divergence = divergence | {"forks": forks}
    return case | {"metrics": _metrics(case["metrics"]), "decisions": [], "divergence": divergence}


def _comparison(comparison: Json) -> Json:
    if test := comparison["test"]:
        parts = {name: test[name] | {"counted": True} for name in ("text", "answers")}
        levels = {"answer": parts["answers"], "output": parts["text"]}
        test = test | {"levels": levels, "rates": {}}
    return comparison | {
        "change_level": "output",
        "reading": "Each run's answers were compared as it had recorded them.",
        "changes": [],
        "repeats_needed": None,
        "detectable_change": None,
        "accuracy": None,
        "test": test,
        "cases": [_changed_case(case) for case in comparison["cases"]],
    }


def _changed_case(case: Json) -> Json:
    old, new = case["baseline"], case["candidate"]
    after = next((variant for variant in new if variant["text"] != old[0]["text"]), new[0])
    before = next((variant for variant in old if variant["text"] != after["text"]), old[0])
    return case | {
        "level": "answer" if case["answer_effect"] else "output",
        "change": "the answer" if case["answer_effect"] else "the text",
        "example": [before, after],
        "excerpts": [before["text"][:200], after["text"][:200]],
        "effects": {"answer": case["answer_effect"], "output": case["text_effect"]},
    }
