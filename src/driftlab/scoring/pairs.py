"""Settles every pair of a case's variants at one level, and asks the judge as little as it can."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import combinations, islice, product

from driftlab.core.human_labels import overrules
from driftlab.core.pair_sums import EXACT_UP_TO, class_sizes, pair_count, sampled_pairs
from driftlab.core.records import Judgement, Sample
from driftlab.core.records.scores import VariantCounts
from driftlab.scoring.judges import verdict_of
from driftlab.scoring.level import UNREAD, Context, Key, Level

MOST_JUDGED_CLASSES = 6  # that a reply is tried against. Past it, the judge gets a sample of pairs
_FEWEST_SAMPLED, _MOST_SAMPLED = 45, 400  # between these, two pairs for each distinct reply

Pair = tuple[int, int]


def judged_sample_size(distinct: int) -> int:
    return min(max(2 * distinct, _FEWEST_SAMPLED), _MOST_SAMPLED)


def most_judged_pairs(distinct: int) -> int:
    """An upper limit on the pairs that the judge is asked about, among so many distinct replies."""
    most = (MOST_JUDGED_CLASSES + 1) * distinct + judged_sample_size(distinct)
    return min(pair_count(distinct), most)


@dataclass
class Bucket:
    """Classes of variants that their keys do not tell apart, and so must be compared in pairs.

    A class is identified by the position of its first variant.
    """

    level: Level
    counted: VariantCounts
    context: Context
    members: list[int]
    # Set where the classes are too many for the judge to compare them all.
    sample: list[Pair] | None = None
    _judged: dict[Pair, bool | None] = field(default_factory=dict)
    _leaders: dict[int, int] = field(default_factory=dict)  # the class that the judge put each in

    def verdict(self, i: int, j: int) -> bool | None:
        """The rules come first, so no model overrules them."""
        if (found := self._by_rules(i, j)) is not None or not self._judged:
            return found
        if (pair := (min(i, j), max(i, j))) in self._judged:
            return self._judged[pair]
        ours, theirs = sorted((self._leaders.get(i, i), self._leaders.get(j, j)))
        if (ours, theirs) == pair:
            return None
        return True if ours == theirs else self.verdict(ours, theirs)

    def was_left_out(self, i: int, j: int) -> bool:
        """Whether an undecided pair is so only because it was not in the judge's sample."""
        return self._sample_is_telling and (min(i, j), max(i, j)) not in self._judged

    @cached_property
    def _sample_is_telling(self) -> bool:
        """If the judge left most of its sample open, it would have left the other pairs open."""
        still_open = sum(verdict is None for verdict in self._judged.values())
        return self.sample is not None and 2 * still_open <= len(self._judged)

    def consult_judge(self, sizes: Sequence[int]) -> None:
        """Sort the members into the judge's classes or, if those are many, judge a sample."""
        if self._classify() or not self._judged:
            return
        self._leaders.clear()
        members, size = self.members, judged_sample_size(len(self.members))
        pairs = list(combinations(members, 2)) if pair_count(len(members)) <= size else None
        if pairs is None:
            drawn = islice(sampled_pairs(sizes), size)
            pairs = self.sample = [(members[i], members[j]) for i, j in drawn]
        for i, j in pairs:
            if self._by_rules(i, j) is None:
                self._ask(i, j)

    def _classify(self) -> bool:
        """Try each member against the first of each class so far. False if there are too many.

        Only the verdict `same` joins a class. `same_answer` is not transitive, since a vague reply
        fits two opposite ones.
        """
        leaders: list[int] = []
        for member in self.members:
            rivals = [leader for leader in leaders if self._by_rules(leader, member) is None]
            for leader in rivals[:MOST_JUDGED_CLASSES]:
                if self._ask(leader, member):
                    self._leaders[member] = leader
                    break
            else:
                if len(rivals) >= MOST_JUDGED_CLASSES or len(leaders) >= EXACT_UP_TO:
                    return False
                leaders.append(member)
        return True

    def _by_rules(self, i: int, j: int) -> bool | None:
        assert self.level.compare
        return self.level.compare(self.counted[i][0], self.counted[j][0], self.context).value

    def _ask(self, i: int, j: int) -> bool:
        """Record the judge's verdict, and return whether it puts the two in one class."""
        ruling = self.level.ruling(self.counted[i][0], self.counted[j][0], self.context)
        value = verdict_of(ruling, self.level.accepts).value if ruling else None
        self._judged[min(i, j), max(i, j)] = value
        return bool(ruling and verdict_of(ruling, ("same",)).value)


