"""Decide when an attempt may be sent, given back-off, the rate limit, and call and cost caps."""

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
_BACKOFF_FACTOR, _RATE_LIMIT_BACKOFF_FACTOR = 2.0, 8.0


class CallAllowance:
    """Counts down the calls that `max_calls` leaves for retries, agent steps and the judge."""

    def __init__(self, count: int | None) -> None:
        self._left, self._lock = count, threading.Lock()

    def take(self) -> bool:
        if self._left is None:
            return True
        with self._lock:
            self._left -= 1
            return self._left >= 0


class Pacer:
    """Applies the retry policy, the rate limit and the budget across all of a run's threads."""

    def __init__(
        self,
        retry: RetrySettings,
        requests_per_minute: float | None,
        spare_calls: CallAllowance,
        budget: tuple[Budget, CostEstimator] | None = None,
    ) -> None:
        self._budget = RunBudget(*budget) if budget else None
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

    def reserve(self, request: WireRequest, stop: threading.Event) -> float | None:
        """Reserve and return an attempt's maximum cost, or None if the run stopped meanwhile."""
        return self._budget.reserve(request, stop) if self._budget else 0.0

    def settle(self, reserved: float, request: WireRequest, exchange: Exchange) -> None:
        if self._budget:
            self._budget.settle(reserved, request, exchange)

    def wait_is_too_long(self, error: ProviderError) -> bool:
        """Return whether the server asks for a longer wait than `retry.max_wait_s`."""
        return (error.retry_after_s or 0.0) > self._retry.max_wait_s

    def retry_delay(self, error: ProviderError, attempts: int) -> float | None:
        """Return the seconds to wait before retrying, or None to give up."""
        retry_after = error.retry_after_s or 0.0
        if not isinstance(error, TransientError) or attempts >= self._retry.max_attempts:
            return None
        if not self.take_spare_call():
            return None
        # A plug-in may raise a plain 429.
        plain_429 = error.http_status == 429 and error.retry_after_s is None
        rate_limited = plain_429 or isinstance(error, RateLimitError)
        factor = _RATE_LIMIT_BACKOFF_FACTOR if rate_limited else _BACKOFF_FACTOR
        # Jitter keeps threads that failed together from coming back together.
        backoff = (
            self._retry.backoff_s * factor ** min(attempts - 1, 30) * random.uniform(0.75, 1.25)
        )
        return max(retry_after, min(backoff, self._retry.max_wait_s))


def with_retries(set_up: Callable[[], T], retry: RetrySettings) -> T:
    """Call `set_up`, such as a sign-in before the trials, and retry it on transient errors."""
    pacer, attempts = Pacer(retry, None, CallAllowance(None)), count(1)
    while True:
        try:
            return set_up()
        except UnreachableError:
            raise  # a server that has never answered is assumed to be absent
        except TransientError as error:
            delay = pacer.retry_delay(error, next(attempts))
            if delay is None or pacer.wait_is_too_long(error):
                raise TransientError(f"{error} No call was made. Try again later.") from error
            time.sleep(delay)
