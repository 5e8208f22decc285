"""`driftlab.load`: results as data frames."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from driftlab.core.dotted_names import flatten
from driftlab.core.records import Run
from driftlab.reports.results.flat_rows import case_rows, field_rows, trial_rows
from driftlab.stats.counting.summary_types import FieldNumbers, Summary
from driftlab.workflows.stored.find import RunName, find_folders
from driftlab.workflows.stored.sealed import load_as_it_stands

# For columns whose values may not tell, since they can be null in every row.
_FLOATS = frozenset(
    {
        "temperature",
        "top_p",
        "execution_time_ms",
        "time_to_first_token_ms",
        "score",
        "score_min",
        "score_max",
    }
)
_FIELD_COLUMNS = ["run_id", *FieldNumbers.__annotations__, "differences", "values"]
_INTEGERS = frozenset({"seed", "max_tokens", "logprobs", "concurrency", "repeats", "in_flight"})


@dataclass(frozen=True, eq=False)
class Tables:
    """A row for each run, for each of their cases, trials and JSON fields. `run_id` joins them."""

    runs: pd.DataFrame
    cases: pd.DataFrame
    trials: pd.DataFrame
    fields: pd.DataFrame


def load(runs: Sequence[RunName]) -> Tables:
    """Verify stored runs, score them by today's rules, and return them as data frames.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`.

    Returns:
        The data frames `runs`, `cases`, `trials` and `fields`, which `run_id` joins.

    Example:
        driftlab.load(["runs"]).cases.groupby("model")["agreement"].mean()
    """
    run_rows: dict[str, dict[str, Any]] = {}
    cases: list[dict[str, Any]] = []
    trials: list[dict[str, Any]] = []
    fields: list[dict[str, Any]] = []
    floats = set(_FLOATS)
    with find_folders(runs) as folders:
        for folder in dict.fromkeys(folders):
            run, summary = load_as_it_stands(folder)
            if run.info.id in run_rows:  # a copy, such as MLflow's
                continue
            labels = {"run_id": run.info.id, **run.info.labels}
            run_rows[run.info.id] = _run_row(run, summary)
            cases += [labels | row for row in case_rows(run, summary)]
            trials += [labels | row for row in trial_rows(run)]
            fields += [labels | row for row in field_rows(summary)]
            floats |= summary["metrics"].keys()
    table = _frame(list(run_rows.values()), floats)
    table["created"] = pd.to_datetime(table["created"], utc=True, format="ISO8601")
    by_field = _frame(fields, floats) if fields else pd.DataFrame(columns=_FIELD_COLUMNS)
    return Tables(table, _frame(cases, floats), _frame(trials, floats), by_field)


def _run_row(run: Run, summary: Summary) -> dict[str, Any]:
    info = run.info
    row = {
        "run_id": info.id,
        "created": info.created,
        "parent_id": info.parent and info.parent.id,
        "verdict": summary["verdict"],
        **info.labels,
        **{f"trials_{status}": count for status, count in summary["trials"].items()},
        **summary["metrics"],
        "warnings": "\n".join(summary["warnings"]) or None,
    }
    # A label says what was sent, so it outranks the setting of the same name.
    return row | {key: value for key, value in flatten(info.settings) if key not in row}


def _frame(rows: Sequence[Mapping[str, Any]], floats: Collection[str]) -> pd.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pd.DataFrame(
        {name: _column(name, [row.get(name) for row in rows], floats) for name in names}
    )


def _column(name: str, values: list[Any], floats: Collection[str]) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    counts = name in _INTEGERS or name.endswith("_tokens")
    fractions = name in floats or name.startswith(("gate.min_", "gate.max_"))
    if kinds == {bool}:
        return pd.array(values, dtype="boolean")
    if kinds <= {int} and (counts or (kinds and not fractions)):
        if all(abs(value or 0) < 2**63 for value in values):
            return pd.array(values, dtype="Int64")
    elif all(issubclass(kind, int | float) for kind in kinds) and (kinds or fractions):
        return pd.array(values, dtype="Float64")
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    # Arrow's strings cannot hold a lone surrogate, which a reply may.
    return pd.array(texts, dtype=pd.StringDtype("python"))
