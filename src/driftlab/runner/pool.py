"""A run's worker threads. They are reused across batches, and so are their connections."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue

from driftlab.runner.schedule import Call

_TICK_S = 0.2
# Calls in flight are already paid for, so the pool waits for them after an error. After Ctrl-C it
# waits only this long.
_GRACE_AFTER_INTERRUPT_S = 1.0


class Pool:
    def __init__(self, set_up: Callable[[], None], work: Callable[[Call], None]) -> None:
        """Each thread calls `set_up` once, and then `work` for each call that it takes."""
        self.stop = threading.Event()
        self._set_up, self._work = set_up, work
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Call | None] = SimpleQueue()
        self._lock, self._pending, self._idle = threading.Lock(), 0, threading.Event()
        self._cause: BaseException | None = None

    def run(
        self, batches: Iterable[Sequence[Call]], threads: int, tick: Callable[[], None]
    ) -> None:
        """Run every batch, or raise the error that stopped the pool.

        If `threads` is 0, the calls run in this thread. A batch is taken from `batches` only after
        the previous one ends. `tick` is called periodically.
        """
        try:
            for batch in batches:
                if not threads:
                    self._run_inline(deque(batch), tick)
                elif batch:
                    self._start_threads(min(threads, len(batch)) - len(self._threads))
                    self._run_batch(batch, tick)
                if self.stop.is_set():
                    break
            self._signal_exit()
            for thread in self._threads:
                while thread.is_alive():
                    thread.join(_TICK_S)
                    tick()
        finally:
            self.stop.set()
            self._signal_exit()
            deadline = time.monotonic() + _GRACE_AFTER_INTERRUPT_S
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join(max(0.0, deadline - time.monotonic()))
        self.raise_if_halted()

    def raise_if_halted(self) -> None:
        if self._cause:
            raise self._cause

    def halt(self, cause: BaseException) -> None:
        if not self.stop.is_set():
            self._cause = cause
            self.stop.set()
            self._idle.set()

    def _run_inline(self, calls: deque[Call], tick: Callable[[], None]) -> None:
        while calls and not self.stop.is_set():
            next_tick = time.monotonic() + _TICK_S
            while calls and not self.stop.is_set() and time.monotonic() < next_tick:
                self._work(calls.popleft())
            tick()

    def _start_threads(self, count: int) -> None:
        """Start threads and wait until all are ready, so the first call sees the full load."""
        ready = threading.Semaphore(0)
        for _ in range(count):
            # Daemons, since a call that hangs must not keep an interrupted process alive.
            self._threads.append(
                threading.Thread(target=self._worker_loop, args=(ready,), daemon=True)
            )
            self._threads[-1].start()
        for _ in range(count):
            ready.acquire()

    def _run_batch(self, batch: Sequence[Call], tick: Callable[[], None]) -> None:
        self._pending = len(batch)
        self._idle.clear()
        for call in batch:
            self._queue.put(call)
        while not (self.stop.is_set() or self._idle.wait(_TICK_S)):
            tick()

    def _signal_exit(self) -> None:
        for _ in self._threads:
            self._queue.put(None)

    def _worker_loop(self, ready: threading.Semaphore) -> None:
        try:
            try:
                self._set_up()
            finally:
                ready.release()
            while (call := self._queue.get()) and not self.stop.is_set():
                self._work(call)
                with self._lock:
                    self._pending -= 1
                    if not self._pending:
                        self._idle.set()
        except BaseException as error:
            self.halt(error)
