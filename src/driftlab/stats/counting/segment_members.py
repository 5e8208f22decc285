"""Which cases share their `segment_by` fields."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from driftlab.core.names import segment_fields
from driftlab.core.phrases import scalar_text
from driftlab.core.records import Case, RunInfo

Labels = dict[str, str | None]  # None for a blank


def segment_members(info: RunInfo, cases: Sequence[Case]) -> list[tuple[Labels, list[int]]]:
    """Return each segment's labels, with the positions of its cases in `cases`."""
    names = segment_fields(info.config.get("segment_by"))
    members: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, case in enumerate(cases if names else ()):
        cells = (segment_value(case, name) for name in names)
        members[tuple("" if v is None else scalar_text(v).strip() for v in cells)].append(place)
    return [
        ({name: value or None for name, value in zip(names, values, strict=True)}, places)
        for values, places in sorted(members.items())
    ]


def segment_value(case: Case, name: str) -> Any:
    """A column that `rescore` added is kept apart from the fields, since it was never sent."""
    return case.fields.get(name, case.details.get("columns", {}).get(name))
