"""Counts the calls that are in flight together."""

import threading


class Overlap:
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
