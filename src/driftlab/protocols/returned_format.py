"""The `reply_format` of a function or service: its reply field, and the user's named fields.

A bundle stores it as text, such as `returned+success-error:data.answer`, so that a response is
always parsed the way it was when it was recorded.
"""

import re
from typing import NamedTuple, Self

from driftlab.core.records import DecisionSettings
from driftlab.files.row import field_key

# Increment this with any change to how a returned value is parsed. Format 2 bundles lack it.
RETURNED_RULES = 1
_PREFIX = "returned"
_FORMAT = re.compile(rf"{_PREFIX}((?:[+-]\w+)*)(~?)(?:([:>])(.*))?", re.DOTALL)


class ReturnedFormat(NamedTuple):
    reply_field: str = ""  # empty if the whole value is the reply
    # The `field_key`s from `task.decision_field` or `task.score_field`, and `task.ignore_fields`.
    # These fields are never read as error flags.
    decision: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    stream_field: str = ""  # written after a ">", in place of a reply field
    # Format 2 kept no media type, so in such a run only a body's form shows it to be a stream.
    heeds_media_type: bool = True  # false is written as "~"

    @classmethod
    def of(cls, reply_field: str | None, decisions: DecisionSettings) -> Self:
        def keys(*names: str) -> tuple[str, ...]:
            return tuple(filter(None, (field_key(name.rpartition(".")[2]) for name in names)))

        path = f"{decisions.decision_field or ''}.{decisions.score_field or ''}".split(".")
        return cls(reply_field or "", keys(*path), keys(*decisions.ignore_fields or ()))

    @classmethod
    def parse(cls, reply_format: str) -> Self | None:
        """Parse the stored text. Return None if it names a model's format, such as "openai"."""
        if not (found := _FORMAT.fullmatch(reply_format)):
            return None
        decision, ignored = (tuple(re.findall(rf"\{sign}(\w+)", found[1])) for sign in "+-")
        reply_field, stream_field = (found[4] if found[3] == sign else "" for sign in ":>")
        return cls(reply_field, decision, ignored, stream_field, not found[2])

    def __str__(self) -> str:
        named = [*(f"+{key}" for key in self.decision), *(f"-{key}" for key in self.ignored)]
        named += [] if self.heeds_media_type else ["~"]
        fields = (":", self.reply_field), (">", self.stream_field)
        return "".join([_PREFIX, *named, *(sign + name for sign, name in fields if name)])

    def is_user_field(self, field: str) -> bool:
        return field_key(field) in (*self.decision, *self.ignored)
