"""A trial: its steps, how it ended, and its output."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from driftlab.core.hashing import hash_json, hash_text
from driftlab.core.records.steps import (
    Action,
    AppSpan,
    Attempt,
    Exchange,
    Reply,
    Step,
    ToolResult,
    UserTurn,
)

Status = Literal["ok", "empty", "failed"]
# A value in `Reply.notices`: the imported log says that the reply came from a cache.
CACHE_HIT = "the log marks replies as cache hits"
# Part of a note in `RunInfo.notes`: the imported log holds traces without the spans inside them.
CALLS_LEFT_OUT = "traces' tool calls"
# Values of `Reply.empty_reason`.
BLANK, OUT_OF_STEPS = "blank", "it ran out of steps"
CUT_OFF = "The run broke off inside the writing tool {}, which is not run twice."


class Output(NamedTuple):
    """The text and tool calls that a trial produced. Trials are compared by their outputs."""

    text: str  # the final reply
    actions: tuple[Action, ...] = ()
    failed: tuple[int, ...] = ()  # indexes of the actions that returned errors
    earlier: tuple[str, ...] = ()  # the replies to the earlier turns of a conversation
    breaks: tuple[int, ...] = ()  # for each follow-up turn, the number of actions before it
    asides: tuple[str, ...] = ()  # intermediate messages, such as text sent with a tool call

    @property
    def hash(self) -> str:
        if any(self[2:]):
            return hash_json(self)
        return hash_json([self.text, self.actions]) if self.actions else hash_text(self.text)

    @property
    def shown(self) -> str:
        """The output for display: its texts, followed by one line for each tool call."""
        if not any(self[1:]):
            return self.text
        calls = (
            f"→ {name}({arguments}){' failed' * (place in self.failed)}"
            + (f" in turn {1 + bisect(self.breaks, place)}" if self.breaks else "")
            for place, (name, arguments) in enumerate(self.actions)
        )
        turns = (f"{text}\n⋯" for text in (*self.earlier, *self.asides))
        return "\n".join(filter(None, (*turns, self.text, *calls)))


@dataclass(frozen=True, slots=True)
class Trial:
    """One repeat of one case. A plain call is a trial of one step."""

    case_id: str
    repeat: int
    steps: tuple[Step, ...]
    error: str | None = None
    correct: bool | None = None  # an imported log's own grade, which overrides driftlab's
    unfinished: str | None = None  # why the trial ended before its final answer; it is then empty
    # The last exchange and the final reply, precomputed because scoring reads them often.
    exchange: Exchange = field(init=False, repr=False, compare=False)
    reply: Reply | None = field(init=False, repr=False, compare=False)
    _output: Output | None = field(init=False, repr=False, compare=False, default=None)

    def __post_init__(self) -> None:
        last = self.exchanges[-1]
        reply = None if self.cut_off else last.reply
        if reply and self.unfinished:
            reply = replace(reply, empty_reason=self.unfinished)
        elif reply and len(self.steps) > 1:
            output = _output_of(self.steps, reply.text)
            if output.actions and reply.empty_reason == BLANK:  # tool calls need no text
                reply = replace(reply, empty_reason=None)
            object.__setattr__(self, "_output", output)
        object.__setattr__(self, "exchange", last)
        object.__setattr__(self, "reply", reply)

    @property
    def exchanges(self) -> Sequence[Exchange]:
        return [step for step in self.steps if isinstance(step, Exchange)]

    @property
    def spans(self) -> Sequence[AppSpan]:
        if len(self.steps) == 1:
            return self.exchange.spans
        return [span for exchange in self.exchanges for span in exchange.spans]

    @property
    def responses(self) -> Sequence[Reply]:
        """The model's reply at each step. Empty if the trial failed."""
        if self.reply is None or len(self.steps) == 1:
            return (self.reply,) if self.reply else ()
        return [exchange.reply for exchange in self.exchanges if exchange.reply]

    @property
    def cut_off(self) -> bool:
        """Whether it was interrupted in a tool that writes, so it cannot be finished or rerun."""
        return self.error is not None and isinstance(self.steps[-1], ToolResult)

    @property
    def is_final(self) -> bool:
        """Whether `resume` keeps this trial instead of running it again."""
        return self.reply is not None or self.cut_off

    @property
    def status(self) -> Status:
        if (reply := self.reply) is None:
            return "failed"
        return "empty" if reply.empty_reason else "ok"

    @property
    def output(self) -> Output | None:
        """The trial's output, or None if it is empty or failed and so agrees with nothing."""
        if (reply := self.reply) is None or reply.empty_reason:
            return None
        return self._output or Output(reply.text, reply.actions)

    @property
    def output_so_far(self) -> Output:
        """The output of the completed steps, even if the trial failed or is empty."""
        return self._output or _output_of(self.steps, "")

    @property
    def truncated(self) -> bool:
        if len(self.steps) == 1:
            return bool(self.reply and self.reply.truncated)
        return any(reply.truncated for reply in self.responses)

    @property
    def response_hash(self) -> str | None:
        return None if (reply := self.reply) is None else hash_text(reply.text)

    @property
    def started(self) -> float | None:
        timed = (exchange.attempts[-1] for exchange in self.exchanges if exchange.attempts)
        return next((attempt.started for attempt in timed), None)

    @property
    def latency_ms(self) -> float | None:
        """The time spent in model calls and tools, excluding failed attempts and waits."""
        if not (attempts := self.exchange.attempts) or len(self.steps) == 1:
            return attempts[-1].duration_ms if attempts else None
        calls = [each.attempts[-1].duration_ms for each in self.exchanges if each.attempts]
        tools = [s.ran.duration_ms for s in self.steps if isinstance(s, ToolResult) and s.ran]
        return round(sum(calls + tools), 3)

    @property
    def backend(self) -> str:
        """The fingerprint, model, upstream host and endpoint that served it, as one string."""
        if (reply := self.reply) is None:
            return ""
        known = (reply.fingerprint, reply.served_model, reply.upstream, self.exchange.endpoint)
        return " / ".join(filter(None, known))


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a trial had got when its run was interrupted."""

    steps: tuple[Step, ...] = ()
    attempts: tuple[Attempt, ...] = ()  # attempts at the next exchange
    writing: bool = False  # a tool that writes was started after the last step


def _output_of(steps: Sequence[Step], text: str) -> Output:
    actions: list[Action] = []
    failed: list[int] = []
    turns: list[list[str]] = [[]]  # the model's messages in each turn
    breaks: list[int] = []
    unanswered: dict[tuple[str | None, str | None], list[int]] = {}
    for step in steps:
        match step:
            case Exchange(reply=Reply() as reply):
                unanswered = {}
                turns[-1].append(reply.text)
                for action in reply.actions:
                    unanswered.setdefault(action, []).append(len(actions))
                    actions.append(action)
            case ToolResult(failed=True) if places := unanswered.get((step.name, step.arguments)):
                failed.append(places.pop())
            case UserTurn() if turns[-1]:
                turns.append([])
                breaks.append(len(actions))
    if not turns[-1]:  # a log may end with a user message that has no reply
        del turns[-1], breaks[-1:]
    return Output(
        text,
        tuple(actions),
        tuple(sorted(failed)),
        tuple(texts[-1] for texts in turns[:-1]),
        tuple(breaks) if actions else (),
        tuple(aside for texts in turns for aside in texts[:-1] if aside.strip()),
    )
