"""Runs started from the page. They outlive its sessions, so a refresh finds its run again."""

import os
import secrets
import threading
from collections.abc import Callable

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError
from driftlab.workflows.run.outcome import Observer, Outcome


class PageRun(Observer):
    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        self.calls: int | None = None  # known once the provider is connected
        self.done = self.failed = 0
        self.plans: list[str] = []  # what was said before the first call, such as their number
        self.notes: list[str] = []
        self.outcome: Outcome | None = None
        self.error: str | None = None
        self.stopping = False
        self.over = threading.Event()

    @property
    def busy(self) -> bool:
        # Connecting cannot be broken off. Stopped then, it makes no call, so nothing need wait.
        return not self.over.is_set() and not (self.stopping and self.calls is None)

    def stop(self) -> None:
        self.stopping = True

    def note(self, message: str) -> None:
        begun = self.calls is not None or self.outcome is not None
        (self.notes if begun else self.plans).append(message)

    def started(self, name: str, calls: int) -> None:
        if self.stopping:
            raise KeyboardInterrupt
        self.calls = calls

    def progress(self, done: int, failed: int) -> None:
        self.done, self.failed = done, failed
        if self.stopping and done != self.calls:
            raise KeyboardInterrupt

    def finished(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.error = None if outcome.verdict == "interrupted" else outcome.error

    def execute(self, work: Callable[[Observer], object]) -> None:
        try:
            work(self)
        except KeyboardInterrupt:
            pass
        except DriftlabError as error:
            self.error = str(error)
        except Exception as error:
            self.error = f"The run stopped: {type(error).__name__}: {error}"
        finally:
            self.over.set()


RUNS: dict[str, PageRun] = {}
_lock = threading.RLock()
_from_file: set[str] = set()


def run_in_progress() -> PageRun | None:
    """Return the one run in progress, in any tab. A second would add load that neither records."""
    return next((run for run in list(RUNS.values()) if run.busy), None)


def start(work: Callable[[Observer], object]) -> PageRun:
    with _lock:
        if run_in_progress():
            raise DriftlabError("A run is under way. Wait for it, or stop it.")
        reload_environment()
        run = PageRun()
        RUNS[run.token] = run
    threading.Thread(target=run.execute, args=(work,), daemon=True).start()
    return run


def reload_environment() -> None:
    """Read `.env` as a new process would, unless a run is using what it held."""
    with _lock:
        if run_in_progress():
            return
        while _from_file:
            os.environ.pop(_from_file.pop(), None)
        given = set(os.environ)
        credentials.load_environment()
        _from_file.update(os.environ.keys() - given)
