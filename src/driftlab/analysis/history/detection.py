"""Walks through the checks in order, and judges each by those before it alone.

A state is a stretch of checks with no change. A check departs if it lies too far from the state's
latest checks. A change is a shift that three checks in a row share; or departures that keep
coming; or a slow drift away from the state's first checks. docs/watching.md gives the rule.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from driftlab.analysis.history.shift import Panel, Sample, Shift, share_of_move
from driftlab.analysis.permutation import Floats

CONFIRMING = 3
REFERENCE = 14
WEEK = 7

_DEPARTS_P, _CONFIRMS_P = 0.01, 1e-5
_RESTLESS = 4  # departures in eight checks
# A shift must also matter. Over all cases, it exceeds one check's noise and 14 points a case;
_BROAD = 2 * 0.14**2
# or it is this many times the noise, as in a workflow that hardly varies;
_STEADY = 6
# or one case keeps next to none of its replies; or a rate moves by 5 points.
_REPLACED, _RATE = 0.75, 2 * 0.05**2
_FEW_CASES = 5
_ALONG = 0.4
# Wander may last for days, so a shift must be this many times those that came to nothing.
_SWINGS, _SWINGS_KEPT = 3.0, 60
# Cases may wander together, so it must also be this many times what most checks did that way.
_UNHEARD_OF, _RESIDUALS_KEPT = 3.0, 28
_SETTLED = 5  # checks, before their variation means anything
# How much must matter of one check, and of a slow drift or of swings, which wander can mimic.
_BLIP, _DRIFT = 0.5, 3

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
    departed: set[int] = field(default_factory=set)
    continued: set[int] = field(default_factory=set)  # later steps of a change that took days
    # By check. The share of replies that differ from the state's, and the share chance would give.
    distances: dict[int, tuple[float, float]] = field(default_factory=dict)
    # The least share of replies, in all cases alike, that a new reply must take to be found now.
    detectable: float | None = None


class _Found(NamedTuple):
    panel: Panel
    move: Floats  # by case and feature


def find_changes(panels: Sequence[Panel], checks: Sequence[int]) -> Findings:
    """`checks` are the places of those that hold evidence, in order."""
    watch = _Watch(panels)
    for check in checks:
        watch.add(check)
    watch.findings.detectable = watch.detectable()
    return watch.findings


def latest(panel: Panel, checks: Sequence[int], most: int = REFERENCE) -> Sample:
    """Each case's last appearances among `checks`, however long ago."""
    places = np.array(checks)
    if panel.replies[places[-most:]].all():
        return Sample(panel, places[-most:, None])
    return Sample(panel, places[np.argsort(panel.replies[places] > 0, 0, kind="stable")[-most:]])


