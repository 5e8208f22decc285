"""`max_cost_usd`. A call is sent only if the most that it can cost still fits."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from driftlab.core.errors import UnfinishedError
from driftlab.core.records import Attempt, Exchange, Price, Progress, WireRequest

# What a server adds to a request: a chat template, and its own instructions on calling tools.
_ADDED_TOKENS, _ADDED_FOR_TOOLS = 32, 800


def _most_input(request: WireRequest) -> int:
    """No token is shorter than a byte."""
    size = len(request.body.encode("utf-8", "surrogatepass"))
    return size + _ADDED_TOKENS + _ADDED_FOR_TOOLS * ('"tools":' in request.body)


@dataclass(frozen=True)
class CostEstimator:
    price: Price
    max_tokens: int

    def at_most(self, request: WireRequest, more_tokens: int = 0) -> float:
        return self.price.at_most(_most_input(request) + more_tokens, self.max_tokens)

    def exceeded_input_estimate(self, request: WireRequest, exchange: Exchange) -> bool:
        """Whether the server counted more input than `at_most` allows for, as a gateway may."""
        usage = exchange.reply.usage if exchange.reply else None
        return usage is not None and (usage.input_tokens or 0) > _most_input(request)

    def charge(self, exchange: Exchange, attempt: Attempt, bound: float) -> float:
        """An error status is free. A call whose cost is unknown, as after a time-out, is not."""
        if exchange.reply and attempt is exchange.attempts[-1]:
            known = self.price.of(exchange.reply.usage)
            return bound if known is None else known
        return 0.0 if (attempt.http_status or 0) >= 400 else bound

    def spent_on(self, progress: Progress, first: WireRequest) -> float:
        total, grown = 0.0, 0
        for step in (*progress.steps, Exchange(None, progress.attempts)):
            if isinstance(step, Exchange):
                grown += len(step.wire.text) if step.wire else 0
                bound = self.at_most(first, grown)
                total += sum(self.charge(step, attempt, bound) for attempt in step.attempts)
        return total


class Budget:
    """Shared by a run's threads, and by the jobs of a sweep that run one after another."""

    def __init__(self, cap: float, spent: float = 0.0) -> None:
        self.cap, self.spent = cap, spent
        self._held: list[float] = []
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[float, float]]:
        return Budget, (self.cap, self.spent)

    def hold(self, amount: Callable[[], float | None], stop: threading.Event) -> float | None:
        """Set aside enough for a call, once those in flight leave room. None if the run stopped.

        `amount` gives None for as long as the call must wait for another.
        """
        with self._changed:
            while not stop.is_set():
                needed = amount()
                if needed is not None and self.spent + sum(self._held) + needed <= self.cap:
                    self._held.append(needed)
                    return needed
                if not self._held:
                    raise UnfinishedError(
                        f"${self.spent:.4f} is spent, and the next call could pass the "
                        f"${self.cap:g} that max_cost_usd allows. Raise it."
                    )
                self._changed.wait(0.2)
        return None

    def settle(self, held: float, cost: float) -> None:
        with self._changed:
            self._held.remove(held)
            self.spent += cost
            self._changed.notify_all()

    @property
    def calls_in_flight(self) -> int:
        return len(self._held)


class RunBudget:
    """One run's use of a budget.

    Only replies show what calls really cost. So no more calls are in flight than have been
    answered, and at first just one.
    """

    def __init__(self, budget: Budget, tariff: CostEstimator) -> None:
        self._budget, self._tariff = budget, tariff
        self._replies = 0
        self._surcharge = 0.0  # the highest cost of a call that exceeded its estimate

    def hold(self, request: WireRequest, stop: threading.Event) -> float | None:
        def amount() -> float | None:
            may_go = self._budget.calls_in_flight < max(1, self._replies)
            return self._tariff.at_most(request) + self._surcharge if may_go else None

        return self._budget.hold(amount, stop)

    def settle(self, held: float, request: WireRequest, exchange: Exchange) -> None:
        tariff = self._tariff
        cost = tariff.charge(exchange, exchange.attempts[-1], held)
        if cost > held or tariff.exceeded_input_estimate(request, exchange):
            self._surcharge = max(self._surcharge, cost)
        self._replies += exchange.reply is not None
        self._budget.settle(held, cost)
