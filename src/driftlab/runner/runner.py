"""Sends the calls of a run from a pool of threads, and hands each trial to a recorder."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from driftlab.credentials import redact, redact_urls
from driftlab.errors import (
    FatalProviderError,
    PromptTooLongError,
    ProviderError,
    TransientError,
    UnfinishedError,
    UnreachableError,
)
from driftlab.records import Attempt, Exchange, RawResponse, Trial
from driftlab.runner.pacing import Pacer
from driftlab.runner.schedule import Call
from driftlab.subjects.base import Connection

_TICK_S = 0.2
# Calls in flight are paid for. After a fault they are waited for; after Ctrl-C, only this long.
_GRACE_AFTER_INTERRUPT_S = 1.0
_ABANDONED = "The run was interrupted before the response came."


class Recorder(Protocol):
    """Called by one thread at a time. What it is given must survive `kill -9`."""

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        """A failed attempt whose trial goes on."""

    def add_trial(self, trial: Trial, raw_response: str | None) -> None: ...


class Runner:
    def __init__(
        self,
        connection: Connection,
        recorder: Recorder,
        pacer: Pacer,
        *,
        earlier_attempts: Mapping[tuple[str, int], tuple[Attempt, ...]],
        cases: Collection[str],
        probing: bool = False,
    ) -> None:
        """When `probing`, a refusal is an expected answer: it fails its trial and stops nothing."""
        self._probing = probing
        self._may_fit = set(cases)  # whose prompts have not proved too long
        self._unrecorded: dict[Call, tuple[float, float]] = {}  # when sent, after what wait
        self._connection = connection
        self._endpoint = connection.facts.get("endpoint")
        self._recorder = recorder
        self._pacer = pacer
        self._earlier = earlier_attempts
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._cause: BaseException | None = None
        self._closed = False
        self._server_seen = False
        self._overlap = _Overlap()
        self.finished = 0
        self.failed = 0

    def run(self, calls: Iterable[Call], concurrency: int, tick: Callable[[], None]) -> None:
        """Make every call, or raise what stopped the run. `tick` is called now and then."""
        queue = deque(calls)
        size = min(concurrency, len(queue))
        # All start together, so that the first calls meet the load that was asked for.
        ready = threading.Barrier(max(1, size))
        # Daemons, since a call that hangs must not keep an interrupted process alive.
        threads = [
            threading.Thread(target=self._work, args=(queue, ready), daemon=True)
            for _ in range(size)
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(_TICK_S)
                    tick()
        finally:
            self._stop.set()
            ready.abort()
            self._close(threads)
        if self._cause:
            raise self._cause

    def _close(self, threads: list[threading.Thread]) -> None:
        deadline = time.monotonic() + _GRACE_AFTER_INTERRUPT_S
        try:
            for thread in threads:
                if thread.is_alive():
                    thread.join(max(0.0, deadline - time.monotonic()))
        finally:
            with self._lock, suppress(OSError):  # a full disk may be what stopped the run
                self._closed = True
                for call, (started, waited_ms) in self._unrecorded.copy().items():
                    elapsed_ms = round(1000 * max(time.time() - started, 0.0), 3)
                    timing = round(started, 6), elapsed_ms, round(waited_ms, 3)
                    self._recorder.add_attempt(*call, Attempt(*timing, error=_ABANDONED))

    def _work(self, queue: deque[Call], ready: threading.Barrier) -> None:
        try:
            self._connection.ready_thread()
            ready.wait()
            while not self._stop.is_set():
                with self._lock:
                    if not queue:
                        return
                    call = queue.popleft()
                self._trial(call)
        except BaseException as error:
            self._halt(error)
            ready.abort()

    def _halt(self, cause: BaseException) -> None:
        if not self._stop.is_set():
            self._cause = cause
            self._stop.set()

    def _trial(self, call: Call) -> None:
        earlier = self._earlier.get(call, ())
        attempts: tuple[Attempt, ...] = ()
        backoff = 0.0
        while self._wait(backoff) and self._wait(slot := self._pacer.slot_delay()):
            exchange, raw, error = self._attempt(call, 1000 * (backoff + slot))
            attempts += exchange.attempts
            if error and self._is_fatal(error, call.case_id):
                self._halt(error)
            elif isinstance(error, TransientError) and self._pacer.too_long(error):
                wait = f"The server asks for {error.retry_after_s:g} s, over retry.max_wait_s."
                self._halt(UnfinishedError(f"{wait} {error}"))
            retry = error and not self._stop.is_set()
            delay = self._pacer.retry_delay(error, len(attempts)) if error and retry else None
            if delay is None and isinstance(error, UnreachableError):
                self._halt(error)
            with self._lock:
                if self._closed:
                    return
                del self._unrecorded[call]
                if delay is None:
                    if earlier or len(attempts) > 1:
                        exchange = replace(exchange, attempts=earlier + attempts)
                    self._recorder.add_trial(Trial(*call, (exchange,), attempts[-1].error), raw)
                    self.finished += 1
                    self.failed += error is not None
                    return
                self._recorder.add_attempt(*call, attempts[-1])
            backoff = delay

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
        self, call: Call, waited_ms: float
    ) -> tuple[Exchange, str | None, ProviderError | None]:
        """One send, as an exchange of one attempt, with the response's body and any error."""
        self._connection.ready_call()
        ticket = self._overlap.enter()
        started, clock = time.time(), time.perf_counter()
        self._unrecorded[call] = started, waited_ms
        outcome = self._connection.send(call.case_id)
        duration_ms = 1000 * (time.perf_counter() - clock)
        in_flight = self._overlap.leave(ticket)
        self._server_seen |= not isinstance(outcome, UnreachableError)
        timing = round(started, 6), round(duration_ms, 3), round(waited_ms, 3)
        status = outcome.http_status

        if isinstance(outcome, RawResponse):
            headers = {name: redact(value) for name, value in outcome.headers.items()}
            raw = RawResponse(redact(outcome.body), status, headers)
            try:
                reply = self._connection.read(raw)
            except ProviderError as error:
                outcome = error
            else:
                attempt = Attempt(*timing, status, headers=headers or None)
                return Exchange(reply, (attempt,), in_flight, self._endpoint), raw.body, None
        message, body = redact_urls(str(outcome)), outcome.body and redact_urls(outcome.body)
        attempt = Attempt(*timing, status, message, body)
        return Exchange(None, (attempt,), in_flight, self._endpoint), body, outcome


class _Overlap:
    """For each call, the most calls that were open at once while it was."""

    def __init__(self) -> None:
        self._peaks: dict[int, int] = {}  # by thread, oldest call first
        self._lock = threading.Lock()

    def enter(self) -> int:
        ticket = threading.get_ident()
        with self._lock:
            self._peaks[ticket] = 0
            now = len(self._peaks)
            for other in reversed(self._peaks):
                if self._peaks[other] >= now:
                    break  # older calls have seen at least as much
                self._peaks[other] = now
        return ticket

    def leave(self, ticket: int) -> int:
        with self._lock:
            return self._peaks.pop(ticket)
