"""The status and the problems of each check that `verify` makes on a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from driftlab.bundle.storage import reporting_damage
from driftlab.core.errors import BundleError, ProviderError

CHECKS = ("files", "hashes", "replies", "counts", "metrics", "signature")

_MAX_PROBLEMS = 20  # per check


@dataclass
class ChecklistItem:
    status: Literal["ok", "failed", "not_checked"] = "not_checked"
    note: str = ""
    problems: list[str] = field(default_factory=list)


class Checklist:
    def __init__(self) -> None:
        self.checks = {name: ChecklistItem() for name in CHECKS}

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(p for check in self.checks.values() for p in check.problems))

    @contextmanager
    def checking(self, name: str, file: str) -> Iterator[None]:
        """Run the body as the check `name`. Unreadable content fails it, as damage in `file`."""
        check = self.checks[name]
        check.status = "failed" if check.problems else "ok"
        try:
            with reporting_damage(file):
                yield
        except (BundleError, ProviderError, OSError, RecursionError) as error:
            self.fail(name, str(error))

    def fail(self, name: str, problem: str) -> None:
        check = self.checks[name]
        check.status = "failed"
        if len(check.problems) < _MAX_PROBLEMS:
            check.problems.append(problem)
        else:
            check.note = f"only the first {_MAX_PROBLEMS} problems are listed"

    def skip(self, name: str, note: str) -> None:
        if not (check := self.checks[name]).problems:
            check.status, check.note = "not_checked", note

    def note(self, name: str, note: str) -> None:
        self.checks[name].note = note
