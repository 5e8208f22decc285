"""Writes the sheet that people label, as CSV or a workbook. It shows no verdict of the machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rapidfuzz.distance import Prefix

from driftlab.core.records import Case, HumanLabel
from driftlab.core.records.labels import CORRECT, ReviewQuestion, shown_messages
from driftlab.files.case_messages import message_text
from driftlab.files.review_sheets import COLUMNS, REVIEWER, ItemId, read_sheet
from driftlab.files.row import as_text, field_key
from driftlab.reports.export import write_csv
from driftlab.reports.safe_text import inert
from driftlab.stats.counting.review_sample import Drawn

SUFFIXES = (".csv", ".xlsx")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters
_CUT = "\n[… too long for a cell. The run's trace.jsonl has the whole text …]\n"
_WIDTHS = (12, 16, 10, 50, 30, 60, 60, 8)
_LABELS = {True: "yes", False: "no"}


def sheet_row(id_: ItemId, drawn: Drawn, earlier: HumanLabel | None) -> dict[str, str]:
    result = drawn.case.result
    outputs = sorted(
        (result.ranked[place][0].output for place in drawn.places), key=lambda o: o.hash
    )
    case, replies = result.case, [output.shown for output in outputs]
    if len(replies) > 1:  # a long pair is cut so as to keep the place where it differs
        replies = [_fitted(text, Prefix.similarity(*replies)) for text in replies]
    has_expected = id_.question == CORRECT and case.expected is not None
    cells = (
        *(str(id_), case.id, id_.question, _asked(case, id_.question)),
        as_text(case.expected) if has_expected else "",
        *(replies[0], "".join(replies[1:])),
        _LABELS[earlier.value] if earlier else "",
    )
    return {name: _fitted(inert(cell)) for name, cell in zip(COLUMNS, cells, strict=True)}


def _fitted(text: str, fork: int = 0) -> str:
    """Cut a text that no cell holds down to its start, its end, and what follows `fork`."""
    if len(text) <= _LONGEST_CELL:
        return text
    part = _LONGEST_CELL // 4
    middle = min(max(part, fork - part // 2), len(text) - 2 * part)
    first_cut = _CUT if middle > part else ""
    return text[:part] + first_cut + text[middle : middle + part] + _CUT + text[-part:]


def _asked(case: Case, question: ReviewQuestion) -> str:
    """Return the prompt, with the history before it, the turns after it, and the case's columns."""
    history = (
        f"{message.role}: {message_text(message)}" for message in shown_messages(case, question)
    )
    texts = {name: as_text(value) for name, value in case.fields.items()}
    columns = (f"{name}: {text}" for name, text in texts.items() if text not in case.prompt)
    return "\n\n".join(filter(None, (*history, case.prompt, *case.turns, "\n".join(columns))))


def write_sheet(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    if path.suffix.lower() != ".xlsx":
        return write_csv(path, [({}, iter(rows))])
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet, wrapped = book.worksheets[0], Alignment(wrap_text=True, vertical="top")
    sheet.title, sheet.freeze_panes = "review", "A2"
    for number, texts in enumerate([COLUMNS, *(row.values() for row in rows)], 1):
        for column, text in enumerate(texts, 1):
            cell = sheet.cell(number, column, text or None)
            cell.data_type, cell.alignment = "s", wrapped  # so that no reply becomes a formula
    for column, width in enumerate(_WIDTHS, 1):
        sheet.cell(1, column).font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(column)].width = width
    return book.save(path)


def save_label(path: Path, item: ItemId, value: bool | None, reviewer: str) -> None:
    """Write one label into a sheet as it now is, and keep the rest. None clears the label."""
    cells = {"label": "" if value is None else _LABELS[value], REVIEWER: inert(reviewer)}
    draft = path.with_name(f".{path.stem}.partial{path.suffix}")
    if path.suffix.lower() == ".xlsx":
        _save_in_workbook(path, draft, str(item), cells)
    else:
        rows = []
        for each in read_sheet(path):
            row = each.row.as_written()
            names = {name: name for name in cells} | {field_key(name): name for name in row}
            own = {names[name]: text for name, text in cells.items()}
            rows.append(row | own if each.item == item else row | {n: row.get(n, "") for n in own})
        write_sheet(draft, rows)
    draft.replace(path)


def _save_in_workbook(path: Path, draft: Path, item: str, cells: Mapping[str, str]) -> None:
    from openpyxl import load_workbook

    book = load_workbook(path)
    for sheet in book.worksheets:
        header, names = 0, list[str]()
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if not header and "item" in (keys := [field_key(str(v or "")) for v in values]):
                header, names = number, keys
            elif header and str(values[names.index("item")]).strip().lower() == item:
                for name, text in cells.items():
                    if name not in names:
                        names.append(name)
                        sheet.cell(header, len(names), name)
                    cell = sheet.cell(number, names.index(name) + 1)
                    cell.value, cell.data_type = text or None, "s"
    book.save(draft)
