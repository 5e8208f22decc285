import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftlab import DriftlabError
from driftlab.files.frames import frame_rows

COLUMNS = {
    "id": ["007", "8"],
    "count": [5, None],
    "rate": [5.0, 0.25],
    "ok": [True, False],
    "day": [datetime(2025, 1, 31), None],
    "at": [datetime(2025, 1, 31), datetime(2025, 1, 31, 9, 30)],
    "choices": [["a", "b"], []],
}


def texts(value):
    return [{name: row.text(name) for name in row.names} for row in frame_rows(value, "cases")]


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("id"),
        pd.DataFrame(COLUMNS).astype({"count": "Int64", "ok": "boolean", "id": "category"}),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).lazy(),
        pl.DataFrame(COLUMNS).to_pandas(),
        pl.DataFrame(COLUMNS).to_dicts(),
    ],
)
def test_every_kind_of_table_gives_the_same_rows(value):
    assert [list(row.values()) for row in texts(value)] == [
        ["007", "5", "5.0", "true", "2025-01-31", "2025-01-31 00:00:00", '["a", "b"]'],
        ["8", None, "0.25", "false", None, "2025-01-31 09:30:00", "[]"],
    ]


def test_a_narrow_float_keeps_its_digits():
    narrow = {"x": np.array([0.1], "float32")}
    assert texts(pd.DataFrame(narrow)) == texts(pl.DataFrame(narrow)) == [{"x": "0.1"}]


def test_strings_are_prompts_and_blank_rows_are_skipped():
    rows = ["Hi", {"prompt": None}, {"prompt": date(2025, 1, 2), "x": Decimal("4.10")}]
    assert texts(rows) == [{"prompt": "Hi"}, {"prompt": "2025-01-02", "x": "4.10"}]


def test_what_has_no_json_form_is_refused_with_its_row():
    loop = []
    loop.append(loop)
    for value, message in [
        ([{"a": 1}, {"a": loop}], "cases, row 2: .* limit of 100 levels"),
        ([{"a": object()}], "row 1: a value of type object"),
        ([5], "row 1: expected a dict or a string, not int"),
        ({"prompt": "Hi"}, "cases is a dict"),
    ]:
        with pytest.raises(DriftlabError, match=message):
            texts(value)


def test_a_list_does_not_import_pandas():
    code = "import sys, driftlab.files.frames as f; list(f.frame_rows([{'a': 1.0}], 'x'))"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'pandas' not in sys.modules"], check=True
    )
