import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

import driftlab
from driftlab import DriftlabError
from driftlab.files.cases import read_cases
from driftlab.files.rows import read_rows
from tests.support import UNTRACKED

BOOK = Path("cases.xlsx")
TABLE = [["Case ID", "Prompt", "Expected"], ["a", "One?", "NA"], ["b", "Two,\nplease", "007"]]


def workbook(*tables, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, table in enumerate(tables, 1):
        sheet = book.create_sheet(f"S{number}")
        for row in table:
            sheet.append(row)
    change(book)
    book.save(BOOK)
    return BOOK


def clean():
    Path("cases.csv").write_text('Case ID,Prompt,Expected\na,One?,NA\nb,"Two,\nplease",007\n')
    return read_cases(Path("cases.csv"))


def merge(cells):
    return lambda book: book["S1"].merge_cells(cells)


def hide(book):
    book["S1"].sheet_state = "hidden"


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (7, "00000", "00007"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (0.125, "0.0%", "12.5%"),
        (-1200, '"$"#,##0_);[Red]("$"#,##0)', "($1,200)"),
        (7, "[$-409]0.0", "7.0"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (123456789012345, "General", "123456789012345"),
        (True, "General", "TRUE"),
        (date(2025, 1, 31), "dd/mm/yyyy", "31/01/2025"),
        (date(2025, 1, 31), "[$-409]mmmm d, yyyy", "January 31, 2025"),
        (date(2025, 1, 31), "mm-dd-yy", "2025-01-31"),
        (date(2025, 1, 31), "[$-407]d. mmmm yyyy", "2025-01-31"),
        (datetime(2025, 1, 31, 9, 5), "yyyy-mm-dd hh:mm", "2025-01-31 09:05"),
        (time(15, 6), "h:mm AM/PM", "3:06 PM"),
        (date(2025, 1, 31), "dd.mm.yyyy", "31.01.2025"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (-5, "[$€-407] 0.0#", "-€ 5.0"),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"??_);_(@_)', "-"),
        (21340001, "00000-0000", "02134-0001"),
        (date(2025, 1, 31), "ddd d-mmm-yy", "Fri 31-Jan-25"),
        (time(0, 2, 3, 600_000), "mm:ss", "02:04"),
        (timedelta(hours=36, seconds=5), "[h]:mm:ss", "36:00:05"),
        # A format that is not understood, or that hides the value, leaves the plain value.
        (12345.678, "0.00E+00", "12345.678"),
        (1.5, "# ?/?", "1.5"),
        (1234567, '#,##0,"K"', "1234567"),
        (5551234, "[<=9999999]###-####;(###) ###-####", "5551234"),
        (date(1899, 12, 23), "d-mmm-yy", "1899-12-23"),
        (5, ";;;", "5"),
        (datetime(2025, 1, 31, 9, 5, 1), "hh:mm:ss.000", "2025-01-31 09:05:01"),
        ("a_x000D_\nb", "@", "a\r\nb"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(value, code, shown):
    def style(book):
        book["S1"]["B2"].number_format = code

    (case,) = read_cases(workbook([["prompt", "expected"], ["Hi", value]], change=style)).cases
    assert case.expected == shown


def test_dates_counted_from_1904_are_the_same_dates():
    with xlsxwriter.Workbook(BOOK, {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["prompt", "expected"])
        sheet.write_row("A2", ["When?", date(2025, 1, 31)], book.add_format({"num_format": 14}))
    assert read_cases(BOOK).cases[0].expected == "2025-01-31"


def test_a_number_too_large_for_its_date_format_is_refused():
    def style(book):
        book["S1"]["B2"].number_format = "yyyy-mm-dd"

    with pytest.raises(DriftlabError, match="B2 holds a value which its format yyyy-mm-dd cannot"):
        read_cases(workbook([["prompt", "expected"], ["When?", 20250131]], change=style))


def test_a_wrong_declared_size_cuts_off_no_cells():
    with zipfile.ZipFile(workbook(TABLE)) as source, zipfile.ZipFile("small.xlsx", "w") as copy:
        assert b'"A1:C3"' in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'"A1:C3"', b'"A1:A1"'))
    assert read_cases(Path("small.xlsx")) == clean()


def test_a_title_blank_rows_and_other_sheets_change_nothing():
    titled = [["Our prompts"], [], *([None, *row] for row in [*TABLE[:2], [], TABLE[0], TABLE[2]])]
    assert read_cases(workbook(titled, [["Notes"]], TABLE[:1], change=merge("A1:D1"))) == clean()
    assert read_cases(workbook([["prompt"], ["Old?"]], TABLE, change=hide)) == clean()
    assert read_cases(workbook(TABLE).rename("export.csv")) == clean()


def test_a_cell_merged_downwards_holds_for_its_rows():
    cases = read_cases(workbook([*TABLE, ["c", "Three?"]], change=merge("C2:C3"))).cases
    assert [case.expected for case in cases] == ["NA", "NA", None]


@pytest.mark.parametrize(
    ("tables", "change", "message"),
    [
        ([TABLE, TABLE], merge("E9:F9"), "in 2 sheets: 'S1', 'S2'. Hide or delete"),
        ([TABLE, [["Notes"]]], hide, "only in a hidden sheet, 'S1'"),
        ([[["text", "answer"]]], merge("E9:F9"), "no column is named prompt.*'text, answer'"),
        ([TABLE], merge("B2:B3"), "row 2: the cells B2:B3 are merged"),
        ([TABLE], merge("B3:C3"), "row 3: the cells B3:C3 are merged"),
        ([[*TABLE, ["c", "Sum?", "=1+1"]]], merge("E9:F9"), "C4 holds a formula with no saved"),
        ([[*TABLE, ["c", "x" * 40_000]]], merge("E9:F9"), "B4 holds 32,767 characters"),
        ([[*TABLE, ["c", None, "x"]]], merge("E9:F9"), "sheet 'S1', row 4: .* no 'prompt'"),
    ],
)
def test_an_ambiguous_workbook_names_the_cause(tables, change, message):
    with pytest.raises(DriftlabError, match=message):
        read_cases(workbook(*tables, change=change))


def test_a_formula_gives_its_saved_value_unless_that_is_a_stand_in_or_an_error():
    def with_formula(*saved):
        with xlsxwriter.Workbook(BOOK) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["prompt", "Share?"])
            sheet.write("B1", "expected")
            sheet.write_formula("B2", "=1/4", book.add_format({"num_format": "0%"}), *saved)
        return read_cases(BOOK).cases[0].expected

    assert with_formula(0.25) == "25%"
    with pytest.raises(DriftlabError, match="no saved value"):
        with_formula()
    with pytest.raises(DriftlabError, match="a formula that gives #REF!"):
        with_formula("#REF!")


def test_a_workbook_that_unpacks_to_a_huge_size_is_refused_unread():
    with zipfile.ZipFile(workbook(TABLE), "a") as archive:
        archive.writestr("xl/big.xml", "")
        archive.getinfo("xl/big.xml").file_size = 2**30
    with pytest.raises(DriftlabError, match="unpacks to over the limit of 256 MB"):
        read_cases(BOOK)


def test_too_many_cases_are_refused_before_the_first_is_read():
    workbook([["Title"], *TABLE])
    assert len(list(read_rows(BOOK, ["prompt"], [], max_cases=2))) == 2
    with pytest.raises(DriftlabError, match="at most 1 cases"):
        next(read_rows(BOOK, ["prompt"], [], max_cases=1))


def test_a_workbook_that_cannot_be_opened_names_its_kind():
    whole = workbook(TABLE).read_bytes()
    for data, message in [
        (whole[:-100], "damaged workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", r"old \.xls format, or one that has a password"),
        (b"PK\x03\x04mimetypeapplication/vnd.oasis.opendocument.spreadsheet", "OpenDocument"),
    ]:
        BOOK.write_bytes(data)
        with pytest.raises(DriftlabError, match=message):
            read_cases(BOOK)


def test_a_log_is_scored_from_a_workbook():
    log = [["prompt", "response"], ["Lend?", "Yes"], [None, "Yes"], [None, "No"]]
    (outcome,) = driftlab.analyze([workbook(log, change=merge("A2:A4"))], [UNTRACKED])
    assert outcome.summary["metrics"]["agreement"] == pytest.approx(1 / 3)


def test_a_sheet_that_describes_the_columns_is_not_a_second_table():
    guide = [["Column", "Meaning"], ["question", "What is asked"], ["expected", "The answer"]]
    assert read_cases(workbook(guide, TABLE)).cases == clean().cases
