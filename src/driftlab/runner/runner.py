"""Run each trial, with its steps and retries, and pass the results to a recorder."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVarTuple

from driftlab.core.blanks import TRIAL_ID
from driftlab.core.credentials import redact, redact_urls
from driftlab.core.errors import (
    FatalProviderError,
    FunctionError,
    PromptTooLongError,
    ProviderError,
    TransientError,
    UnfinishedError,
    UnreachableError,
)
from driftlab.core.records import (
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
from driftlab.protocols.app_spans import read_spans
from driftlab.protocols.dialects import ToolCall
from driftlab.protocols.follow_ups import latest_turn
from driftlab.protocols.trial_steps import with_last_exchange
from driftlab.runner.concurrency import ConcurrencyTracker
from driftlab.runner.connection import Connection
from driftlab.runner.dialogue import Dialogue
from driftlab.runner.pacing import Pacer
from driftlab.runner.pool import Pool
from driftlab.runner.schedule import Call

_ABANDONED = "The run was interrupted before the response came."
_OUT_OF_CALLS = "max_calls is used up, as each step of a trial is a call. Raise it."
_NO_PROGRESS = Progress()
_FAILURES_BEFORE_GIVING_UP = 10

Args = TypeVarTuple("Args")


class Recorder(Protocol):
    """Stores a run's progress so that it survives `kill -9`. One thread adds at a time."""

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        """Record a failed attempt of a trial that has not ended."""

    def add_step(self, case_id: str, repeat: int, step: Step) -> None:
        """Record a finished step of a trial that has not ended."""

    def add_writing(self, case_id: str, repeat: int) -> None:
        """Record that a tool that may write is about to run."""

    def add_trial(self, trial: Trial, raw_response: str | None) -> None: ...

    def sync(self) -> None:
        """Flush the records to disk, to survive a power cut too. Any thread may call this."""


class RequestSource(Protocol):
    """Supplies the first request of each case, and its dialogue if it has one, by case id."""

    def outgoing(self, call: Call, request: WireRequest) -> tuple[WireRequest, str | None]:
        """Return the request with its blanks filled, and the trial's id if it took one."""

    @property
    def requests(self) -> Mapping[str, WireRequest]: ...

    def dialogue(self, case_id: str) -> Dialogue | None: ...


