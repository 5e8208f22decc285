"""Finds the columns of a plain log that driftlab does not read, and that vary within a case."""

from collections.abc import Iterable

from driftlab.files.row import Row, field_key, outer_field
from driftlab.logs.times import TIME_FIELDS
from driftlab.protocols.envelopes import METADATA_FIELDS
from driftlab.protocols.tool_calls import CALL_SEQUENCE_FIELDS, MESSAGE_CALL_FIELDS

REPEAT_FIELDS = ("repeat", "trial", "repetition", "run_index")
CALL_ID_FIELDS = ("request_id", "response_id", "trace_id", "call_id")
# The fields that driftlab reads in every log, in addition to those that the user names.
_ALWAYS_READ = (
    *METADATA_FIELDS,
    *MESSAGE_CALL_FIELDS,
    *CALL_SEQUENCE_FIELDS,
    *TIME_FIELDS,
    *REPEAT_FIELDS,
    *CALL_ID_FIELDS,
    "run_id",
    "actual_output",
)


class UnusedColumns:
    """Tracks the unread columns that vary within a case, for one group of rows."""

    def __init__(self, used: Iterable[str]) -> None:
        names = (*_ALWAYS_READ, *used)
        self._used = {field_key(part) for name in names for part in (name, outer_field(name))}
        self._first: dict[tuple[str, str], int] = {}
        self.varying: dict[str, None] = {}

    def add(self, case_id: str, row: Row, settings: Iterable[str]) -> None:
        """Check one row. `settings` are skipped, because a varying setting has its own warning."""
        for name in row.names:
            key = field_key(name)
            if key not in self._used and name not in self.varying and name not in settings:
                value = hash(repr(row.fields[key]))
                if self._first.setdefault((case_id, key), value) != value:
                    self.varying[name] = None
