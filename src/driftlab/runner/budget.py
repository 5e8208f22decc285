"""Enforce `max_cost_usd`. A call is sent only if its maximum cost fits the remaining budget."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from driftlab.core.blanks import BLANK
from driftlab.core.errors import UnfinishedError
from driftlab.core.records import Attempt, Exchange, Price, Progress, WireRequest

# A server adds tokens to a request for its chat template and its tool-calling instructions.
_ADDED_TOKENS, _ADDED_TOKENS_FOR_TOOLS = 32, 800
_TOKENS_FOR_AN_IMAGE = 5000  # vendors scale an image down to about this, or less


def _max_input_tokens(request: WireRequest) -> int:
    """Return an upper bound on the input tokens, given that no token is shorter than a byte."""
    size = len(request.body.encode("utf-8", "surrogatepass"))
    size += _TOKENS_FOR_AN_IMAGE * len(BLANK.findall(request.body))
    return size + _ADDED_TOKENS + _ADDED_TOKENS_FOR_TOOLS * ('"tools":' in request.body)


@dataclass(frozen=True)
class CostEstimator:
    price: Price
    max_tokens: int

    def max_cost(self, request: WireRequest, more_tokens: int = 0) -> float:
        return self.price.max_cost(_max_input_tokens(request) + more_tokens, self.max_tokens)

    def exceeded_input_estimate(self, request: WireRequest, exchange: Exchange) -> bool:
        """Return whether more input was billed than estimated, as can happen with a gateway."""
        usage = exchange.reply.usage if exchange.reply else None
        return usage is not None and (usage.input_tokens or 0) > _max_input_tokens(request)

    def charge(self, exchange: Exchange, attempt: Attempt, bound: float) -> float:
        """Return an attempt's cost: 0 for an HTTP error, `bound` if unknown, as on a time-out."""
        if exchange.reply and attempt is exchange.attempts[-1]:
            known = self.price.of_exchange(exchange)
            return bound if known is None else known
        return 0.0 if (attempt.http_status or 0) >= 400 else bound

    def spent_on(self, progress: Progress, first: WireRequest) -> float:
        total, added_tokens = 0.0, 0
        for step in (*progress.steps, Exchange(None, progress.attempts)):
            if isinstance(step, Exchange):
                added_tokens += len(step.wire.text) if step.wire else 0
                bound = self.max_cost(first, added_tokens)
                total += sum(self.charge(step, attempt, bound) for attempt in step.attempts)
        return total


class Budget:
    """A spending limit, shared by a run's threads and by a sweep's sequential jobs."""

    def __init__(self, cap: float, spent: float = 0.0) -> None:
        self.cap, self.spent = cap, spent
        self._reservations: list[float] = []
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[float, float]]:
        return Budget, (self.cap, self.spent)

    def reserve(self, amount: Callable[[], float | None], stop: threading.Event) -> float | None:
        """Reserve money for a call, waiting until the calls in flight leave room for it.

        `amount` returns the dollars needed, or None while the call must wait for another. The
        result is the amount reserved, or None if the run stopped meanwhile.
        """
        with self._changed:
            while not stop.is_set():
                needed = amount()
                if needed is not None and self.spent + sum(self._reservations) + needed <= self.cap:
                    self._reservations.append(needed)
                    return needed
                if not self._reservations:
                    raise UnfinishedError(
                        f"${self.spent:.4f} is spent, and the next call could pass the "
                        f"${self.cap:g} that max_cost_usd allows. Raise it."
                    )
                self._changed.wait(0.2)
        return None

    def settle(self, reserved: float, cost: float) -> None:
        with self._changed:
            self._reservations.remove(reserved)
            self.spent += cost
            self._changed.notify_all()

    @property
    def calls_in_flight(self) -> int:
        return len(self._reservations)


class RunBudget:
    """One run's use of a budget.

    Only replies show what calls really cost. The run therefore starts with one call in flight, and
    never has more in flight than it has had replies.
    """

    def __init__(self, budget: Budget, estimator: CostEstimator) -> None:
        self._budget, self._estimator = budget, estimator
        self._replies = 0
        self._markup = 1.0  # over the dearest rates, as when another model answers
        self._surcharge = 0.0  # the highest cost of a call that exceeded its estimate

    def reserve(self, request: WireRequest, stop: threading.Event) -> float | None:
        def amount() -> float | None:
            may_send = self._budget.calls_in_flight < max(1, self._replies)
            bound = self._estimator.max_cost(request) * self._markup + self._surcharge
            return bound if may_send else None

        return self._budget.reserve(amount, stop)

    def settle(self, reserved: float, request: WireRequest, exchange: Exchange) -> None:
        estimator = self._estimator
        cost = estimator.charge(exchange, exchange.attempts[-1], reserved)
        if cost > reserved or estimator.exceeded_input_estimate(request, exchange):
            self._surcharge = max(self._surcharge, cost)
        usage = exchange.reply and exchange.reply.usage
        if usage and exchange.listed_cost_usd:
            most = estimator.price.max_cost(usage.input_tokens or 0, usage.output_tokens or 0)
            self._markup = max(self._markup, cost / most if most else 1)
        self._replies += exchange.reply is not None
        self._budget.settle(reserved, cost)
