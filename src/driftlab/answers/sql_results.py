"""Compares two query results: as bags of rows, under one permutation of the columns."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from driftlab.answers.tolerance import is_close
from driftlab.core.records import Cell, SqlResult

# Past these, two results count as different: the search is exponential at worst.
_MAX_PERMUTATION_STEPS = 5_000
_MAX_ROW_PAIRS = 1_000_000


class _Pairing(NamedTuple):
    """A column of each result, and how near their numbers must be."""

    ours: Sequence[Cell]
    theirs: Sequence[Cell]
    tolerance_pct: float


def same_result(
    a: SqlResult,
    b: SqlResult,
    tolerance_pct: float = 0.0,
    measures: tuple[Collection[int], Collection[int]] = ((), ()),
) -> bool:
    """Whether two results have the same rows. The tolerance applies only to their `measures`."""
    if len(a.columns) != len(b.columns) or len(a.rows) != len(b.rows):
        return False
    if a.rows == b.rows:
        return True
    ordered = a.ordered or b.ordered
    ours, theirs = list(zip(*a.rows, strict=True)), list(zip(*b.rows, strict=True))

    def tolerance(i: int, j: int) -> float:
        return tolerance_pct if i in measures[0] and j in measures[1] else 0.0

    lined_up = [
        [column if ordered else sorted(column, key=_sort_key) for column in side]
        for side in (ours, theirs)
    ]
    candidates = []
    for i, column in enumerate(lined_up[0]):
        fits = [
            j
            for j, other in enumerate(lined_up[1])
            if all(_same_cell(x, y, tolerance(i, j)) for x, y in zip(column, other, strict=True))
        ]
        if not fits:
            return False
        candidates.append(fits)

    pending: list[tuple[int, ...]] = [()]
    for _ in range(_MAX_PERMUTATION_STEPS):
        if not pending:
            break
        chosen = pending.pop()
        depth = len(chosen)
        complete = depth == len(ours)
        if not ordered and depth > 1 and (complete or len(candidates[depth - 1]) > 1):
            pairings = [_Pairing(ours[i], theirs[j], tolerance(i, j)) for i, j in enumerate(chosen)]
            if not _same_rows(pairings):
                continue
        if complete:
            return True
        # Of several identical columns, trying one is enough.
        free = {(theirs[j], j in measures[1]): j for j in candidates[depth] if j not in chosen}
        pending += [(*chosen, j) for j in sorted(free.values(), key=lambda j: j == depth)]
    return False


def _same_cell(a: Cell, b: Cell, tolerance_pct: float) -> bool:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return is_close(a, b, tolerance_pct)
    return a == b


def _sort_key(cell: Cell) -> tuple[int, Any]:
    return (0, 0) if cell is None else (2, cell) if isinstance(cell, str) else (1, cell)


def _same_rows(pairings: Sequence[_Pairing]) -> bool:
    """Group rows by the cells that must be equal, and pair off the numbers within each group."""
    loose = [
        bool(tolerance) or any(isinstance(cell, float) for cell in (*ours, *theirs))
        for ours, theirs, tolerance in pairings
    ]
    groups: dict[tuple[Any, ...], tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side in (0, 1):
        columns = [pairing.theirs if side else pairing.ours for pairing in pairings]
        for row in zip(*columns, strict=True):
            key = tuple(
                ... if is_loose and isinstance(cell, int | float) else cell
                for cell, is_loose in zip(row, loose, strict=True)
            )
            numbers = tuple(cell for cell, kept in zip(row, key, strict=True) if kept is ...)
            groups[key][side].append(numbers)
    return all(
        _pair_off(*sides, [p.tolerance_pct for p, k in zip(pairings, key, strict=True) if k is ...])
        for key, sides in groups.items()
    )


def _pair_off(
    ours: list[tuple[float, ...]], theirs: list[tuple[float, ...]], tolerances: Sequence[float]
) -> bool:
    def fit(x: Sequence[float], y: Sequence[float]) -> bool:
        return all(map(is_close, x, y, tolerances))

    def rounded(row: Sequence[float]) -> tuple[list[float], Sequence[float]]:
        return [float(f"{number:.7g}") for number in row], row

    if len(ours) != len(theirs):
        return False
    if all(map(fit, sorted(ours), sorted(theirs))):
        return True
    if len(tolerances) < 2 or len(ours) < 2:
        return False  # along one column, sorting finds a pairing whenever there is one
    if all(map(fit, sorted(ours, key=rounded), sorted(theirs, key=rounded))):
        return True
    if len(ours) ** 2 > _MAX_ROW_PAIRS:
        return False
    fits = []
    for row in ours:
        fits.append([fit(row, other) for other in theirs])
        if not any(fits[-1]):
            return False

    from scipy.sparse import csgraph, csr_array

    return bool((csgraph.maximum_bipartite_matching(csr_array(fits)) >= 0).all())
