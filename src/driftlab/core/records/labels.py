"""People's labels, which overrule the rules and any judge."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from driftlab.core.hashing import hash_json, tag_non_finite
from driftlab.core.records.cases import Case, Message

ReviewQuestion = Literal["correct", "same"]
CORRECT: ReviewQuestion = "correct"  # does this reply give the expected answer?
SAME: ReviewQuestion = "same"  # do these two replies give the same answer?


class ReviewItem(NamedTuple):
    """A question about one reply to a case, or about two. It is the same item in any run."""

    case_id: str
    asked: str  # see `asked_hash`
    outputs: tuple[str, ...]  # the replies' hashes, sorted

    @property
    def question(self) -> ReviewQuestion:
        return CORRECT if len(self.outputs) == 1 else SAME


@dataclass(frozen=True, slots=True)
class HumanLabel:
    """A person's answer to an item."""

    case_id: str
    asked: str
    outputs: tuple[str, ...]
    value: bool
    reviewer: str
    # The size of the run's random sample, for this question, that it was given in. 0 if the item
    # was picked out, or was labelled for another run.
    sample: int = 0

    @property
    def item(self) -> ReviewItem:
        return ReviewItem(self.case_id, self.asked, self.outputs)


def asked_hash(case: Case, question: ReviewQuestion) -> str:
    """Hash what a reviewer sees of a case, so that no label outlives a change to that."""
    expected = [case.expected] if question == CORRECT else []
    history = [(message.role, message.content) for message in shown_messages(case, question)]
    files = {name: file.hash for name, file in case.files.items()}
    inputs = case.prompt, case.turns, history, {**case.fields, **files}
    return hash_json(tag_non_finite([*inputs, *expected]))


def shown_messages(case: Case, question: ReviewQuestion) -> list[Message]:
    """Return the messages that a reviewer needs beside the prompt.

    With no `expected`, a reply is right or wrong by all that was sent, such as its context.
    Otherwise the history is enough, and the label outlives a change to the instructions.
    """
    if question == CORRECT and case.expected is None:
        return [m for m in case.messages if m is not case.messages[-1] or m.content != case.prompt]
    return [m for m in case.messages[:-1] if m.role not in ("system", "developer")]
