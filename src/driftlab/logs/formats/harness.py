"""The traces that IBM's output-drift harness writes, one file for each condition."""

import re
from collections.abc import Iterable, Iterator

from driftlab.files.row import Row, field_key
from driftlab.logs.record import LogRecord

# These two settings appear only in the file name.
_NAME = re.compile(r"_tp(?P<top_p>\d+(?:\.\d+)?)_s(?P<seed>-?\d+|None)_str")


def recognises(row: Row) -> bool:
    return all(field_key(name) in row.fields for name in ("temp", "conc"))


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    for row in rows:
        concurrency = row.label("conc") or ""
        labels: dict[str, float | str | None] = {
            "concurrency": int(concurrency) if concurrency.isdecimal() else concurrency or None
        }
        if named := _NAME.search(row.path.name):
            seed = None if named["seed"] == "None" else int(named["seed"])
            labels |= {"top_p": float(named["top_p"]), "seed": seed}
        renamed = {"temperature": row.label("temp"), "case_id": row.label("prompt_id")}
        yield LogRecord(
            row, row.as_written() | renamed | {"timestamp": row.text("ts")}, labels=labels
        )
