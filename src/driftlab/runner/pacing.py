"""When an attempt may be sent: back-off, the rate limit, and the caps on calls and cost."""

import random
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from driftlab.core.errors import ProviderError, RateLimitError, TransientError, UnreachableError
from driftlab.core.records import Exchange, WireRequest
from driftlab.core.settings import RetrySettings
from driftlab.runner.budget import Budget, CostEstimator, RunBudget

T = TypeVar("T")
# A rate limit is counted by the minute. If the server does not say when it lifts, doubling the
# first wait would use up a trial's attempts in seconds.
_GROWTH, _GROWTH_WHEN_LIMITED = 2.0, 8.0


class CallAllowance:
    """What `max_calls` leaves for unplanned calls: retries, steps and the judge's."""

    def __init__(self, count: int | None) -> None:
        self._left, self._lock = count, threading.Lock()

    def take(self) -> bool:
        if self._left is None:
            return True
        with self._lock:
            self._left -= 1
            return self._left >= 0


class Pacer:
    """Shared by a run's threads."""

    def __init__(
        self,
        retry: RetrySettings,
        requests_per_minute: float | None,
        spare_calls: CallAllowance,
        purse: tuple[Budget, CostEstimator] | None = None,
    ) -> None:
        self._purse = RunBudget(*purse) if purse else None
        self._retry = retry
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self.take_spare_call = spare_calls.take
        self._next_slot = 0.0
        self._lock = threading.Lock()

    def slot_delay(self) -> float:
        """Reserve the next slot under the rate limit, and return the seconds until it."""
        if not self._interval:
            return 0.0
        with self._lock:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + self._interval
        return slot - now

    def hold(self, request: WireRequest, stop: threading.Event) -> float | None:
        """Dollars set aside for an attempt. None if the run stopped while it waited for them."""
        return self._purse.hold(request, stop) if self._purse else 0.0

    def settle(self, held: float, request: WireRequest, exchange: Exchange) -> None:
        if self._purse:
            self._purse.settle(held, request, exchange)

    def too_long(self, error: ProviderError) -> bool:
        """Whether the server asks for a longer pause than the run may make."""
        return (error.retry_after_s or 0.0) > self._retry.max_wait_s

    def retry_delay(self, error: ProviderError, attempts: int) -> float | None:
        """Seconds to wait before another attempt, or None if there is to be none."""
        asked = error.retry_after_s or 0.0
        if not isinstance(error, TransientError) or attempts >= self._retry.max_attempts:
            return None
        if not self.take_spare_call():
            return None
        bare = error.http_status == 429 and error.retry_after_s is None  # as a plug-in raises it
        limited = bare or isinstance(error, RateLimitError)
        growth = _GROWTH_WHEN_LIMITED if limited else _GROWTH
        # Jitter keeps threads that failed together from coming back together.
        backoff = (
            self._retry.backoff_s * growth ** min(attempts - 1, 30) * random.uniform(0.75, 1.25)
        )
        return max(asked, min(backoff, self._retry.max_wait_s))


def with_retries(set_up: Callable[[], T], retry: RetrySettings) -> T:
    """Do what comes before the calls, such as a sign-in, and again after a passing fault."""
    pacer, attempts = Pacer(retry, None, CallAllowance(None)), count(1)
    while True:
        try:
            return set_up()
        except UnreachableError:
            raise  # a server that has never answered is not there
        except TransientError as error:
            delay = pacer.retry_delay(error, next(attempts))
            if delay is None or pacer.too_long(error):
                raise TransientError(f"{error} No call was made. Try again later.") from error
            time.sleep(delay)
