"""Read and write judge.jsonl, which gets one line as each call to a chat judge ends."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.storage import json_line, read_lines, reporting_damage, write_lines
from driftlab.bundle.stored import dump, load
from driftlab.core.errors import BundleError
from driftlab.core.records import Attempt, Exchange, Step, Trial, WireRequest
from driftlab.runner.schedule import Call


@dataclass(frozen=True)
class JudgeCallLine:
    case_id: str
    request_hash: str
    request: WireRequest
    exchange: Exchange  # the attempts and the parsed reply
    raw_response: str | None
    error: str | None

    @property
    def trial(self) -> Trial:
        """The call as a trial, whose `case_id` is the hash of its request."""
        return Trial(self.request_hash, 0, (self.exchange,), self.error)


def read_judge_lines(path: Path, *, allow_truncated_end: bool) -> Iterator[JudgeCallLine]:
    for where, values in (
        read_lines(path, allow_truncated_end=allow_truncated_end) if path.exists() else ()
    ):
        with reporting_damage(where):
            line = load(JudgeCallLine, values)
            if line.request.hash != line.request_hash:
                raise BundleError(f"{where}: request_hash is not the hash of its request")
        yield line


def read_judge_calls(folder: Path) -> tuple[Trial, ...]:
    lines = read_judge_lines(
        folder / layout.JUDGE_CALLS, allow_truncated_end=layout.is_open(folder)
    )
    return tuple(line.trial for line in lines)


class JudgeLog:
    """Supplies a `Runner` with the judge's requests, and records the calls that it makes.

    The runner identifies calls by `case_id`, which here is the hash of the request.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.requests: dict[str, WireRequest] = {}
        self.cases: dict[str, str] = {}  # the id of the judged case, by request hash
        self.calls: list[Trial] = []
        # The last call by request hash. Failed calls loaded from the file are left out.
        self.latest: dict[str, Trial] = {}
        self._attempts: dict[str, list[Attempt]] = {}  # of calls still in progress
        if path.exists():  # rewrite it, since a crash may have truncated its last line
            lines = list(read_judge_lines(path, allow_truncated_end=True))
            write_lines(path, map(dump, lines))
            self.calls = [line.trial for line in lines]
            self.latest = {call.case_id: call for call in self.calls if call.reply}

    def dialogue(self, case_id: str) -> None:
        """Return None, because a call to the judge is a single exchange."""

    def outgoing(self, call: Call, request: WireRequest) -> tuple[WireRequest, None]:
        return request, None

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        self._attempts.setdefault(case_id, []).append(attempt)

    def add_step(self, case_id: str, repeat: int, step: Step) -> None:
        raise AssertionError("A call to the judge has no further step.")

    def add_writing(self, case_id: str, repeat: int) -> None:
        raise AssertionError("The judge has no tools.")

    def add_trial(self, trial: Trial, raw_response: str | None) -> None:
        digest = trial.case_id
        self._attempts.pop(digest, None)
        request = self.requests[digest]
        line = JudgeCallLine(
            self.cases[digest], digest, request, trial.exchange, raw_response, trial.error
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(json_line(dump(line)))
        self.calls.append(trial)
        self.latest[digest] = trial

    def sync(self) -> None:
        if self.path.exists():
            with self.path.open("ab") as file:
                os.fsync(file.fileno())

    def close(self) -> None:
        """Record the attempts of interrupted calls, since those were sent too."""
        for digest, attempts in list(self._attempts.items()):
            stopped = Trial(digest, 0, (Exchange(None, tuple(attempts)),), attempts[-1].error)
            self.add_trial(stopped, None)
        self.sync()
