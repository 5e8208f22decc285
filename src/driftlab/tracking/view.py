"""The saved view of the runs table that `driftlab ui` opens. MLflow's own shows no metric."""

import json

from driftlab.sameness.levels import LEVELS

VIEW_KEY = "driftlab"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"

_COLUMNS = {
    "metrics": (*(level.metric for level in LEVELS), "agreement_low", "accuracy", "error_rate"),
    "params": ("provider", "temperature", "concurrency"),
    "tags": ("verdict", "approved"),
}


def view_state() -> str:
    columns = [f"{kind}.`{name}`" for kind, names in _COLUMNS.items() for name in names]
    return json.dumps(
        {
            "selectedColumns": columns,
            "columnWidths": {"tags.`mlflow.runName`": 380},
            # Under the default order, by start time, MLflow folds a sweep's jobs out of sight.
            # Our ids start with the time, so this too puts the newest first.
            "orderByKey": "tags.`driftlab.run_id`",
            "orderByAsc": False,
            "chartsSearchFilter": "agreement$|accuracy$|^change",
            "runsHiddenMode": "FIRST_20_RUNS",
            # Older UIs crash on a view that lacks these.
            "runsPinned": [],
            "runsHidden": [],
        }
    )
