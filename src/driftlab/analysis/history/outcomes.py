"""Sorts one case's replies into outcomes as the checks come in, by the level that `compare` uses.

Each reply gets two outcomes. Replies share the first unless they are shown to differ, so a shift
between those is a proven change. They share the second only if they are shown to be the same.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import count

from driftlab.records import Variant
from driftlab.scoring.level import UNREAD, Context, Level
from driftlab.scoring.pairs import MOST_JUDGED_CLASSES
from driftlab.scoring.rules import text_identity

UNUSABLE = -1  # the outcome of the replies that agree with nothing
_MOST_KEPT = 24  # earlier classes that a new reply is compared with, in one bucket


class Outcomes:
    def __init__(self) -> None:
        self.any_undecided = False
        self._numbers = count()
        self._known: dict[Hashable, tuple[int, int]] = {}
        self._classes: dict[Hashable, dict[tuple[int, int], Variant]] = defaultdict(dict)
        self._seen: Counter[tuple[int, int]] = Counter()

    def of(self, variant: Variant, level: Level, context: Context) -> tuple[int, int]:
        """The reply's outcome with undecided pairs counted as the same, and as different."""
        if (key := level.key(variant, context)) is None:
            return UNUSABLE, UNUSABLE
        if key is UNREAD:
            self.any_undecided = True
            usual = self._seen.most_common(1)
            return usual[0][0][0] if usual else 0, -2 - next(self._numbers)
        # One marked answer may stand beside other figures on another day, so a key is not enough.
        identity = (key, text_identity(variant.answer)) if level.compare else key
        if identity not in self._known:
            self._known[identity] = self._placed(variant, key.bucket, level, context)
        self._seen[found := self._known[identity]] += 1
        return found

    def _placed(
        self, variant: Variant, bucket: Hashable, level: Level, context: Context
    ) -> tuple[int, int]:
        if not level.compare:
            return (len(self._known),) * 2
        classes = self._classes[bucket]
        differs: dict[int, bool] = {}  # by first outcome, the commonest first
        asked = 0
        for outcomes in sorted(classes, key=lambda outcomes: -self._seen[outcomes]):
            other = classes[outcomes]
            same = level.compare(other, variant, context).value
            if same is None and context.rulings:
                same = level.verdict(other, variant, context, ask=asked < MOST_JUDGED_CLASSES).value
                asked += 1
            if same:
                return outcomes
            self.any_undecided |= same is None
            differs[outcomes[0]] = differs.get(outcomes[0], False) or same is False
        number = next(self._numbers)
        outcomes = next((first for first, apart in differs.items() if not apart), number), number
        if len(classes) >= _MOST_KEPT:  # the oldest of the rarest makes room
            del classes[min(classes, key=self._seen.__getitem__)]
        classes[outcomes] = variant
        return outcomes
