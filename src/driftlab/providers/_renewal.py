"""Keeps a route signed with a token that expires."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from driftlab.core.errors import ProviderError
from driftlab.providers._http import Route

# A token is renewed when a third of its life is left, within these bounds.
_LEAST_MARGIN_S, _MOST_MARGIN_S = 60.0, 900.0
_PAUSE_AFTER_FAULT_S = 5.0


@dataclass
class Grant:
    """One sign-in."""

    route: Route
    life_s: float  # infinite, if the token does not say
    # By the wall clock, which unlike the monotonic one runs on while a laptop sleeps.
    issued: float = field(default_factory=lambda: time.time())
    accepted: bool = False  # a call has succeeded with it
    refused: bool = False
    replaces_refused: bool = False

    @property
    def left_s(self) -> float:
        return 0.0 if self.refused else self.issued + self.life_s - time.time()

    @property
    def is_due(self) -> bool:
        return self.left_s < min(max(self.life_s / 3, _LEAST_MARGIN_S), _MOST_MARGIN_S)


class Renewal:
    """Shared by a run's threads. One signs in at a time, and none waits while its token is good."""

    def __init__(self, sign_in: Callable[[], Grant]) -> None:
        self._sign_in = sign_in
        self.grant = sign_in()
        self._lock = threading.Lock()
        self._not_before = 0.0

    def current(self) -> Grant:
        """Raises what stopped the sign-in only if there is no good token to go on with."""
        grant = self.grant
        expired = grant.left_s <= 0
        due = expired or (grant.is_due and time.time() >= self._not_before)
        if due and self._lock.acquire(blocking=expired):
            try:
                if self.grant is grant:
                    fresh = self._sign_in()
                    fresh.replaces_refused = grant.refused
                    self.grant = fresh
            except ProviderError:
                self._not_before = time.time() + _PAUSE_AFTER_FAULT_S
                if grant.left_s <= 0:
                    raise
            finally:
                self._lock.release()
        return self.grant

    def after_refusal(self, grant: Grant, *, expired: bool) -> bool:
        """Note that the server refused `grant`. True if a new token may do better."""
        hopeful = grant.accepted or (expired and not grant.replaces_refused)
        grant.refused |= hopeful
        return hopeful
