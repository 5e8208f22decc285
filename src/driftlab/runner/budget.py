"""`max_cost_usd`. A call is sent only if the most that it can cost still fits."""

import threading
from dataclasses import dataclass

from driftlab.errors import UnfinishedError
from driftlab.records import Attempt, Exchange, Price, Progress, WireRequest

# What a server adds to a request: a chat template, and its own instructions on calling tools.
_ADDED_TOKENS, _ADDED_FOR_TOOLS = 32, 800


@dataclass(frozen=True)
class Tariff:
    price: Price
    max_tokens: int

    def at_most(self, request: WireRequest, more_tokens: int = 0) -> float:
        """No token is shorter than a byte."""
        size = len(request.body.encode("utf-8", "surrogatepass")) + more_tokens
        added = _ADDED_TOKENS + _ADDED_FOR_TOOLS * ('"tools":' in request.body)
        return self.price.at_most(size + added, self.max_tokens)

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
        self._overrun = 0.0  # the dearest call that cost more than its bound
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[float, float]]:
        return Budget, (self.cap, self.spent)

    def hold(self, bound: float, stop: threading.Event) -> float | None:
        """Set aside enough for a call, once those in flight leave room. None if the run stopped."""
        with self._changed:
            while not stop.is_set():
                amount = max(bound, self._overrun)
                if self.spent + sum(self._held) + amount <= self.cap:
                    self._held.append(amount)
                    return amount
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
            self._overrun = max(self._overrun, cost if cost > held else 0.0)
            self._changed.notify_all()
