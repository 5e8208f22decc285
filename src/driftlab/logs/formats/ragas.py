"""The samples of a Ragas dataset or result, each with one reply or a whole conversation."""

from collections.abc import Iterable, Iterator

from driftlab.files.cases import PROMPT_FIELDS
from driftlab.files.row import Row, field_key
from driftlab.logs.record import LogRecord, with_defaults
from driftlab.protocols.envelopes import RESPONSE_FIELDS
from driftlab.protocols.messages import chat_messages, parse_if_structured

MARKER_FIELDS = ("user_input",)


def recognises(row: Row) -> bool:
    return bool(row.find(MARKER_FIELDS)[0] and not row.find(PROMPT_FIELDS)[0])


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    """Yield plain rows, so that every other column is read as in any log."""
    for row in rows:
        asked = row.find(MARKER_FIELDS)[1]
        messages = chat_messages(parse_if_structured(asked))
        own = (
            {"prompt": messages[0].get("content"), "response": messages}
            if messages
            else {"prompt": asked, "response": row.find(RESPONSE_FIELDS)[1]}
        )
        rest = {
            name: value
            for name, value in row.as_written().items()
            if field_key(name) != "userinput"
        }
        yield LogRecord(with_defaults(row.nested(rest), own), expected=row.text("reference"))
