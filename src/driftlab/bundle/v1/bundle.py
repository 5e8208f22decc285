"""As much of a bundle as checking it needs, held in memory."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.bundle.storage import read_json, read_lines, reporting_damage
from driftlab.bundle.v1.answers import Answer, read_answer
from driftlab.bundle.v1.replies import Json
from driftlab.core.errors import BundleError
from driftlab.core.hashing import hash_text

_HIT = re.compile(r"(?:\b|_)hit\b", re.IGNORECASE)
_LOGGED_HIT = "the log marks replies as cache hits"
_INFO = (
    *("id", "created", "labels", "planned", "reply_format", "tolerance_pct", "imported"),
    *("not_sent", "inputs", "versions"),
)


class Reply(NamedTuple):
    text: str
    empty: bool
    id: str | None
    created: str | None
    marked_as_hit: bool
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None


class Variant(NamedTuple):
    """One distinct reply to a case."""

    text: str
    times: int
    answer: Answer
    semantic_similarity: float | None


@dataclass
class Case:
    id: str
    prompt: str
    request_hash: str | None
    trials: int = 0
    replies: list[Reply] = field(default_factory=list)  # a failed trial has none
    variants: dict[str, Variant] = field(default_factory=dict)  # by text, the most common first

    @cached_property
    def prompt_hash(self) -> str:
        return hash_text(self.prompt)

    @property
    def measurable(self) -> bool:
        return len(self.replies) >= 2 and bool(self.variants)

    def add_trial(self, line: Json) -> None:
        self.trials += 1
        if line["response"] is None:
            return
        last = line["attempts"][-1] if line["attempts"] else {}
        headers, usage = last.get("headers") or {}, line["usage"] or {}
        reply = Reply(
            sys.intern(line["response"]),  # most replies repeat, so keep one copy
            bool(line["empty_reason"]),
            line["response_id"],
            line["response_created"],
            _LOGGED_HIT in line["notices"]
            or any("cache" in name and _HIT.search(str(value)) for name, value in headers.items()),
            last.get("duration_ms"),
            usage.get("input_tokens"),
            usage.get("output_tokens"),
        )
        self.replies.append(reply)


class Run(NamedTuple):
    info: Json
    config: Json
    cases: dict[str, Case]

    def trial_counts(self) -> dict[str, int]:
        empty = Counter(reply.empty for case in self.cases.values() for reply in case.replies)
        return {
            "planned": self.info["planned"],
            "ok": empty[False],
            "empty": empty[True],
            "failed": sum(case.trials for case in self.cases.values()) - empty.total(),
        }


def read_plan(folder: Path, request_hashes: Mapping[Any, str]) -> Run:
    """The run with no trials yet. `request_hashes` maps each recorded hash to the true one."""
    stored, config = read_json(folder / "run.json"), read_json(folder / "config.json")
    with reporting_damage("run.json"):
        run = Run({name: stored[name] for name in _INFO}, config, {})
    for where, line in read_lines(folder / "cases.jsonl"):
        with reporting_damage(where):
            if line["id"] in run.cases:
                raise BundleError(f"{where} repeats the case id {line['id']}")
            request_hash = None if run.info["imported"] else request_hashes[line["request_hash"]]
            run.cases[line["id"]] = Case(line["id"], line["prompt"], request_hash)
    return run


def read_variants(folder: Path, run: Run) -> None:
    unread = {}
    for case in run.cases.values():
        counts = Counter(reply.text for reply in case.replies if not reply.empty)
        unread[case.id] = {hash_text(text): (text, times) for text, times in counts.items()}
    for where, line in read_lines(folder / "answers.jsonl"):
        with reporting_damage(where):
            if not (found := unread[line["case_id"]].pop(line["response_hash"], None)):
                raise BundleError(f"{where} is the answer of no reply in trace.jsonl")
            variant = Variant(*found, read_answer(line["answer"]), line["semantic_similarity"])
            run.cases[line["case_id"]].variants[variant.text] = variant
    for case in run.cases.values():
        if unread[case.id]:
            raise BundleError(f"answers.jsonl has no answer for a reply to case {case.id}")
        ranked = sorted(case.variants.values(), key=lambda v: (-v.times, v.text))
        case.variants = {variant.text: variant for variant in ranked}


def read_baseline_answers(folder: Path) -> dict[str, Answer]:
    answers = {}
    if (path := folder / "baseline.jsonl").exists():
        for where, line in read_lines(path):
            with reporting_damage(where):
                answers[line["case_id"]] = read_answer(line["answer"])
    return answers
