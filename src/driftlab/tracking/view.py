"""The saved view of the runs table that `driftlab ui` opens. MLflow's own shows no metric."""

import json

from driftlab.scoring.levels import LEVELS

VIEW_KEY = "driftlab"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"

_MAIN = ("decision_agreement", "agreement", "answer_agreement", "accuracy")
_OTHERS = (
    "answer_undecided",
    *(level.metric for level in LEVELS),
    "agreement_low",
    "error_rate",
    "cost_usd",
)
_COLUMNS = {  # in order, with their widths in pixels. The first two always show
    "attributes.`Run Name`": 430,
    "runDateAndNestInfo": 140,
    "tags.`verdict`": 140,
    **{f"metrics.`{name}`": 30 + 7 * len(name) for name in (*_MAIN, *_OTHERS)},
    "params.`model`": 380,
    **{f"params.`{name}`": 110 for name in ("provider", "temperature", "concurrency")},
    "tags.`approved`": 200,
}


def view_state() -> str:
    return json.dumps(
        {
            "selectedColumns": list(_COLUMNS)[2:],
            "columnOrder": list(_COLUMNS),
            "columnWidths": _COLUMNS,
            # Under `attributes.start_time`, the UI folds a sweep's jobs out of sight. The server
            # takes this spelling for the same order.
            "orderByKey": "attributes.`start_time`",
            "orderByAsc": False,
            "chartsSearchFilter": "agreement$|accuracy$|^change",
            "runsHiddenMode": "FIRST_20_RUNS",
            # Older UIs crash on a view that lacks these.
            "runsPinned": [],
            "runsHidden": [],
        }
    )
