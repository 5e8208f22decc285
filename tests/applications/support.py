"""Runs of the user's function or service, each verified."""

import json
import sys
import textwrap
from pathlib import Path

import driftlab
from tests.support import UNTRACKED


def measure(app, cases=("Hi",), **settings):
    defaults = {"repeats": 4, "tracking": {"enabled": False}}
    return verified(driftlab.measure(app, cases, **defaults | settings))


def run_service(server, *overrides, path="/ask"):
    return _run("provider=http", f"provider.url={server.origin}{path}", *overrides)


def run_in_worker(source, *overrides, python=sys.executable):
    """Run the function `answer` of this source in another interpreter."""
    Path("their_app.py").write_text(textwrap.dedent(source))
    place = "provider=python", "provider.function=their_app:answer", f"provider.python={python}"
    return _run(*place, *overrides)


def verified(outcome):
    assert not outcome.summary or driftlab.verify([outcome.bundle])["ok"]
    return outcome


def replies(outcome):
    return {variant["text"] for case in outcome.summary["cases"] for variant in case["variants"]}


def event(value, name=None):
    data = value if isinstance(value, str) else json.dumps(value)
    return f"event: {name}\n" * bool(name) + f"data: {data}\n\n"


def _run(*overrides):
    prompt = [] if any("task.cases" in override for override in overrides) else ["task.prompt=Hi"]
    (outcome,) = driftlab.run([UNTRACKED, "repeats=3", "retry.backoff_s=0", *prompt, *overrides])
    return verified(outcome)
