"""Finds cases whose replies change and change back on their own, while the others stay."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from driftlab.stats.history.shift import Panel, Shift, latest_window
from driftlab.stats.history.thresholds import FEW_CASES
from driftlab.stats.permutation import Floats

_MOVED_P, _MOVED = 0.001, 2 * 0.3**2


class FluctuatingCases:
    """Keeps a copy of the panels from which such back-and-forth moves are removed."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        self.panels = [panel._replace(means=panel.means.copy()) for panel in panels]
        self.found: set[tuple[str, int]] = set()  # each one's panel, and its place in it
        self._moves: dict[tuple[str, int], list[Floats]] = defaultdict(list)

    def note(self, before: Sequence[int], after: Sequence[int]) -> None:
        """Record a change, given the checks before and after it."""
        for panel in self.panels:
            shift = Shift.of(latest_window(panel, before), latest_window(panel, after))
            moved = np.flatnonzero((shift.case_p_values <= _MOVED_P) & (shift.size >= _MOVED))
            if FEW_CASES * len(moved) > shift.cases:
                continue
            for case in map(int, moved):
                way = shift.move[case] / np.sqrt(shift.distance[case])
                if any(way @ earlier < -0.8 for earlier in self._moves[panel.name, case]):
                    self.found.add((panel.name, case))
                    means, now = panel.means[:, case], shift.reference[case] + shift.move[case]
                    off = (means - now) @ way * (panel.replies[:, case] > 0)
                    means -= np.outer(off, way)
                self._moves[panel.name, case].append(way)
