"""Counts the values of each JSON field in each check, since JSON that never repeats may change."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from statistics import median

from driftlab.answers.field_layout import FieldLayout
from driftlab.answers.field_values import MISSING, type_of
from driftlab.answers.json_text import leaves, parse_json
from driftlab.answers.scores import as_score
from driftlab.core.records import CaseResult, Run
from driftlab.scoring.fields import column_of, field_layout, outline_of
from driftlab.scoring.level import Context
from driftlab.stats.field_changes import field_agreements
from driftlab.stats.history.case_series import CaseSeries

PANEL_PREFIX = "field "  # before a path, so that a field's panel has a name that no level has
_ALL_DISTINCT = 0.95
_NEAR = 0.02  # of the median. A time in seconds since 1970 stays that near for a year
_AS = {"text": ", as text", "list": " in all"}


class FieldSeries:
    def __init__(self, *, as_written: bool) -> None:
        """With `as_written`, values that are undecided count as different."""
        self._as_written = as_written
        self.rows: dict[str, dict[str, CaseSeries]] = defaultdict(dict)  # by panel and case
        self.agreements: dict[int, dict[str, float]] = {}  # by check and path
        # That of the first check with any field, so that a path means one thing throughout.
        self._layout: FieldLayout | None = None
        self._paths: dict[str, dict[str, None]] = defaultdict(dict)  # by case
        self._replies: dict[str, dict[int, int]] = defaultdict(dict)  # by case and check
        # Most counts recur, as in "10 replies, all with the first value", so they are kept once.
        self._counts: dict[tuple[tuple[int, int], ...], tuple[int, dict[int, float]]] = {}

    def add(self, check: int, run: Run, cases: Mapping[str, CaseResult], context: Context) -> None:
        self._layout = layout = self._layout or field_layout(run)
        if not layout:
            return
        self.agreements[check] = field_agreements(list(cases.values()))
        for case_id, result in cases.items():
            replies = [layout.read(variant) for variant, _ in result.ranked]
            sizes, paths = [count for _, count in result.ranked], self._paths[case_id]
            paths |= dict.fromkeys(path for reply in replies for path in reply.values)
            for path in paths:
                row, counts = self._row(path, case_id), Counter[int]()
                for value, size in zip(column_of(path, replies, layout), sizes, strict=True):
                    if value:
                        key = value.text if self._as_written else outline_of(value, context)
                        counts[row.number(key, value.text)] += size
                if counts:
                    row.checks[check] = self._shared(counts)
            if sizes:
                self._replies[case_id][check] = sum(sizes)

    @cached_property
    def varying(self) -> dict[str, dict[str, CaseSeries]]:
        """The rows of the fields that vary in some case, once all checks have been added.

        A field that never repeats, as an id or an exact amount, is counted by its type and size.
        """
        found = {}
        for name, rows in self.rows.items():
            replies = sum(size for row in rows.values() for size, _ in row.checks.values())
            is_unique = sum(len(row.labels) for row in rows.values()) >= _ALL_DISTINCT * replies
            own = {id_: _by_size(row) for id_, row in rows.items()} if is_unique else rows
            if any(len(row.labels) > 1 for row in own.values()):
                found[name] = own
        return found

    def _row(self, path: str, case_id: str) -> CaseSeries:
        rows = self.rows[PANEL_PREFIX + path]
        if case_id not in rows:  # so the field was missing from the case's earlier checks
            row = rows[case_id] = CaseSeries(case_id)
            for check, replies in self._replies[case_id].items():
                row.checks[check] = self._shared({row.number(MISSING.text, MISSING.text): replies})
        return rows[case_id]

    def _shared(self, counts: Mapping[int, int]) -> tuple[int, dict[int, float]]:
        return self._counts.setdefault(tuple(counts.items()), (sum(counts.values()), dict(counts)))


def _by_size(row: CaseSeries) -> CaseSeries:
    """Recount values by their type, and numbers by where they lie from the first ones' median."""
    types = list(map(type_of, row.labels))
    numbers = {at: n for at, label in enumerate(row.labels) if (n := _number(label)) is not None}
    by_check = [[numbers[at] for at in sums if at in numbers] for _, sums in row.checks.values()]
    if len(by_check) > 2 and all(a and b and max(a) < min(b) for a, b in pairwise(by_check)):
        numbers = {}  # it rises from every check to the next, as a counter or a clock does
    middle = median(next(filter(None, by_check), [0.0]))
    low, high = (middle + sign * _NEAR * abs(middle) for sign in (-1, 1))
    for at, value in numbers.items():
        side = "under" if value < low else "over" if value > high else "about"
        types[at] = f"{side} {middle:,.10g}" + _AS.get(types[at], "")
    found = CaseSeries(row.case_id)
    for check, (size, sums) in row.checks.items():
        counts: dict[int, float] = defaultdict(float)
        for at, count in sums.items():
            counts[found.number(types[at], types[at])] += count
        found.checks[check] = size, dict(counts)
    return found


def _number(label: str) -> float | None:
    """Read a number, one that is written as text, or the sum of a list of them."""
    parsed = parse_json(label)
    found = [as_score(leaf, "en") for _, leaf in leaves(parsed.value)] if parsed else [None]
    return None if None in found else sum(filter(None, found))