class _AttemptResult(NamedTuple):
    steps: tuple[Step, ...]  # one exchange, unless the response reports several steps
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
        source: RequestSource,
        recorder: Recorder,
        pacer: Pacer,
        *,
        progress: Mapping[tuple[str, int], Progress],
        cases: Collection[str],
        probing: bool = False,
        on_trial: Callable[[Trial], None] | None = None,
        gives_up: bool = False,
    ) -> None:
        """Set up a runner that continues unfinished trials from their `progress`.

        With `probing`, a rejected request is expected: it fails its trial and does not stop the
        run. `on_trial` is called with each finished trial. With `gives_up`, a function that raises
        in all of its first calls stops the run.
        """
        self._probing, self._on_trial, self._gives_up = probing, on_trial, gives_up
        self._cases_that_may_fit = set(cases)  # their prompts were not rejected as too long
        # The start time and the wait in ms of each attempt that is sent but not yet recorded.
        self._unrecorded: dict[Call, tuple[float, float]] = {}
        self._connection = connection
        self._endpoint = connection.facts.get("endpoint")
        self._recorder = recorder
        self._pacer = pacer
        self._source = source
        self._progress = progress
        self._lock = threading.Lock()
        self._pool = Pool(connection.provider.prepare_thread, self._run_trial)
        self._stop, self._halt = self._pool.stop, self._pool.halt
        self._closed = False
        self._server_seen = False
        self._concurrency_tracker = ConcurrencyTracker()
        self.finished = 0
        self.failed = 0

    def run(
        self, batches: Iterable[Sequence[Call]], concurrency: int, tick: Callable[[], None]
    ) -> None:
        """Make every call, or raise the error that stopped the run. Call `tick` periodically."""
        inline = concurrency == 1 and self._connection.runs_in_caller_thread
        try:
            self._pool.run(batches, 0 if inline else concurrency, tick)
        finally:
            self.close()

    def run_call(self, call: Call) -> None:
        """Make one call in this thread, and raise any fatal error. Call `close` when done."""
        if not self._stop.is_set():
            self._run_trial(call)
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

    def _run_trial(self, call: Call) -> None:
        progress = self._progress.get(call, _NO_PROGRESS)
        # A warm-up makes only the first call, so that it never runs a tool.
        if call.repeat >= 0 and (dialogue := self._source.dialogue(call.case_id)):
            self._run_dialogue(call, dialogue, progress)
        elif sent := self._exchange(call, self._source.requests[call.case_id], progress.attempts):
            self._finish(call, Trial(*call, sent.steps, sent.attempt.error), sent.raw)

    def _run_dialogue(self, call: Call, dialogue: Dialogue, progress: Progress) -> None:
        for done in progress.steps:
            dialogue.add(done)
        if progress.writing and (cut_off := dialogue.cut_off_trial(*call)):
            return self._finish(call, cut_off, None)
        earlier, planned, failure = progress.attempts, True, None
        while (next_step := dialogue.next) is not None:
            steps: Sequence[Step | None]
            if isinstance(next_step, UserTurn):
                steps, planned = [next_step], True
            elif isinstance(next_step, ToolCall):
                steps = [self._run_tool(call, next_step)]
            elif not (planned or self._pacer.take_spare_call()):
                return self._halt(UnfinishedError(_OUT_OF_CALLS))
            elif sent := self._exchange(call, next_step, earlier):
                wire = dialogue.wire_record(next_step, sent.raw)
                steps = latest_turn(with_last_exchange(sent.steps, wire=wire))
                earlier, planned, failure = (), False, sent.attempt.error
            else:
                return None
            for step in steps:
                if step is None:
                    return None
                dialogue.add(step)
                if dialogue.next and not self._record(call, self._recorder.add_step, *call, step):
                    return None
            if dialogue.next and self._stop.is_set():
                return None
        trial = Trial(*call, tuple(dialogue.steps), failure, unfinished=dialogue.unfinished)
        return self._finish(call, trial, None)

    def _run_tool(self, call: Call, tool_call: ToolCall) -> ToolResult | None:
        toolbox = self._connection.toolbox
        if toolbox.would_write(tool_call):
            if not self._record(call, self._recorder.add_writing, *call):
                return None
            self._recorder.sync()
        return toolbox.run(tool_call)

    def _finish(self, call: Call, trial: Trial, raw: str | None) -> None:
        def add() -> None:
            self._recorder.add_trial(trial, raw)
            if self._on_trial:
                self._on_trial(trial)
            self.finished += 1
            self.failed += trial.reply is None

        self._record(call, add)

    def _record(self, call: Call, add: Callable[[*Args], None], *args: *Args) -> bool:
        """Call `add`, unless the run is closed. Return whether it was called.

        After closing, another process may own the bundle.
        """
        with self._lock:
            if not self._closed:
                self._unrecorded.pop(call, None)
                add(*args)
            return not self._closed

    def _exchange(
        self, call: Call, request: WireRequest, earlier: tuple[Attempt, ...]
    ) -> _AttemptResult | None:
        """Send a request, with retries. Return None if the run stopped between attempts."""
        attempts: tuple[Attempt, ...] = ()
        backoff = 0.0
        while self._wait(backoff) and self._wait(slot := self._pacer.slot_delay()):
            if (reserved := self._pacer.reserve(request, self._stop)) is None:
                break
            sent = self._attempt(call, request, 1000 * (backoff + slot), earlier + attempts)
            self._pacer.settle(reserved, request, sent.exchange)
            if (error := sent.error) is None:
                return sent
            attempts += (sent.attempt,)
            if self._is_fatal(error, call.case_id):
                self._halt(error)
            elif isinstance(error, FunctionError) and self._has_only_failed():
                self._halt(_gave_up(error, self.failed + 1))
            elif isinstance(error, TransientError) and self._pacer.wait_is_too_long(error):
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

    def _has_only_failed(self) -> bool:
        enough = self.failed + 1 >= _FAILURES_BEFORE_GIVING_UP
        return self._gives_up and enough and not self._connection.has_replied

    def _wait(self, seconds: float) -> bool:
        """Sleep, and return False if the run stopped during the sleep."""
        return not self._stop.wait(seconds) if seconds else True

    def _is_fatal(self, error: ProviderError, case_id: str) -> bool:
        if isinstance(error, PromptTooLongError):
            self._cases_that_may_fit.discard(case_id)
            if self._cases_that_may_fit:
                return False
        # A server that answered before may be restarting. One that never did is assumed absent.
        absent = isinstance(error, UnreachableError) and not self._server_seen
        return absent or (isinstance(error, FatalProviderError) and not self._probing)

    def _attempt(
        self, call: Call, request: WireRequest, waited_ms: float, before: tuple[Attempt, ...]
    ) -> _AttemptResult:
        if self._connection.unload_before_attempt:
            self._connection.provider.unload()
        request, trial_id = self._source.outgoing(call, request)
        thread_id = self._concurrency_tracker.enter()
        started, clock = time.time(), time.perf_counter()
        self._unrecorded[call] = started, waited_ms
        outcome = self._connection.send(request)
        duration_ms = 1000 * (time.perf_counter() - clock)
        in_flight = self._concurrency_tracker.leave(thread_id)
        self._server_seen |= not isinstance(outcome, UnreachableError)
        timing = round(started, 6), round(duration_ms, 3), round(waited_ms, 3)
        status, spans = outcome.http_status, read_spans(outcome.spans, trial_id)
        sent = Exchange(None, (), in_flight, self._endpoint, trial_id=trial_id, spans=spans)
        headers: dict[str, str] = {}
        if isinstance(outcome, RawResponse):
            headers = {name: redact(value) for name, value in outcome.headers.items()}
            said = outcome.body.replace(trial_id, TRIAL_ID) if trial_id else outcome.body
            raw = RawResponse(redact(said), status, headers)
            first_token_ms = outcome.first_token_ms
            try:
                steps = self._connection.read(raw)
            except ProviderError as error:
                outcome = error
            else:
                attempts = (*before, Attempt(*timing, status, headers=headers or None))
                at, last = _last_exchange(steps)
                sent = replace(
                    sent, reply=last.reply, attempts=attempts, first_token_ms=first_token_ms
                )
                if (cost := self._connection.listed_cost(raw, last)) is not None:
                    sent = replace(sent, listed_cost_usd=cost)
                return _AttemptResult((*steps[:at], sent, *steps[at + 1 :]), raw.body, None)
        message, body = redact_urls(str(outcome)), outcome.body and redact_urls(outcome.body)
        attempts = (*before, Attempt(*timing, status, message, body, headers or None))
        return _AttemptResult((replace(sent, attempts=attempts),), body, outcome)


def _gave_up(error: ProviderError, calls: int) -> FatalProviderError:
    traceback = f"\n{error.body}\n" if error.body else " "
    return FatalProviderError(
        f"Each of the first {calls} calls failed, so the run was stopped. {error}{traceback}"
        "Correct that, or resume the run to try the other cases."
    )


def _last_exchange(steps: tuple[Step, ...]) -> tuple[int, Exchange]:
    return [(at, step) for at, step in enumerate(steps) if isinstance(step, Exchange)][-1]
