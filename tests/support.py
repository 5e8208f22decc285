"""What many tests need: the real command, runs against a stand-in, and runs built in memory."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path

import pytest

import driftlab
from driftlab.answers.question import UNKNOWN
from driftlab.core.records import (
    Attempt,
    Case,
    CaseResult,
    DecisionSettings,
    Exchange,
    Form,
    ReaderSettings,
    Reply,
    Run,
    RunInfo,
    Trial,
    WireRequest,
)
from driftlab.protocols.replies import why_empty
from driftlab.scoring.judging import score_pairs_and_checks
from driftlab.scoring.rules import compare_answers
from driftlab.tasks.prompt import PromptTask
from driftlab.tasks.reader import read_outputs
from tests.standins.chat_server import ChatServer

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "driftlab"]
UNTRACKED = "tracking.enabled=false"
NEEDS_MLFLOW_TRACES = pytest.mark.skipif(
    version("mlflow").startswith("3.1."), reason="traces need MLflow 3.2"
)
FAILED = object()  # among a case's replies: a call that failed


def cli(*arguments, env=None, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=600,
        **options,
    )


def endpoint(server, model="m"):
    return ["provider=openai", f"provider.base_url={server.url}", f"provider.model={model}"]


def run_on(server, *overrides, **options):
    """One untracked job's outcome. Unless told otherwise, it asks one prompt five times."""
    task = (
        []
        if any(o.startswith(("task=", "task.cases", "task.prompt")) for o in overrides)
        else ["task.prompt=Hi"]
    )
    defaults = [*endpoint(server), UNTRACKED, "repeats=5", "retry.backoff_s=0", *task]
    (outcome,) = driftlab.run([*defaults, *overrides], **options)
    return outcome


def run_with(respond, *overrides):
    with ChatServer(respond) as server:
        return run_on(server, *overrides)


def in_turn(*replies):
    """A responder that goes round these replies."""
    return lambda request: replies[request.number % len(replies)]


def cases_file(cases, name="cases.jsonl"):
    """An override for a file of `cases`: a number of them, or their fields."""
    rows = (
        [{"id": f"c{i}", "prompt": f"q{i}"} for i in range(cases)]
        if isinstance(cases, int)
        else cases
    )
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return f"task.cases={name}"


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def trace(bundle):
    return lines(bundle / "trace.jsonl")


def bundles(folder="runs"):
    return sorted(Path(folder).absolute().glob("run_*"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.02)
    return found


_ids = count()


def run_of(replies, *, gate=None, expected=None, decisions=None, **labels):
    """A run in memory. `replies` maps each case id to its texts, `Reply` objects or FAILED."""
    results = []
    for case_id, items in replies.items():
        trials = tuple(_trial(case_id, repeat, item) for repeat, item in enumerate(items))
        results.append(case_result(case_id, trials, expected))
    return run_from(results, gate=gate, decisions=decisions, **labels)


def case_result(case_id, trials, expected=None):
    request = WireRequest("/chat", json.dumps({"prompt": case_id}))
    return CaseResult(Case(case_id, f"About {case_id}?", expected=expected), request, tuple(trials))


def run_with_forms(replies, **options):
    """A run in memory. `replies` maps each case id to its texts by form, the original first."""
    results = []
    for case_id, by_form in replies.items():
        for place, (name, items) in enumerate(by_form.items()):
            form = Form(case_id, name.partition(" ")[0], name) if place else None
            id_ = form.case_id if form else case_id
            result = case_result(id_, [_trial(id_, *numbered) for numbered in enumerate(items)])
            results.append(replace(result, case=replace(result.case, form=form)))
    return run_from(results, **options)


def run_from(results, *, gate=None, decisions=None, **labels):
    labels = {
        "model": "m",
        "provider": "p",
        "task_type": "prompt",
        "temperature": 0.0,
        "seed": 42,
        "concurrency": 1,
        "repeats": len(results[0].trials),
        **labels,
    }
    config = {
        # Made-up runs often give every case one reply, which is not what they are about.
        "gate": {"allow_alerts": ["one_reply"], **(gate or {})},
        "provider": {},
        "task": {},
        "retriever": {},
        "seed": labels["seed"],
    }
    planned = sum(len(result.trials) for result in results)
    reader = ReaderSettings(decisions=DecisionSettings(**decisions or {}))
    info = RunInfo(
        f"run_{next(_ids)}", "2026-01-01", labels, config, planned, "text", 5.0, reader=reader
    )
    return score_pairs_and_checks(read_outputs(Run(info, ()).with_results(results)))


def _trial(case_id, repeat, item):
    attempts = (Attempt(float(repeat), 10.0),)
    if item is FAILED:
        return Trial(case_id, repeat, (Exchange(None, attempts),), "HTTP 500")
    reply = item if isinstance(item, Reply) else Reply(item, why_empty(item))
    return Trial(case_id, repeat, (Exchange(reply, attempts),))


def read(text, prompt="", expected=None, tolerance_pct=0.0, locale=None, answer="auto", **details):
    """A reply as the prompt task reads it."""
    case = Case("case", prompt, expected=expected, details=details)
    settings = ReaderSettings(decisions=DecisionSettings(answer=answer), locale=locale)
    return PromptTask().check(case, text, tolerance_pct, settings)


def mark(text, expected, tolerance_pct=0.0, **options):
    """True for correct, False for wrong, and None for undecided."""
    return read(text, expected=expected, tolerance_pct=tolerance_pct, **options).correct


def same_answer(a, b):
    """The rules' verdict on two answers: True, False, or None for undecided."""
    return compare_answers(a, b, "auto", UNKNOWN).value
