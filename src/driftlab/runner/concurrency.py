"""Measure how many calls are in flight at the same time."""

import threading


class ConcurrencyTracker:
    """Tracks the peak number of concurrent calls during each call."""

    def __init__(self) -> None:
        self._peaks: dict[int, int] = {}  # by thread, oldest call first
        self._lock = threading.Lock()

    def enter(self) -> int:
        thread_id = threading.get_ident()
        with self._lock:
            self._peaks[thread_id] = 0
            in_flight = len(self._peaks)
            for other in reversed(self._peaks):
                if self._peaks[other] >= in_flight:
                    break  # older calls have a peak at least this high
                self._peaks[other] = in_flight
        return thread_id

    def leave(self, thread_id: int) -> int:
        with self._lock:
            return self._peaks.pop(thread_id)
