"""Finds changes by going through the checks in order, judging each by earlier ones alone.

A state is a stretch of checks with no change. A check is an outlier if it lies too far from the
state's latest checks. A change is a shift that three checks in a row share, or a smaller one that
lasts a week; or outliers that keep coming; or a slow drift away from the state's first checks.
docs/methods.md has its measured error.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from driftlab.stats.history.fluctuating_cases import FluctuatingCases
from driftlab.stats.history.shift import (
    REFERENCE,
    CheckWindow,
    Panel,
    Shift,
    latest_window,
    share_of_move,
)
from driftlab.stats.history.thresholds import Threshold, shifts_over_threshold, size_that_matters
from driftlab.stats.permutation import Floats

CONFIRMING = 3
WEEK = 7

# Daily variation can mimic an outlier, a slow drift or far swings, so each has its own threshold.
_OUTLIER, _STEP, _FAR = Threshold(0.01, times=0.5), Threshold(1e-5), Threshold(1e-5, times=3)
_LASTING, _DRIFT = Threshold(1e-7, points=0.5), Threshold(1e-10, times=3)
_UNCONFIRMED, _UNCONFIRMED_FIRST = (
    Threshold(1e-4, times=0.5, points=0.4),
    Threshold(0.02, times=0.4),
)
_MANY_OUTLIERS = 4  # in eight checks
_ALONG = 0.4
# Such variation may last for days, so a shift must be this many times those that came to nothing.
_SWINGS, _SWINGS_KEPT = 3.0, 60
# Cases may vary together, so it must also be this many times what most checks did that way.
_TIMES_USUAL, _RESIDUALS_KEPT = 3.0, 28
_SETTLED = 5  # checks, before their variation means anything

Kind = Literal["step", "unsteady", "gradual"]


class Change(NamedTuple):
    kind: Kind
    first: int
    confirmed: int
    before: list[int]  # the checks that it was measured from
    after: list[int]


@dataclass
class Findings:
    changes: list[Change] = field(default_factory=list)
    outliers: set[int] = field(default_factory=set)
    continued: set[int] = field(default_factory=set)  # later steps of a change that took days
    # By check. The share of replies that differ from the state's, and the share chance would give.
    distances: dict[int, tuple[float, float]] = field(default_factory=dict)
    # The smallest share of replies, in all cases alike, that a new reply must take to be found now.
    detectable: float | None = None
    # The latest checks differ from the state's checks up to this one, yet no change is confirmed.
    unconfirmed_after: int | None = None
    fluctuating: set[tuple[str, int]] = field(default_factory=set)  # by panel and place


class _Move(NamedTuple):
    panel: Panel
    move: Floats  # by case and feature


def find_changes(panels: Sequence[Panel], checks: Sequence[int]) -> Findings:
    """Find the changes in `panels`. `checks` are the positions of the usable checks, in order."""
    detector = _Detector(panels)
    for check in checks:
        detector.add(check)
    detector.findings.detectable = detector.detectable()
    detector.findings.unconfirmed_after = detector.unconfirmed_after()
    return detector.findings


class _Detector:
    def __init__(self, panels: Sequence[Panel]) -> None:
        self._fluctuating = FluctuatingCases(panels)
        self._panels = self._fluctuating.panels
        self.findings = Findings(fluctuating=self._fluctuating.found)
        self._state: list[int] = []
        self._initial_checks = 1  # the state's first checks, which are taken as they are
        self._excluded: set[int] = set()  # left out of what later checks are measured from
        self._swings: dict[str, list[float]] = defaultdict(list)
        self._residuals: dict[int, dict[str, Floats]] = {}  # by check and panel
        self._last_move: _Move | None = None

    def add(self, check: int) -> None:
        self._state.append(check)
        if len(self._state) == 1:
            return
        earlier = self._kept(
            self._state[: max(self._initial_checks, len(self._state) - CONFIRMING)]
        )
        references = [(panel, latest_window(panel, earlier)) for panel in self._panels]
        self._judge(check, references)
        if len(self._state) >= self._initial_checks + CONFIRMING:
            self._step(references) or self._lasting() or self._unsteady() or self._gradual()

    def detectable(self) -> float | None:
        if len(self._state) <= CONFIRMING:
            return None
        earlier, shares = self._kept(self._state[:-CONFIRMING]), []
        for panel in (panel for panel in self._panels if not (panel.is_rate or panel.fields)):
            shift = Shift.of(
                latest_window(panel, earlier), latest_window(panel, self._state[-CONFIRMING:])
            )
            if shift.cases:
                needed = shift.size_needed(_STEP.p_value)
                size = max(needed, size_that_matters(shift), self._swing(panel, shift))
                whole = shift.cases + (shift.reference[shift.present.any(0)] ** 2).sum()
                shares.append(float(np.sqrt(size / whole)))
        return min(shares, default=None)

    def unconfirmed_after(self) -> int | None:
        """A shift that was never confirmed has become the reference, so look from the start."""
        state, found = self._state, []
        for place in range(1, len(state) - CONFIRMING + 1):
            if min(place, len(state) - place) <= REFERENCE:
                start = self._kept(state[:place])[:REFERENCE]
                for panel in self._panels:
                    parts = self._apart(
                        panel, latest_window(panel, start), latest_window(panel, state[place:])
                    )
                    found += [(part.p_value, start[-1]) for part in parts]
        return min(found)[1] if found else None

    def _apart(self, panel: Panel, first: CheckWindow, last: CheckWindow) -> list[Shift]:
        shift, swings = Shift.of(first, last), self._swings[panel.name]
        # The shift in question is among the swings, so it must not be most of them.
        usual = float(np.median(swings)) if len(swings) > 2 * REFERENCE else 0.0
        least = _DRIFT.times * _SWINGS * usual * shift.cases
        if len(first.means) < min(len(last.means), _SETTLED):  # too few to show how they vary
            threshold = _UNCONFIRMED_FIRST if len(first.means) == 1 else _UNCONFIRMED
            return [
                part
                for part, _ in shifts_over_threshold(
                    panel, last, Shift.of(last, first), threshold, least
                )
            ]
        parts = (
            part for part, _ in shifts_over_threshold(panel, first, shift, _UNCONFIRMED, least)
        )
        return [p for p in parts if np.median(p.along_the_others()[-CONFIRMING:]) >= _ALONG]

    def _kept(self, checks: Sequence[int]) -> list[int]:
        return [check for check in checks if check not in self._excluded]

    def _judge(self, check: int, references: Sequence[tuple[Panel, CheckWindow]]) -> None:
        distances, self._residuals[check] = [], {}
        if len(self._residuals) > _RESIDUALS_KEPT + CONFIRMING:
            del self._residuals[min(self._residuals)]
        for panel, earlier in references:
            shift = Shift.of(earlier, latest_window(panel, [check]))
            deflated = shift.move / np.sqrt(1 + 1 / earlier.divisor)[:, None]
            self._residuals[check][panel.name] = deflated
            if shifts_over_threshold(panel, earlier, shift, _OUTLIER):
                self.findings.outliers.add(check)
                self._excluded.add(check)
            if shift.cases:
                moved = (np.sqrt(squares / 2).sum() for squares in (shift.distance, shift.expected))
                distances.append([*map(float, moved), shift.cases])
        if distances:
            seen, expected, _ = max(distances, key=lambda each: each[0] - each[1])
            cases = max(each[2] for each in distances)  # a rate may be known for only some
            self.findings.distances[check] = seen / cases, expected / cases

    def _step(self, references: Sequence[tuple[Panel, CheckWindow]]) -> bool:
        last = self._state[-CONFIRMING:]
        outliers = np.array([check in self.findings.outliers for check in last])
        for panel, earlier in references:
            shift = Shift.of(earlier, latest_window(panel, last))
            threshold = _STEP._replace(times=max(1, (_SETTLED - 1) / len(earlier.means)))
            for part, move in shifts_over_threshold(
                panel, earlier, shift, threshold, self._swing(panel, shift)
            ):
                along, found = part.along_the_others(), _Move(panel, move)
                shared = (along >= _ALONG) | (outliers & (along >= _ALONG / 2))
                if shared.all() and self._exceeds_usual_variation(found, last[0]):
                    self._begin("step", min(last[0], self._onset(found, earlier)), found)
                    if along[0] < _ALONG:  # it is partly of the old state
                        self._state, self._initial_checks = last[1:], len(last[1:])
                    return True
            if shift.cases and len(earlier.means) >= _SETTLED and not outliers.any():
                self._swings[panel.name].append(shift.size.sum() / shift.cases)
        return False

    def _lasting(self) -> bool:
        before = self._kept(self._state[:-WEEK])
        if len(before) < max(2, self._initial_checks):  # one check may have been a bad day
            return False
        for panel in self._panels:
            earlier = latest_window(panel, before)
            shift = Shift.of(earlier, latest_window(panel, self._state[-WEEK:]))
            swing = self._swing(panel, shift, WEEK)
            for part, move in shifts_over_threshold(panel, earlier, shift, _LASTING, swing):
                if (part.along_the_others() >= _ALONG).all():
                    found = _Move(panel, move)
                    self._begin("step", self._onset(found, earlier), found)
                    return True
        return False

    def _unsteady(self) -> bool:
        week = [check for check in self._state[-WEEK - 1 :] if check in self._excluded]
        if len(week) < _MANY_OUTLIERS and week[-CONFIRMING:] != self._state[-CONFIRMING:]:
            return False
        earlier = self._kept(self._state[: self._state.index(week[0])])
        references = [(panel, latest_window(panel, earlier)) for panel in self._panels]
        far = [
            check
            for check in week
            if any(
                shifts_over_threshold(p, sample, Shift.of(sample, latest_window(p, [check])), _FAR)
                for p, sample in references
            )
        ]
        pending = (
            far[-1:] == self._state[-1:] and far[-_MANY_OUTLIERS:] != self._state[-_MANY_OUTLIERS:]
        )
        if len(far) < _MANY_OUTLIERS or pending:  # those may yet prove to be a step
            week = [check for check in week if check not in far]
        elif len(earlier) >= _SETTLED:
            self._begin("unsteady", far[0], None)
            return True
        self._excluded -= set(week)  # they are how much this endpoint varies
        return False

    def _gradual(self) -> bool:
        kept = self._kept(self._state)
        if len(kept) < WEEK + CONFIRMING or kept[-1] != self._state[-1]:
            return False
        for panel in self._panels:
            first = latest_window(panel, kept[:-WEEK][::-1])
            shift = Shift.of(first, latest_window(panel, kept[-WEEK:]))
            swing = _DRIFT.times * self._swing(panel, shift)
            for part, move in shifts_over_threshold(panel, first, shift, _DRIFT, swing):
                if np.median(part.along_the_others()) >= _ALONG:
                    found = _Move(panel, move)
                    self._begin("gradual", self._onset(found, first), found)
                    return True
        return False

    def _exceeds_usual_variation(self, found: _Move, first: int) -> bool:
        """Whether the move is far larger than earlier checks' moves, or has lasted four checks."""
        earlier = (each for check, each in self._residuals.items() if check < first)
        along = sorted(abs((each[found.panel.name] * found.move).sum()) for each in earlier)
        if not along or self._excluded.issuperset(self._state[-_MANY_OUTLIERS:]):
            return True
        return bool(_TIMES_USUAL * along[3 * (len(along) - 1) // 4] <= (found.move**2).sum())

    def _swing(self, panel: Panel, shift: Shift, checks: int = CONFIRMING) -> float:
        """From before the latest `checks`, which are the ones in question."""
        swings = sorted(self._swings[panel.name][-_SWINGS_KEPT:-checks])
        return _SWINGS * swings[int(0.9 * len(swings))] * shift.cases if swings else 0.0

    def _onset(self, found: _Move, earlier: CheckWindow) -> int:
        """The check from which the state is nearer to the new replies than to the old."""
        panel, checks = found.panel, self._state[self._initial_checks :]
        present = (panel.replies[checks] > 0) & (earlier.checks > 0)
        along = share_of_move(panel.means[checks] - earlier.mean, found.move, present)
        gains = np.cumsum(np.where(present.any(1), np.clip(along, 0, 1) - 0.5, -1e-9)[::-1])
        place = len(checks) - 1 - int(np.argmax(gains))
        # A change that comes in the middle of a check moves only some of its replies.
        while place and checks[place - 1] in self._excluded and along[place - 1] >= _ALONG / 2:
            place -= 1
        return checks[place]

    def _begin(self, kind: Kind, first: int, found: _Move | None) -> None:
        place = self._state.index(first)
        before, after = self._kept(self._state[:place]), self._state[place:]
        self._fluctuating.note(before, after)
        if self._continues_last_change(found, place):
            self.findings.continued.update(after)
        else:
            before = before[:REFERENCE] if kind == "gradual" else before
            self.findings.changes.append(Change(kind, first, after[-1], before, after))
            self._last_move = found
        self._state = after[-CONFIRMING:] if kind == "step" else after[-WEEK:]
        self._initial_checks, self._excluded = len(self._state), set()
        self._residuals = {c: each for c, each in self._residuals.items() if c < first}

    def _continues_last_change(self, found: _Move | None, settled_for: int) -> bool:
        """Whether the last change is still under way, as in a roll-out over some days."""
        last = self._last_move
        if not found or not self.findings.changes or settled_for > WEEK:
            return False
        if not last:  # it was unsteady, and this is where it settles
            return True
        if found.panel is not last.panel:
            return False
        lengths = np.linalg.norm(found.move) * np.linalg.norm(last.move)
        return bool((found.move * last.move).sum() > 0.5 * lengths)
