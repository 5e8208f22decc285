"""Runs started from the page. They outlive its sessions, so a refresh finds its run again."""

import secrets
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.config.compose import compose
from driftlab.config.validation import changed
from driftlab.credentials import redact, redact_urls, register_url
from driftlab.errors import DriftlabError
from driftlab.hashing import hash_text, short_hash
from driftlab.workflows.dispatch import run_composition
from driftlab.workflows.outcome import Observer, Outcome
from driftlab.workflows.session import Session

OUTPUT_DIR = Path("runs")


class PageRun(Observer):
    def __init__(self) -> None:
        self.calls = self.done = 0
        self.notes: list[str] = []
        self.outcome: Outcome | None = None
        self.error: str | None = None
        self.over = threading.Event()

    def note(self, message: str) -> None:
        self.notes.append(message)

    def started(self, name: str, calls: int) -> None:
        self.calls = calls

    def progress(self, done: int, failed: int) -> None:
        self.done = done

    def carry_out(self, provider: str, values: Mapping[str, Any], context: str) -> None:
        try:
            with Session(self) as session:
                register_url(values["provider.base_url"] or "")
                composition = compose([f"provider={provider}"])
                # The form's text goes straight into the settings, and never through Hydra.
                given = {key: value for key, value in values.items() if value != ""}
                settings = changed(composition.jobs[0], given | _context_file(context))
                self.outcome = run_composition(replace(composition, jobs=(settings,)), session)[0]
            self.error = self.outcome.error
        except DriftlabError as error:
            self.error = redact_urls(str(error))
        except Exception as error:
            self.error = redact_urls(f"The run stopped: {type(error).__name__}: {error}")
        finally:
            self.over.set()


RUNS: dict[str, PageRun] = {}


def start(provider: str, values: Mapping[str, Any], context: str) -> str:
    """Begin a run, and return the token under which `RUNS` has it. "" leaves a setting alone."""
    token = secrets.token_hex(8)
    run = RUNS[token] = PageRun()
    threading.Thread(target=run.carry_out, args=(provider, values, context), daemon=True).start()
    return token


def _context_file(context: str) -> dict[str, str]:
    """`task.context` is a file, and is kept so that the run can be resumed or repeated."""
    if not context.strip():
        return {}
    if redact(context) != context:
        raise DriftlabError("The context contains the value of an API key. Remove it.")
    path = OUTPUT_DIR / "contexts" / f"{short_hash(hash_text(context))}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(context.encode("utf-8", "replace"))
    return {"task.context": str(path)}
