"""Carries out each trial, step by step and attempt by attempt, and hands it to a recorder."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVarTuple

from driftlab.core.credentials import redact, redact_urls
from driftlab.core.errors import (
    FatalProviderError,
    PromptTooLongError,
    ProviderError,
    TransientError,
    UnfinishedError,
    UnreachableError,
)
from driftlab.core.records import (
    CUT_OFF,
    Attempt,
    Exchange,
    Progress,
    RawResponse,
    Step,
    ToolResult,
    Trial,
    UserTurn,
    WireRequest,
)
from driftlab.protocols.dialects import ToolCall
from driftlab.runner.connection import Connection
from driftlab.runner.dialogue import Dialogue
from driftlab.runner.overlap import Overlap
from driftlab.runner.pacing import Pacer
from driftlab.runner.pool import Pool
from driftlab.runner.schedule import Call

_ABANDONED = "The run was interrupted before the response came."
_OUT_OF_CALLS = "max_calls is used up, as each step of a trial is a call. Raise it."
_FRESH = Progress()

Given = TypeVarTuple("Given")


class Recorder(Protocol):
    """Called by one thread at a time. What it is given must survive `kill -9`."""

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        """A failed attempt whose trial goes on."""

    def add_step(self, case_id: str, repeat: int, step: Step) -> None:
        """A finished step of a trial that goes on."""

    def add_writing(self, case_id: str, repeat: int) -> None:
        """A tool that writes is about to run."""

    def add_trial(self, trial: Trial, raw_response: str | None) -> None: ...

    def sync(self) -> None:
        """Make all of that survive a power cut too. Any thread may call it."""


class Script(Protocol):
    """What each case asks, by its id."""

    @property
    def requests(self) -> Mapping[str, WireRequest]: ...

    def dialogue(self, case_id: str) -> Dialogue | None: ...


class _Sent(NamedTuple):
    steps: tuple[Step, ...]  # one exchange, unless the response tells of several
    raw: str | None
    error: ProviderError | None

    @property
    def exchange(self) -> Exchange:
        return _last_exchange(self.steps)[1]

    @property
    def attempt(self) -> Attempt:
        return self.exchange.attempts[-1]


class Runner:
    def __init__(
        self,
        connection: Connection,
        script: Script,
        recorder: Recorder,
        pacer: Pacer,
        *,
        progress: Mapping[tuple[str, int], Progress],
        cases: Collection[str],
        probing: bool = False,
        hear: Callable[[Trial], None] | None = None,
    ) -> None:
        """When `probing`, a refusal is an expected answer: it fails its trial and stops nothing."""
        self._probing, self._hear = probing, hear
        self._may_fit = set(cases)  # whose prompts have not proved too long
        self._unrecorded: dict[Call, tuple[float, float]] = {}  # when sent, after what wait
        self._connection = connection
        self._endpoint = connection.facts.get("endpoint")
        self._recorder = recorder
        self._pacer = pacer
        self._script = script
        self._progress = progress
        self._lock = threading.Lock()
        self._pool = Pool(connection.provider.ready_thread, self._trial)
        self._stop, self._halt = self._pool.stop, self._pool.halt
        self._closed = False
        self._server_seen = False
        self._overlap = Overlap()
        self.finished = 0
        self.failed = 0

    def run(
        self, batches: Iterable[Sequence[Call]], concurrency: int, tick: Callable[[], None]
    ) -> None:
        """Make every call, or raise what stopped the run. `tick` is called now and then."""
        in_place = concurrency == 1 and self._connection.runs_in_place
        try:
            self._pool.run(batches, 0 if in_place else concurrency, tick)
        finally:
            self.close()

    def make(self, call: Call) -> None:
        """Make one call in this thread, or raise what has stopped the calls. Then use `close`."""
        if not self._stop.is_set():
            self._trial(call)
        self._pool.raise_if_halted()

    def close(self) -> None:
        """Record the calls that are still in flight as abandoned, and accept no later result."""
        self._stop.set()
        with self._lock, suppress(OSError):  # a full disk may be what stopped the run
            self._closed = True
            for call, (started, waited_ms) in self._unrecorded.copy().items():
                elapsed_ms = round(1000 * max(time.time() - started, 0.0), 3)
                timing = round(started, 6), elapsed_ms, round(waited_ms, 3)
                self._recorder.add_attempt(*call, Attempt(*timing, error=_ABANDONED))

    def _trial(self, call: Call) -> None:
        progress = self._progress.get(call, _FRESH)
        # A warm-up is only the first call, so that no tool acts for it.
        if call.repeat >= 0 and (dialogue := self._script.dialogue(call.case_id)):
            self._converse(call, dialogue, progress)
        elif sent := self._exchange(call, self._script.requests[call.case_id], progress.attempts):
            self._finish(call, Trial(*call, sent.steps, sent.attempt.error), sent.raw)

    def _converse(self, call: Call, dialogue: Dialogue, progress: Progress) -> None:
        for done in progress.steps:
            dialogue.add(done)
        if progress.writing and isinstance(cut := dialogue.next, ToolCall):
            error = CUT_OFF.format(cut.action.name)
            last = ToolResult(cut.action.name, error, cut.action.arguments, failed=True)
            return self._finish(call, Trial(*call, (*dialogue.steps, last), error), None)
        earlier, planned, failure = progress.attempts, True, None
        while (move := dialogue.next) is not None:
            step: Step | None
            if isinstance(move, UserTurn):
                step, planned = move, True
            elif isinstance(move, ToolCall):
                step = self._run_tool(call, move)
            elif not (planned or self._pacer.take_spare_call()):
                return self._halt(UnfinishedError(_OUT_OF_CALLS))
            elif sent := self._exchange(call, move, earlier):
                step = replace(sent.exchange, wire=dialogue.on_wire(move, sent.raw))
                earlier, planned, failure = (), False, sent.attempt.error
            else:
                return None
            if step is None:
                return None
            dialogue.add(step)
            if dialogue.next is None:
                break
            if not self._record(call, self._recorder.add_step, *call, step) or self._stop.is_set():
                return None
        trial = Trial(*call, tuple(dialogue.steps), failure, unfinished=dialogue.unfinished)
        return self._finish(call, trial, None)

    def _run_tool(self, call: Call, made: ToolCall) -> ToolResult | None:
        toolbox = self._connection.toolbox
        if toolbox.would_write(made):
            if not self._record(call, self._recorder.add_writing, *call):
                return None
            self._recorder.sync()
        return toolbox.run(made)

    def _finish(self, call: Call, trial: Trial, raw: str | None) -> None:
        def add() -> None:
            self._recorder.add_trial(trial, raw)
            if self._hear:
                self._hear(trial)
            self.finished += 1
            self.failed += trial.reply is None

        self._record(call, add)

    def _record(self, call: Call, add: Callable[[*Given], None], *given: *Given) -> bool:
        """False if it is too late: the run is closed, and its bundle may be another's by now."""
        with self._lock:
            if not self._closed:
                self._unrecorded.pop(call, None)
                add(*given)
            return not self._closed

    def _exchange(
        self, call: Call, request: WireRequest, earlier: tuple[Attempt, ...]
    ) -> _Sent | None:
        """Send until there is a reply or no attempt is left. None if the run stopped meanwhile."""
        attempts: tuple[Attempt, ...] = ()
        backoff = 0.0
        while self._wait(backoff) and self._wait(slot := self._pacer.slot_delay()):
            if (held := self._pacer.hold(request, self._stop)) is None:
                break
            sent = self._attempt(call, request, 1000 * (backoff + slot), earlier + attempts)
            self._pacer.settle(held, request, sent.exchange)
            if (error := sent.error) is None:
                return sent
            attempts += (sent.attempt,)
            if self._is_fatal(error, call.case_id):
                self._halt(error)
            elif isinstance(error, TransientError) and self._pacer.too_long(error):
                wait = f"The server asks for {error.retry_after_s:g} s, over retry.max_wait_s."
                self._halt(UnfinishedError(f"{wait} {error}"))
            delay = None if self._stop.is_set() else self._pacer.retry_delay(error, len(attempts))
            if delay is None:
                if isinstance(error, UnreachableError):
                    self._halt(error)
                return sent
            if not self._record(call, self._recorder.add_attempt, *call, attempts[-1]):
                break
            backoff = delay
        return None

    def _wait(self, seconds: float) -> bool:
        """False if the run stopped meanwhile."""
        return not self._stop.wait(seconds) if seconds else True

    def _is_fatal(self, error: ProviderError, case_id: str) -> bool:
        if isinstance(error, PromptTooLongError):
            self._may_fit.discard(case_id)
            if self._may_fit:
                return False
        # A server that answered before may be restarting. One that never did is not there.
        absent = isinstance(error, UnreachableError) and not self._server_seen
        return absent or (isinstance(error, FatalProviderError) and not self._probing)

    def _attempt(
        self, call: Call, request: WireRequest, waited_ms: float, before: tuple[Attempt, ...]
    ) -> _Sent:
        if self._connection.unloads:
            self._connection.provider.unload()
        ticket = self._overlap.enter()
        started, clock = time.time(), time.perf_counter()
        self._unrecorded[call] = started, waited_ms
        outcome = self._connection.send(request)
        duration_ms = 1000 * (time.perf_counter() - clock)
        in_flight = self._overlap.leave(ticket)
        self._server_seen |= not isinstance(outcome, UnreachableError)
        timing = round(started, 6), round(duration_ms, 3), round(waited_ms, 3)
        status = outcome.http_status

        if isinstance(outcome, RawResponse):
            headers = {name: redact(value) for name, value in outcome.headers.items()}
            raw = RawResponse(redact(outcome.body), status, headers)
            try:
                steps = self._connection.read(raw)
            except ProviderError as error:
                outcome = error
            else:
                attempts = (*before, Attempt(*timing, status, headers=headers or None))
                at, last = _last_exchange(steps)
                timed = Exchange(last.reply, attempts, in_flight, self._endpoint)
                return _Sent((*steps[:at], timed, *steps[at + 1 :]), raw.body, None)
        message, body = redact_urls(str(outcome)), outcome.body and redact_urls(outcome.body)
        attempts = (*before, Attempt(*timing, status, message, body))
        return _Sent((Exchange(None, attempts, in_flight, self._endpoint),), body, outcome)


def _last_exchange(steps: tuple[Step, ...]) -> tuple[int, Exchange]:
    return [(at, step) for at, step in enumerate(steps) if isinstance(step, Exchange)][-1]
