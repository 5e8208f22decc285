"""The threads of a run. They last from one batch to the next, and so do their connections."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue

from driftlab.runner.schedule import Call

_TICK_S = 0.2
# Calls in flight are paid for. After a fault they are waited for; after Ctrl-C, only this long.
_GRACE_AFTER_INTERRUPT_S = 1.0


class Pool:
    def __init__(self, set_up: Callable[[], None], work: Callable[[Call], None]) -> None:
        """`set_up` is each thread's own."""
        self.stop = threading.Event()
        self._set_up, self._work = set_up, work
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Call | None] = SimpleQueue()
        self._lock, self._open, self._idle = threading.Lock(), 0, threading.Event()
        self._cause: BaseException | None = None

    def run(
        self, batches: Iterable[Sequence[Call]], threads: int, tick: Callable[[], None]
    ) -> None:
        """Work through every batch, or raise what stopped it. With no `threads`, work in this one.

        A batch is asked for once the one before it has ended. `tick` is called now and then.
        """
        try:
            for batch in batches:
                if not threads:
                    self._work_here(deque(batch), tick)
                elif batch:
                    self._start(min(threads, len(batch)) - len(self._threads))
                    self._hand_out(batch, tick)
                if self.stop.is_set():
                    break
            self._dismiss()
            for thread in self._threads:
                while thread.is_alive():
                    thread.join(_TICK_S)
                    tick()
        finally:
            self.stop.set()
            self._dismiss()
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

    def _work_here(self, calls: deque[Call], tick: Callable[[], None]) -> None:
        while calls and not self.stop.is_set():
            due = time.monotonic() + _TICK_S
            while calls and not self.stop.is_set() and time.monotonic() < due:
                self._work(calls.popleft())
            tick()

    def _start(self, more: int) -> None:
        """All are ready before the first call, so that it meets the load that was asked for."""
        ready = threading.Semaphore(0)
        for _ in range(more):
            # Daemons, since a call that hangs must not keep an interrupted process alive.
            self._threads.append(threading.Thread(target=self._serve, args=(ready,), daemon=True))
            self._threads[-1].start()
        for _ in range(more):
            ready.acquire()

    def _hand_out(self, batch: Sequence[Call], tick: Callable[[], None]) -> None:
        self._open = len(batch)
        self._idle.clear()
        for call in batch:
            self._queue.put(call)
        while not (self.stop.is_set() or self._idle.wait(_TICK_S)):
            tick()

    def _dismiss(self) -> None:
        for _ in self._threads:
            self._queue.put(None)

    def _serve(self, ready: threading.Semaphore) -> None:
        try:
            try:
                self._set_up()
            finally:
                ready.release()
            while (call := self._queue.get()) and not self.stop.is_set():
                self._work(call)
                with self._lock:
                    self._open -= 1
                    if not self._open:
                        self._idle.set()
        except BaseException as error:
            self.halt(error)
