"""Sorts one case's replies into outcomes as the checks come in, by the level that `compare` uses.

Each reply gets two outcomes. Replies share the first unless they are shown to differ, so a shift
between those is a proven change. They share the second only if they are shown to be the same.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import count

from driftlab.core.records import Variant
from driftlab.scoring.judges import verdict_of
from driftlab.scoring.level import UNREAD, Context, Level
from driftlab.scoring.pairs import MOST_JUDGED_CLASSES
from driftlab.scoring.rules import text_identity

UNUSABLE = -1  # the outcome of the replies that agree with nothing
_MOST_LOOSE = 3  # members that are kept of a class, beside its first
_MOST_KEPT = 24  # earlier classes that a new reply is compared with, in one bucket


class Outcomes:
    def __init__(self) -> None:
        self.any_undecided = False
        self._numbers = count()
        self._known: dict[Hashable, tuple[int, int]] = {}
        self._classes: dict[Hashable, dict[tuple[int, int], list[Variant]]] = defaultdict(dict)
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
        identity: Hashable = (key, text_identity(variant.answer)) if level.compare else key
        if any(variant.output.hash in outputs for outputs in context.labelled):
            identity = key, variant.output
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
        asks_left = MOST_JUDGED_CLASSES

        def same_as(other: Variant) -> bool | None:
            nonlocal asks_left
            assert level.compare
            found, _ = level.human_label(other, variant, context) or level.compare(
                other, variant, context
            )
            if found is None and context.rulings:
                found = level.verdict(other, variant, context, ask=asks_left > 0).value
                asks_left -= 1
            return found

        for outcomes in sorted(classes, key=lambda outcomes: -self._seen[outcomes]):
            leader, *loose = classes[outcomes]
            same = same_as(leader)
            ruling = level.ruling(leader, variant, context, ask=False) if same else None
            if same and not (ruling and verdict_of(ruling, ("same",)).value):
                # A vague or rounded reply fits two that differ, so its other matches count too.
                same = all(same_as(other) is not False for other in loose)
                classes[outcomes][1:] = [*loose, variant][-_MOST_LOOSE:] if same else loose
            if same:
                return outcomes
            self.any_undecided |= same is None
            differs[outcomes[0]] = differs.get(outcomes[0], False) or same is False
        number = next(self._numbers)
        outcomes = next((first for first, apart in differs.items() if not apart), number), number
        if len(classes) >= _MOST_KEPT:  # the oldest of the rarest makes room
            del classes[min(classes, key=self._seen.__getitem__)]
        classes[outcomes] = [variant]
        return outcomes
