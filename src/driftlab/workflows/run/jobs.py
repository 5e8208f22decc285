"""A job: one run that is ready to send, and what its bundle records of it."""

import platform
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.reading_rules import READING_RULES
from driftlab.core import credentials
from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, Price, Progress, ReaderSettings, RunInfo, Stopping, UserTurn
from driftlab.core.settings import Settings
from driftlab.core.source_code import git_state
from driftlab.core.version import __version__
from driftlab.providers.base import Provider
from driftlab.providers.prepared import PreparedRequests
from driftlab.runner.connection import Connection, connect
from driftlab.runner.pacing import with_retries
from driftlab.runner.schedule import Call
from driftlab.runner.toolbox import Toolbox
from driftlab.stats.counting.sequential import RULE, look_every
from driftlab.tasks.reader import ReplyChecker

PLUG_INS = ("provider", "task", "judge_provider")


@dataclass(frozen=True)
class Job:
    """One run, ready to send. It can be pickled, to reach the worker of a cluster."""

    settings: Settings
    new_provider: Callable[[], Provider]  # built where the job runs, since it may hold a connection
    prepared: PreparedRequests
    cases: tuple[Case, ...]
    inputs: Mapping[str, str]
    task_name: str
    reader: ReaderSettings
    check: ReplyChecker | None  # the task's own, where `reader` is not enough
    notes: tuple[str, ...] = ()
    filler: frozenset[str] = frozenset()  # ids of cases that only add load, and are not the task's
    max_steps: int | None = None  # of an agent
    price: Price | None = None

    def require_ready(self) -> None:
        """Raise `DriftlabError` for what would stop it, such as a missing key. Uses no network."""
        self.new_provider().check()
        self._toolbox()

    def connect(self, stack: ExitStack) -> Connection:
        """Open the provider, with retries. It stays open until `stack` closes."""

        def attempt() -> Connection:
            provider, reply_format = self.new_provider(), self.prepared.reply_format
            opening = connect(
                provider,
                reply_format,
                self._toolbox(),
                self.price,
                unload_before_attempt=self.settings.unload,
            )
            return stack.enter_context(opening)

        return with_retries(attempt, self.settings.retry)

    def _toolbox(self) -> Toolbox:
        """Only an agent runs its tools. Their modules may lie beside the tools file."""
        file = self.settings.task.get("tools") if self.max_steps else None
        return Toolbox(self.reader.tools if self.max_steps else (), file and str(Path(file).parent))

    @cached_property
    def _turns(self) -> dict[str, int]:
        return {case.id: 1 + len(case.turns) for case in self.cases}

    @property
    def calls(self) -> int:
        """The fewest calls that the job makes: one for each turn. An agent makes more."""
        return sum(self._turns.values()) * self.settings.repeats + self._warmups

    @property
    def most_calls(self) -> int:
        steps = len(self.cases) * self.settings.repeats * (self.max_steps or 0)
        return max(self.calls, steps + self._warmups)

    @property
    def _warmups(self) -> int:
        return len(self.cases) * self.settings.warmup

    @property
    def call_count_qualifier(self) -> str:
        """The words, such as "at least ", that go before a count of its calls."""
        if self.settings.gate.stop_early:
            return "about " if self.max_steps else "at most "
        return "at least " if self.max_steps else ""

    def fewest_calls(self, call: Call, progress: Progress | None) -> int:
        taken = sum(isinstance(step, UserTurn) for step in progress.steps) if progress else 0
        return self._turns[call.case_id] - taken if call.repeat >= 0 else 1

    @property
    def labels(self) -> dict[str, Any]:
        first = {name: self.prepared.labels[name] for name in ("model", "provider")}
        load = {"concurrency": self.settings.concurrency, "repeats": self.settings.repeats}
        return {**first, "task_type": self.task_name, **self.prepared.labels, **load}


def new_info(settings: Settings, **known: Any) -> RunInfo:
    """The `RunInfo` of a run that starts now. `known` has the fields that settings do not give."""
    return RunInfo(
        id=layout.new_id("run"),
        created=layout.timestamp(),
        config=recorded_config(settings),
        tolerance_pct=settings.tolerance_pct,
        rules=READING_RULES,
        versions=versions(),
        **known,
    )


def job_info(job: Job) -> RunInfo:
    settings, prepared, gate = job.settings, job.prepared, job.settings.gate.model_dump()
    return new_info(
        settings,
        labels=job.labels,
        planned=len(job.cases) * settings.repeats,
        subject=prepared.subject,
        reply_format=prepared.reply_format,
        not_sent=prepared.not_sent,
        reader=job.reader,
        inputs=job.inputs,
        notes=job.notes + prepared.notes,
        max_steps=job.max_steps,
        price=job.price,
        git=git_state(),
        stopping=Stopping(RULE, look_every(gate, settings.order)) if gate["stop_early"] else None,
    )


def recorded_config(settings: Settings) -> dict[str, Any]:
    config = settings.model_dump()
    for section in ("levels", "checks"):
        config[section] = {name: str(function) for name, function in config[section].items()}
    config["perturb"] = list(map(str, config["perturb"]))
    plug_ins = (name for name in PLUG_INS if config[name])
    return config | {name: credentials.redact_settings(config[name]) for name in plug_ins}


def versions() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    return {"driftlab": __version__, "python": platform.python_version(), "system": system}


def spare_calls(planned: int, max_calls: int | None, shares: int) -> list[int | None]:
    """Share out the calls that `max_calls` leaves for retries, so that jobs share no counter."""
    if max_calls is None:
        return [None] * shares
    if planned > max_calls:
        raise DriftlabError(
            f"This needs {planned:,} calls, over max_calls={max_calls}. Nothing was sent. "
            "Raise max_calls, or lower repeats or the number of cases."
        )
    each, left = divmod(max_calls - planned, shares)
    return [each + (share < left) for share in range(shares)]