@dataclass(frozen=True)
class Partition:
    """A case's variants, sorted into classes at one level."""

    classes: list[int | None]  # for each variant. None agrees with nothing
    unread: list[int]  # the positions of the variants that the level could not read
    buckets: list[Bucket]  # those with several classes
    labelled: dict[Pair, bool]  # people's verdicts, by position. They outrank all the above

    def verdict(self, i: int, j: int) -> bool | None:
        """For the variants at these two positions."""
        if (label := self.labelled.get((min(i, j), max(i, j)))) is not None:
            return label
        ours, theirs = self.classes[i], self.classes[j]
        if ours is None or theirs is None:
            is_open = all(self.classes[at] is not None or at in self.unread for at in (i, j))
            return None if is_open else False
        bucket = self._bucket_of.get(ours)
        if ours != theirs and bucket and bucket is self._bucket_of.get(theirs):
            return bucket.verdict(ours, theirs)
        return ours == theirs

    @cached_property
    def _bucket_of(self) -> dict[int, Bucket]:
        return {member: bucket for bucket in self.buckets for member in bucket.members}


def partition(level: Level, counted: VariantCounts, context: Context) -> Partition:
    """Group the variants by their keys, and have the judge, if any, settle what is left open."""
    firsts: dict[Key, int] = {}
    classes: list[int | None] = []
    unread = []
    for position, (variant, _) in zip(_positions(len(counted)), counted, strict=True):
        if (key := level.key(variant, context)) is UNREAD:
            unread.append(position)
        classes.append(None if key is None or key is UNREAD else firsts.setdefault(key, position))
    members: dict[Hashable, list[int]] = defaultdict(list)
    for key, first in firsts.items() if level.compare else ():
        members[key.bucket].append(first)
    buckets = [Bucket(level, counted, context, each) for each in members.values() if len(each) > 1]
    if level.accepts and context.rulings:
        sizes = class_sizes(classes, counted)
        for bucket in buckets:
            bucket.consult_judge([sizes[member] for member in bucket.members])
    return Partition(classes, unread, buckets, dict(_labelled(level, counted, context)))


def _labelled(
    level: Level, counted: VariantCounts, context: Context
) -> Iterator[tuple[Pair, bool]]:
    places = defaultdict(list)  # a pool of two runs may hold one output twice
    for position, (variant, _) in enumerate(counted if context.labelled else ()):
        places[variant.output.hash].append(position)
    for outputs, label in context.labelled.items():
        if len(outputs) == 2 and overrules(level.name, label.value):
            for i, j in product(places[outputs[0]], places[outputs[1]]):
                yield (min(i, j), max(i, j)), label.value


def judge_pairs(level: Level, counted: VariantCounts, context: Context) -> Judgement:
    found = partition(level, counted, context)
    sizes = class_sizes(found.classes, counted) if found.buckets else {}
    merged: dict[int | None, int] = {}
    pairs: dict[bool | None, set[Pair]] = {True: set(), None: set()}
    samples = []
    for bucket in found.buckets:
        members, drawn = bucket.members, bucket.sample
        if drawn is None and len(members) > EXACT_UP_TO:
            places = sampled_pairs([sizes[member] for member in members])
            drawn = [(members[i], members[j]) for i, j in places]
        if drawn is not None:
            verdicts = tuple((i, j, bucket.verdict(i, j)) for i, j in drawn)
            samples.append(Sample(tuple(members), verdicts))
            continue
        rows: dict[int, dict[int, bool | None]] = {member: {member: True} for member in members}
        for i, j in combinations(members, 2):
            if (verdict := bucket.verdict(i, j)) is not False:
                rows[i][j] = rows[j][i] = verdict
        # Those that stand alike with all others are one class, so exceptions stay few.
        alike: dict[Hashable, int] = {}
        merged |= {m: alike.setdefault(frozenset(rows[m].items()), m) for m in members}
        for i in alike.values():
            for j, verdict in rows[i].items():
                if i < j == merged[j]:
                    pairs[verdict].add((i, j))
    return Judgement(
        tuple(merged.get(number, number) for number in found.classes),
        tuple(sorted(pairs[True])),
        tuple(samples),
        undecided=tuple(sorted(pairs[None])),
        unread=tuple(found.unread),
    )


@lru_cache(maxsize=1)
def _positions(count: int) -> tuple[int, ...]:
    """Return 0 to `count`, cached, so that the levels of a large run share these integers."""
    return tuple(range(count))
