"""One case's counts over the checks of a history."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from driftlab.core.phrases import clipped
from driftlab.core.records import Variant

LONGEST_LABEL = 200


@dataclass
class CaseSeries:
    """One case's counts in each check, for one level, rate or JSON field."""

    case_id: str
    labels: list[str] = field(default_factory=list)  # by outcome
    examples: dict[int, Variant] = field(default_factory=dict)  # by outcome, where it has one
    numbers: dict[Hashable, int] = field(default_factory=dict)
    # By check: its replies, and their sum for each outcome.
    checks: dict[int, tuple[int, Mapping[int, float]]] = field(default_factory=dict)

    def number(self, outcome: Hashable, label: str) -> int:
        if outcome not in self.numbers:
            self.numbers[outcome] = len(self.labels)
            shown = clipped(label, LONGEST_LABEL)
            self.labels.append(shown if label == label.strip() else f'"{shown}"')
        return self.numbers[outcome]

    def shares(self, checks: Sequence[int]) -> dict[int, float]:
        found = [self.checks[check] for check in checks if check in self.checks]
        total = sum(replies for replies, _ in found)
        shares: dict[int, float] = defaultdict(float)
        for _, sums in found:
            for outcome, count in sums.items():
                shares[outcome] += count / total
        return shares

    def agreement(self, checks: Sequence[int]) -> float:
        """The share of pairs of replies, from any two of these checks or one, with one outcome."""
        total = sum(self.checks[check][0] for check in checks if check in self.checks)
        same = sum(share * (share * total - 1) for share in self.shares(checks).values())
        return same / (total - 1) if total > 1 else 1.0
