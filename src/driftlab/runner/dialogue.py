"""The state machine that decides the next step of an agent's trial or a conversation.

It does no I/O. The runner carries out each step, and `resume` and `verify` replay recorded steps
through it, so all three agree on every request.
"""

import json
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace

from rapidfuzz.distance import Postfix, Prefix

from driftlab.core.records import (
    CUT_OFF,
    OUT_OF_STEPS,
    Case,
    Exchange,
    Reply,
    RunInfo,
    Step,
    ToolResult,
    Trial,
    UserTurn,
    WireRecord,
    WireRequest,
)
from driftlab.protocols.dialects import DIALECTS, ToolCall, encode
from driftlab.protocols.follow_ups import request_for_turn

NextStep = WireRequest | ToolCall | UserTurn


class Dialogue(ABC):
    """The steps of one trial so far, and the one that is due."""

    def __init__(self, case: Case, request: WireRequest) -> None:
        self.steps: list[Step] = []
        self.next: NextStep | None = request  # None: the trial is over
        self.unfinished: str | None = None  # why it ended before its last answer
        self._turns, self._first_request = deque(case.turns), request
        self._previous_body = request.body

    @staticmethod
    def of(info: RunInfo, case: Case, request: WireRequest | None) -> "Dialogue | None":
        """Return the case's dialogue, or None if its trial is a single call."""
        if not (request and (case.turns or info.max_steps)):
            return None
        return (
            _WithApplication(case, request)
            if request.follow_up
            else _WithModel(info, case, request)
        )

    def wire_record(self, request: WireRequest, raw_response: str | None) -> WireRecord:
        """Build the next exchange's record, with its request as an edit of the previous one."""
        body = request.body
        head = Prefix.similarity(self._previous_body, body)
        tail = Postfix.similarity(self._previous_body[head:], body[head:])
        return WireRecord(request.hash, head, body[head : len(body) - tail], tail, raw_response)

    def cut_off_trial(self, case_id: str, repeat: int) -> Trial | None:
        """Return the trial as it ends if the tool that is due was started, and never returned."""
        if not isinstance(self.next, ToolCall):
            return None
        name, arguments = self.next.action
        last = ToolResult(name, error := CUT_OFF.format(name), arguments, failed=True)
        return Trial(case_id, repeat, (*self.steps, last), error)

    @abstractmethod
    def add(self, step: Step) -> None:
        """Add a step that carried out `next`, and advance `next`."""


class _WithApplication(Dialogue):
    """A conversation with the user's function or service, which runs its own tools."""

    def __init__(self, case: Case, request: WireRequest) -> None:
        super().__init__(case, request)
        self._later: list[dict[str, str]] = []  # the messages since the first request

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if isinstance(step, UserTurn):
            assert self._first_request.follow_up
            self._later.append({"role": "user", "content": self._turns.popleft()})
            self.next = request_for_turn(self._first_request.follow_up, self._later)
        elif isinstance(step, Exchange) and step.wire:  # the others are steps that it reported
            assert isinstance(self.next, WireRequest)
            self._previous_body, self.next = self.next.body, None
            if step.reply and self._turns and not step.reply.empty_reason:
                self._later.append({"role": "assistant", "content": step.reply.text})
                self.next = UserTurn(self._turns[0])
            elif step.reply and self._turns:
                self.unfinished = step.reply.empty_reason


class _WithModel(Dialogue):
    """A conversation with a model, or an agent's loop, in its vendor's dialect."""

    def __init__(self, info: RunInfo, case: Case, request: WireRequest) -> None:
        super().__init__(case, request)
        self._dialect, self._body = DIALECTS[info.reply_format], json.loads(request.body)
        self._runs_tools = info.max_steps is not None
        self._calls_left = info.max_steps or 1 + len(case.turns)
        self._calls: list[ToolCall] = []
        self._results: list[ToolResult] = []

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if isinstance(step, Exchange):
            assert isinstance(self.next, WireRequest) and step.wire
            self._previous_body, self._calls_left = self.next.body, self._calls_left - 1
            response = step.wire.raw_response or ""
            self.next = self._next_after_reply(step.reply, response) if step.reply else None
        elif isinstance(step, UserTurn):
            self.next = self._request_with([self._dialect.user(self._turns.popleft())])
        else:
            self._results.append(step)
            if len(self._results) < len(self._calls):
                self.next = self._calls[len(self._results)]
            else:
                answered = list(zip(self._calls, self._results, strict=True))
                self.next = self._request_with(self._dialect.results(answered))

    def _next_after_reply(self, reply: Reply, response: str) -> NextStep | None:
        if not (self._runs_tools or self._turns):
            return None
        turn = self._dialect.assistant(response) if reply.actions else None
        awaited = self._dialect.calls(turn) if turn else []  # none that the vendor has run
        calls_tools = bool(awaited) and self._runs_tools
        if not calls_tools and not self._turns:
            return None
        if reply.empty_reason:
            self.unfinished = reply.empty_reason
        elif awaited and not calls_tools:
            self.unfinished = "it called a tool before the last turn, which needs task=agent"
        elif calls_tools and reply.truncated:
            self.unfinished = "the token limit cut a tool call short"
        elif not self._calls_left:
            # Skip its tool calls, as the model could not see the results.
            self.unfinished = OUT_OF_STEPS
        if self.unfinished:
            return None
        turn = turn or self._dialect.assistant(response)
        self._body[self._dialect.history] += self._dialect.echoed(turn)
        if not calls_tools:
            return UserTurn(self._turns[0])
        self._calls, self._results = awaited, []
        return self._calls[0]

    def _request_with(self, messages: list[dict[str, object]]) -> WireRequest:
        self._body[self._dialect.history] += messages
        return replace(self._first_request, body=encode(self._body))


def apply_edit(body: str, wire: WireRecord) -> str:
    """Rebuild an exchange's request body from the previous request's `body`."""
    return body[: wire.head] + wire.text + body[len(body) - wire.tail :]
