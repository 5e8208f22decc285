"""The user's settings for what counts as a change in a comparison or a history."""

from collections.abc import Sequence
from typing import NamedTuple

from driftlab.core.names import Alert
from driftlab.core.records import Run
from driftlab.core.settings import Settings
from driftlab.scoring.level import Level
from driftlab.stats.alerts import find_alerts, why_blocked
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.verdicts import allowed_alerts, allowed_by

MOSTLY_UNDECIDED = 0.5  # above this share of undecided pairs, a metric or a test says little


class Criteria(NamedTuple):
    change_level: str = "output"
    allow_missing_cases: bool = False
    allowed_alerts: frozenset[Alert] = frozenset()

    @classmethod
    def of(cls, settings: Settings) -> "Criteria":
        allowed = allowed_alerts(settings.gate.model_dump())
        return cls(settings.change_level, settings.allow_missing_cases, allowed)

    @property
    def allow_truncated(self) -> bool:
        return "truncated" in self.allowed_alerts

    def allowed_in(self, run: Run) -> frozenset[Alert]:
        """Return these allowed alerts and those that the run itself allowed, except `truncated`."""
        return self.allowed_alerts | (allowed_by(run) - {"truncated"})

    def why_alerted(self, run: Run) -> Doubt | None:
        """Return a doubt if an alert keeps the run from passing. Truncation has its own rule."""
        return why_blocked(find_alerts(run), {"truncated", *self.allowed_in(run)})

    def counted(self, levels: Sequence[Level]) -> list[Level]:
        """The levels at which a difference is a change. The decision is always one of them."""
        if self.change_level == "output":
            return list(levels)
        coarser = ["decision", *(["answer"] if self.change_level in ("answer", "meaning") else [])]
        return [
            level
            for level in levels
            if level.name == self.change_level or level.coarsest_change_level in coarser
        ]
