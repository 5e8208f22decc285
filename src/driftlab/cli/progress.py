"""Shows progress on standard error."""

import sys
import time

from driftlab.reports.safe_text import inert, one_line
from driftlab.workflows.run.outcome import Observer, Outcome

_LOG_EVERY_S = 10  # where standard error is a file, and a line cannot be redrawn
_BAR = 20


class TerminalObserver(Observer):
    def __init__(self, *, shows_to_stderr: bool = False) -> None:
        self._output = sys.stderr if shows_to_stderr else sys.stdout
        self._live = sys.stderr.isatty()
        self._name, self._calls, self._tally = "", 0, ""
        self._started = self._logged = time.monotonic()

    def note(self, message: str) -> None:
        self._write(inert(message))

    def show(self, text: str) -> None:
        print(text, file=self._output)

    def started(self, name: str, calls: int) -> None:
        self._name, self._calls = one_line(name), calls
        self._started = self._logged = time.monotonic()
        self.progress(0, 0)

    def progress(self, done: int, failed: int) -> None:
        now = time.monotonic()
        failures = f", {failed:,} failed" if failed else ""
        self._tally = f"{done:,}/{self._calls:,}{failures}, {now - self._started:.0f} s"
        if self._live:
            filled = _BAR * done // max(1, self._calls)
            self._write(f"[{'#' * filled:{_BAR}}] {self._tally}  {self._name}"[:79], end="")
        elif now - self._logged > _LOG_EVERY_S:
            self._logged = now
            self._write(f"{self._name}: {self._tally}")

    def finished(self, outcome: Outcome) -> None:
        if self._name and outcome.summary:
            self._write(f"{self._name}: {self._tally}")
        if outcome.error:
            self._write(f"{self._name or 'driftlab'}: {inert(outcome.error)}")
        self._name = ""

    def _write(self, text: str, end: str = "\n") -> None:
        print(f"\r\x1b[K{text}" if self._live else text, end=end, file=sys.stderr, flush=True)
