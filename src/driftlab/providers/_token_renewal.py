"""Renews an access token before it expires."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from driftlab.core.errors import ProviderError
from driftlab.providers._http import Route

# A token is renewed when a third of its life is left, within these bounds.
_MIN_MARGIN_S, _MAX_MARGIN_S = 60.0, 900.0
_PAUSE_AFTER_FAILURE_S = 5.0


@dataclass
class AccessToken:
    """The result of one sign-in. The token itself is in the headers of `route`."""

    route: Route
    lifetime_s: float  # infinite, if the token does not say
    # By the wall clock, which unlike the monotonic one runs on while a laptop sleeps.
    issued: float = field(default_factory=lambda: time.time())
    accepted: bool = False  # a call has succeeded with it
    refused: bool = False
    replaces_refused: bool = False

    @property
    def left_s(self) -> float:
        return 0.0 if self.refused else self.issued + self.lifetime_s - time.time()

    @property
    def is_due(self) -> bool:
        return self.left_s < min(max(self.lifetime_s / 3, _MIN_MARGIN_S), _MAX_MARGIN_S)


class TokenRenewer:
    """Holds a run's token. One thread renews it while the others go on using the old one."""

    def __init__(self, sign_in: Callable[[], AccessToken]) -> None:
        self._sign_in = sign_in
        self.token = sign_in()
        self._lock = threading.Lock()
        self._not_before = 0.0

    def current(self) -> AccessToken:
        """Return a usable token. A failed renewal raises only if the old token has expired."""
        token = self.token
        expired = token.left_s <= 0
        due = expired or (token.is_due and time.time() >= self._not_before)
        if due and self._lock.acquire(blocking=expired):
            try:
                if self.token is token:
                    fresh = self._sign_in()
                    fresh.replaces_refused = token.refused
                    self.token = fresh
            except ProviderError:
                self._not_before = time.time() + _PAUSE_AFTER_FAILURE_S
                if token.left_s <= 0:
                    raise
            finally:
                self._lock.release()
        return self.token

    def after_refusal(self, token: AccessToken, *, expired: bool) -> bool:
        """Record that the server refused `token`, and return whether to try a new one."""
        worth_renewing = token.accepted or (expired and not token.replaces_refused)
        token.refused |= worth_renewing
        return worth_renewing
