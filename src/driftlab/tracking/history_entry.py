"""What MLflow shows of a history: each metric as a series, with a point for each check."""

import json
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from driftlab.reports import guidance
from driftlab.tracking.entries import quoted_in_note
from driftlab.tracking.messages import Entry
from driftlab.tracking.values import param_value, storable


def history_entry(result: Mapping[str, Any], report: str) -> Entry:
    checks, changes = result["checks"], result["changes"]
    firsts = {change["first_run"] for change in changes}
    series = defaultdict(list)
    for step, check in enumerate(checks):
        at = round(datetime.fromisoformat(check["time"]).timestamp() * 1000)
        values = {"no_evidence": check["status"] == "no_evidence"}
        if not values["no_evidence"]:  # a gap must not be drawn as a calm day
            values |= check["metrics"] | {
                name: check[name] for name in ("distance", "usual_distance")
            }
            values |= {"changed": check["run_id"] in firsts, "blip": check["status"] == "blip"}
        for name, value in values.items():
            if value is not None:
                series[name].append((at, step, float(value)))
    rows = [
        {name: check[name] for name in ("time", "run_id", "status", "distance", "verdict")}
        for check in checks
    ]
    tags = {"verdict": result["verdict"], "changes": str(len(changes))}
    tags["finding"] = param_value(result["reason"])
    return Entry(
        status="FINISHED",
        params={"checks": str(len(checks)), "change_level": result["change_level"]},
        series=dict(series),
        tags=tags | ({"last_change": changes[-1]["first_time"]} if changes else {}),
        tables={"checks.json": storable(rows)},
        texts={"report.html": report, "history.json": json.dumps(storable(result), indent=1)},
        note=f"{guidance.VERDICT_TITLES[result['verdict']]}.{quoted_in_note([result['reason']])}"
        "Open `report.html` under Artifacts. The first check of each change, and the latest:",
        links=tuple(dict.fromkeys([*(c["first_run"] for c in changes), checks[-1]["run_id"]])),
    )
