"""Reads the labels in a review sheet, as people save it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from driftlab.core.hashing import hash_json
from driftlab.core.phrases import clipped
from driftlab.core.records import ReviewItem
from driftlab.core.records.labels import CORRECT, SAME, ReviewQuestion
from driftlab.files.row import Row
from driftlab.files.rows import read_rows

COLUMNS = ("item", "case_id", "question", "prompt", "expected", "reply", "other_reply", "label")
REVIEWER = "reviewer"
_YES_OR_NO = dict.fromkeys(("y", "yes", "true", "1"), True) | dict.fromkeys(
    ("n", "no", "false", "0"), False
)
_WORDS = {
    CORRECT: _YES_OR_NO | {"correct": True, "wrong": False, "incorrect": False},
    SAME: _YES_OR_NO | {"same": True, "different": False},
}
_ITEM = re.compile(r"(\w{6})-(\d{1,9})-([0-9a-f]{12})((?:-[0-9a-f]{10}){1,2})")


class ItemId(NamedTuple):
    """What the column `item` holds. It finds a row's item however the sheet has been sorted."""

    run: str  # see `run_key`
    sample: int  # as in `HumanLabel`
    case: str  # see `case_key`
    replies: tuple[str, ...]  # see `reply_key`

    @classmethod
    def of(cls, first_run_id: str, sample: int, item: ReviewItem) -> "ItemId":
        case = case_key(item.case_id, item.asked)
        return cls(run_key(first_run_id), sample, case, tuple(map(reply_key, item.outputs)))

    @property
    def question(self) -> ReviewQuestion:
        return CORRECT if len(self.replies) == 1 else SAME

    def __str__(self) -> str:
        return "-".join((self.run, str(self.sample), self.case, *self.replies))


class SheetRow(NamedTuple):
    row: Row
    item: ItemId
    label: bool | None


def run_key(run_id: str) -> str:
    return hash_json(run_id)[-6:]


def case_key(case_id: str, asked: str) -> str:
    return hash_json([case_id, asked])[-12:]


def reply_key(output_hash: str) -> str:
    return output_hash[-10:]


def read_sheet(path: Path) -> Iterator[SheetRow]:
    """Yield each row that has an item. A label that cannot be read is an error."""
    for row in read_rows(path, COLUMNS[:1], (*COLUMNS[1:], REVIEWER)):
        item, label = row.label("item") or "", row.label("label")
        if not (item or label):
            continue
        if not (found := _ITEM.fullmatch(item.lower())):
            raise row.error(
                f"{clipped(item, 60)!r} is no item that `driftlab review` wrote. Restore the cell."
            )
        id_ = ItemId(found[1], int(found[2]), found[3], tuple(found[4].split("-")[1:]))
        value = label and _WORDS[id_.question].get(re.sub(r"[.,]0*$", "", label.casefold()))
        if label and value is None:
            raise row.error(
                f"the label is {clipped(label, 60)!r}. Write yes or no, or leave it blank."
            )
        yield SheetRow(row, id_, None if value is None else bool(value))
