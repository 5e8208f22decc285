"""How a workflow reports: progress to an `Observer`, and an `Outcome` for each job."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driftlab.analysis.verdicts import EXIT_CODES


@dataclass(frozen=True)
class Outcome:
    """How one job ended. It has a `summary` if its bundle was sealed, and an `error` if not."""

    run_id: str
    labels: Mapping[str, Any]
    verdict: str
    bundle: Path | None
    summary: dict[str, Any] | None = None
    error: str | None = None
    mlflow_run_id: str | None = None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


class Observer:
    """Hears how work is going, in the calling thread. This one ignores it all."""

    def note(self, message: str) -> None:
        """A sentence for the user, such as the number of calls to come."""

    def show(self, text: str) -> None:
        """Output that the user asked for: the requests of a dry run."""

    def started(self, name: str, calls: int) -> None:
        """A job is about to make this many calls."""

    def progress(self, done: int, failed: int) -> None:
        """Called a few times a second."""

    def finished(self, outcome: Outcome) -> None:
        """A job ended, well or not."""
