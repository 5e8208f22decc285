"""Finds the columns of a plain log that driftlab does not read, and that vary within a case."""

from collections.abc import Iterable

from driftlab.files.row import Row, field_key, outer_field
from driftlab.logs.times import TIME_FIELDS
from driftlab.protocols.tool_calls import AT_ONCE, IN_TURN

REPEAT_FIELDS = ("repeat", "trial", "repetition", "run_index")
CALL_ID_FIELDS = ("request_id", "response_id", "trace_id", "call_id")
# What any log is read for, beside the fields that the user names.
_READ = (
    *(*AT_ONCE, *IN_TURN, *TIME_FIELDS, *REPEAT_FIELDS, *CALL_ID_FIELDS, "id", "run_id"),
    *("error", "error_message", "exception"),
    *("status", "status_code", "done", "finish_reason", "stop_reason", "done_reason"),
    *("cached", "cache_hit", "from_cache", "is_cached", "truncated", "empty_reason"),
    *("usage", "input_tokens", "prompt_tokens", "output_tokens", "completion_tokens"),
    *("served_model", "system_fingerprint", "fingerprint", "upstream", "response_created"),
)


class UnusedColumns:
    """Of one group of rows."""

    def __init__(self, used: Iterable[str]) -> None:
        names = (*_READ, *used)
        self._used = {field_key(part) for name in names for part in (name, outer_field(name))}
        self._first: dict[tuple[str, str], int] = {}
        self.varying: dict[str, None] = {}

    def add(self, case_id: str, row: Row, settings: Iterable[str]) -> None:
        """A setting that varies has a warning of its own."""
        for name in row.names:
            key = field_key(name)
            if key not in self._used and name not in self.varying and name not in settings:
                value = hash(repr(row.fields[key]))
                if self._first.setdefault((case_id, key), value) != value:
                    self.varying[name] = None
