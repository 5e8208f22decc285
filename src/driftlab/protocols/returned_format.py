"""The `reply_format` of a function or service: where its reply is, and which fields are its own.

A bundle stores it as text, such as `returned+success-error:data.answer`, so that a response is
always read as it was when it came.
"""

import re
from typing import NamedTuple, Self

from driftlab.core.records import DecisionSettings
from driftlab.files.row import field_key
from driftlab.protocols.replies import RETURNED

# Raise it with any change to what counts of a returned value. Format 2 bundles have none.
RETURNED_RULES = 1
_FORMAT = re.compile(rf"{RETURNED}((?:[+-]\w+)*)(?::(.*))?", re.DOTALL)


class ReturnedFormat(NamedTuple):
    reply_field: str = ""  # if the reply is not the whole
    # The keys of the fields that the user named. None of them is ever a mark of error.
    decision: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @classmethod
    def of(cls, reply_field: str | None, decisions: DecisionSettings) -> Self:
        def keys(*names: str) -> tuple[str, ...]:
            return tuple(filter(None, (field_key(name.rpartition(".")[2]) for name in names)))

        path = (decisions.decision_field or "").split(".")
        return cls(reply_field or "", keys(*path), keys(*decisions.ignore_fields or ()))

    @classmethod
    def parse(cls, reply_format: str) -> Self | None:
        """None for the format of a model's response."""
        if not (found := _FORMAT.fullmatch(reply_format)):
            return None
        decision, ignored = (tuple(re.findall(rf"\{sign}(\w+)", found[1])) for sign in "+-")
        return cls(found[2] or "", decision, ignored)

    def __str__(self) -> str:
        named = [*(f"+{key}" for key in self.decision), *(f"-{key}" for key in self.ignored)]
        return "".join([RETURNED, *named, f":{self.reply_field}" if self.reply_field else ""])

    def is_named(self, field: str) -> bool:
        return field_key(field) in (*self.decision, *self.ignored)
