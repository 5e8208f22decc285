"""Builds the request for a later turn of a conversation with the user's function or service."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftlab.core.blanks import LATER_TURNS
from driftlab.core.records import Exchange, Step, UserTurn, WireRequest
from driftlab.protocols.dialects import encode

_IN_A_HISTORY = {"role": "user", "content": LATER_TURNS}


def request_for_turn(follow_up: WireRequest, later: Sequence[dict[str, str]]) -> WireRequest:
    """Fill the blank: in a history with all the `later` messages, and elsewhere with the last."""

    def fill(value: Any) -> Any:
        if isinstance(value, list):
            return [
                new for item in value for new in (later if item == _IN_A_HISTORY else [fill(item)])
            ]
        if isinstance(value, dict):
            return {key: fill(item) for key, item in value.items()}
        return value.replace(LATER_TURNS, later[-1]["content"]) if isinstance(value, str) else value

    body = encode(fill(json.loads(follow_up.body)))
    return replace(follow_up, body=body, slots=fill(dict(follow_up.slots)))


def has_later_turns(body: Any) -> bool:
    """Whether a follow-up request carries the history of the conversation."""
    items = body.values() if isinstance(body, dict) else body if isinstance(body, list) else ()
    return body == _IN_A_HISTORY or any(map(has_later_turns, items))


def latest_turn(steps: Sequence[Step]) -> Sequence[Step]:
    """Return the steps after the user's last message, since a chatbot may return all of them."""
    last = max(at for at, step in enumerate(steps) if isinstance(step, Exchange))
    asked = (at for at, step in enumerate(steps[:last]) if isinstance(step, UserTurn))
    return [s for s in steps[max(asked, default=-1) + 1 :] if not isinstance(s, UserTurn)]