class _Watch:
    def __init__(self, panels: Sequence[Panel]) -> None:
        self.findings = Findings()
        self._panels = panels
        self._state: list[int] = []
        self._founders = 1  # the state's first checks, which are taken as they are
        self._blips: set[int] = set()  # left out of what later checks are measured from
        self._swings: dict[str, list[float]] = defaultdict(list)
        self._residuals: dict[int, dict[str, Floats]] = {}  # by check and panel
        self._last_move: _Found | None = None

    def add(self, check: int) -> None:
        self._state.append(check)
        if len(self._state) == 1:
            return
        earlier = self._kept(self._state[: max(self._founders, len(self._state) - CONFIRMING)])
        references = [(panel, latest(panel, earlier)) for panel in self._panels]
        self._judge(check, references)
        if len(self._state) >= self._founders + CONFIRMING:
            self._step(references) or self._unsteady() or self._gradual()

    def detectable(self) -> float | None:
        if len(self._state) <= CONFIRMING:
            return None
        earlier, shares = self._kept(self._state[:-CONFIRMING]), []
        for panel in (panel for panel in self._panels if not panel.is_rate):
            shift = Shift.of(latest(panel, earlier), latest(panel, self._state[-CONFIRMING:]))
            if shift.cases:
                noise = shift.seen_noise.sum()
                matters = min(_STEADY * noise, max(noise, _BROAD * shift.cases))
                size = max(shift.size_needed(_CONFIRMS_P), matters, self._swing(panel, shift))
                whole = shift.cases + (shift.reference[shift.present.any(0)] ** 2).sum()
                shares.append(float(np.sqrt(size / whole)))
        return min(shares, default=None)

    def _kept(self, checks: Sequence[int]) -> list[int]:
        return [check for check in checks if check not in self._blips]

    def _judge(self, check: int, references: Sequence[tuple[Panel, Sample]]) -> None:
        distances, self._residuals[check] = [], {}
        if len(self._residuals) > _RESIDUALS_KEPT + CONFIRMING:
            del self._residuals[min(self._residuals)]
        for panel, earlier in references:
            shift = Shift.of(earlier, latest(panel, [check]))
            deflated = shift.move / np.sqrt(1 + 1 / earlier.divisor)[:, None]
            self._residuals[check][panel.name] = deflated
            if _moves(panel, earlier, shift, _DEPARTS_P, 0, _BLIP):
                self.findings.departed.add(check)
                self._blips.add(check)
            if shift.cases:
                sums = shift.distance.sum(), shift.expected.sum()
                distances.append([float(np.sqrt(s / (2 * shift.cases))) for s in sums])
        if distances:
            seen, expected = max(distances, key=lambda pair: pair[0] - pair[1])
            self.findings.distances[check] = seen, expected

    def _step(self, references: Sequence[tuple[Panel, Sample]]) -> bool:
        last = self._state[-CONFIRMING:]
        departed = np.array([check in self.findings.departed for check in last])
        for panel, earlier in references:
            shift = Shift.of(earlier, latest(panel, last))
            swing, times = self._swing(panel, shift), max(1, (_SETTLED - 1) / len(earlier.means))
            for part, move in _moves(panel, earlier, shift, _CONFIRMS_P, swing, times):
                along, found = part.along_the_others(), _Found(panel, move)
                shared = (along >= _ALONG) | (departed & (along >= _ALONG / 2))
                if shared.all() and self._is_unheard_of(found, last[0]):
                    self._begin("step", min(last[0], self._onset(found, earlier)), found)
                    if along[0] < _ALONG:  # it is partly of the old state
                        self._state, self._founders = last[1:], len(last[1:])
                    return True
            if shift.cases and len(earlier.means) >= _SETTLED and not departed.any():
                self._swings[panel.name].append(shift.size.sum() / shift.cases)
        return False

    def _unsteady(self) -> bool:
        week = [check for check in self._state[-WEEK - 1 :] if check in self._blips]
        if len(week) < _RESTLESS and week[-CONFIRMING:] != self._state[-CONFIRMING:]:
            return False
        earlier = self._kept(self._state[: self._state.index(week[0])])
        references = [(panel, latest(panel, earlier)) for panel in self._panels]
        far = [
            check
            for check in week
            if any(
                _moves(p, sample, Shift.of(sample, latest(p, [check])), _CONFIRMS_P, 0, _DRIFT)
                for p, sample in references
            )
        ]
        pending = far[-1:] == self._state[-1:] and far[-_RESTLESS:] != self._state[-_RESTLESS:]
        if len(far) < _RESTLESS or pending:  # those may yet prove to be a step
            week = [check for check in week if check not in far]
        elif len(earlier) >= _SETTLED:
            self._begin("unsteady", far[0], None)
            return True
        self._blips -= set(week)  # they are how much this endpoint varies
        return False

    def _gradual(self) -> bool:
        kept = self._kept(self._state)
        if len(kept) < WEEK + CONFIRMING or kept[-1] != self._state[-1]:
            return False
        for panel in self._panels:
            first = latest(panel, kept[:-WEEK][::-1])
            shift = Shift.of(first, latest(panel, kept[-WEEK:]))
            swing = _DRIFT * self._swing(panel, shift)
            for part, move in _moves(panel, first, shift, _CONFIRMS_P**2, swing, _DRIFT):
                if np.median(part.along_the_others()) >= _ALONG:
                    found = _Found(panel, move)
                    self._begin("gradual", self._onset(found, first), found)
                    return True
        return False

    def _is_unheard_of(self, found: _Found, first: int) -> bool:
        """Or else it has lasted for a fourth check."""
        earlier = (each for check, each in self._residuals.items() if check < first)
        along = sorted(abs((each[found.panel.name] * found.move).sum()) for each in earlier)
        if not along or self._blips.issuperset(self._state[-_RESTLESS:]):
            return True
        return bool(_UNHEARD_OF * along[3 * (len(along) - 1) // 4] <= (found.move**2).sum())

    def _swing(self, panel: Panel, shift: Shift) -> float:
        swings = sorted(self._swings[panel.name][-_SWINGS_KEPT:-CONFIRMING])
        return _SWINGS * swings[int(0.9 * len(swings))] * shift.cases if swings else 0.0

    def _onset(self, found: _Found, earlier: Sample) -> int:
        """The check from which the state is nearer to the new replies than to the old."""
        panel, checks = found.panel, self._state[self._founders :]
        present = (panel.replies[checks] > 0) & (earlier.checks > 0)
        along = share_of_move(panel.means[checks] - earlier.mean, found.move, present)
        gains = np.cumsum(np.where(present.any(1), np.clip(along, 0, 1) - 0.5, -1e-9)[::-1])
        place = len(checks) - 1 - int(np.argmax(gains))
        # A change that comes in the middle of a check moves only some of its replies.
        while place and checks[place - 1] in self._blips and along[place - 1] >= _ALONG / 2:
            place -= 1
        return checks[place]

    def _begin(self, kind: Kind, first: int, found: _Found | None) -> None:
        place = self._state.index(first)
        before, after = self._kept(self._state[:place]), self._state[place:]
        if self._goes_on(found, place):
            self.findings.continued.update(after)
        else:
            before = before[:REFERENCE] if kind == "gradual" else before
            self.findings.changes.append(Change(kind, first, after[-1], before, after))
            self._last_move = found
        self._state = after[-CONFIRMING:] if kind == "step" else after[-WEEK:]
        self._founders, self._blips = len(self._state), set()
        self._residuals = {c: each for c, each in self._residuals.items() if c < first}

    def _goes_on(self, found: _Found | None, settled_for: int) -> bool:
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


def _moves(
    panel: Panel,
    earlier: Sample,
    shift: Shift,
    p_value: float,
    least: float = 0.0,
    times: float = 1.0,
) -> list[tuple[Shift, Floats]]:
    """The parts of `shift` that are beyond chance and matter, each with its move in every case."""
    if not shift.cases:
        return []
    found, size, noise = [], shift.size, shift.seen_noise.sum()
    if shift.p_value <= p_value and size.sum() >= least:
        # One case alone has a rule of its own, below.
        broad = size.sum() - (size.max() if shift.cases >= _FEW_CASES else 0)
        if broad >= times * max(0.8 * noise, _BROAD * shift.cases) or size.sum() >= _STEADY * noise:
            found.append((shift, shift.move))
    for case in np.flatnonzero(shift.case_p_values <= p_value / shift.cases):
        old, move = shift.reference[case], shift.move[case]
        apart = old @ old + (old + move) @ (old + move)  # their distance, with nothing in common
        if size[case] >= max(least, min(_REPLACED * apart, _STEADY * noise)):
            alone = np.zeros_like(shift.move)
            alone[case] = move
            found.append((shift.of_case(int(case)), alone))
    if panel.is_rate and (mean := shift.of_all(earlier)).p_value <= p_value:
        moved = np.broadcast_to(mean.move, shift.move.shape)
        found += [(mean, moved)] if mean.size[0] >= _RATE else []
    return found
