"""Counts each check's replies by outcome, so that no run needs to stay in memory.

An outcome is numbered when it is first seen, so later checks never change an earlier one's counts.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from math import sqrt

import numpy as np

from driftlab.analysis.history.shift import Panel
from driftlab.answers.json_text import leaves, parse_json
from driftlab.counting.rates import ACCURACY, RATES
from driftlab.phrases import clipped, scalar_text
from driftlab.records import CaseResult, Run, Variant
from driftlab.sameness.levels import ANSWER, MEANING, OUTPUT, Context, Key, Level

WORDS = "words"  # free text that never repeats can still change its vocabulary
FIELDS = "fields"  # and JSON that never repeats can still change one label or figure

ERRORS = "error_rate"
RATE_NOUNS = {
    **{rate.metric: rate.noun for rate in RATES if rate.compared},
    ERRORS: "failed trials",
}

_MOST_FIELDS, _MOST_VALUES = 16, 11  # in a case, and in a field. Later values count as one
_OWN_FEATURES = _SHARED_FEATURES = 64  # a case's later outcomes and words are hashed
_MOST_SETTLED = 8  # earlier outcomes that a new one is tried against
LONGEST_LABEL = 200
_RATES = [rate for rate in RATES if rate.compared]
_EMPTY = "an empty reply"


@dataclass
class Row:
    """One case, looked at in one way."""

    case_id: str
    labels: list[str] = field(default_factory=list)  # by outcome
    examples: dict[int, Variant] = field(default_factory=dict)  # by outcome, where it has one
    numbers: dict[Hashable, int] = field(default_factory=dict)
    buckets: dict[Hashable, list[tuple[Variant, int]]] = field(default_factory=dict)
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


class Tally:
    def __init__(self, levels: Sequence[Level], tolerance_pct: float) -> None:
        self._levels = [level for level in levels if level is not MEANING]  # it needs its model
        # A later check may be the first to call a tool, so every level is counted from the start.
        self.context = Context(tolerance_pct, acts=True)
        self._applied: set[str] = {WORDS, FIELDS, *RATE_NOUNS}
        self._by_id: dict[str, str] = {}
        self._by_prompt: dict[str, str] = {}
        self._fields: dict[str, list[str]] = {}
        self.rows: dict[str, dict[Hashable, Row]] = {level.name: {} for level in self._levels}

    def add(self, check: int, run: Run) -> dict[str, CaseResult]:
        """Returns the cases that have a reply, each by the id that it first had."""
        named = dict(self._named(run))
        cases = {id_: result for id_, result in named.items() if result.replies}
        context = Context.of(run)
        for id_, result in cases.items():
            replies = len(result.replies)
            for level in self._levels:
                if level.applies(result.variants.values(), context):
                    self._applied.add(level.name)
                row = self._row(level.name, id_, id_)
                counts = Counter({row.number(None, _EMPTY): result.empty} if result.empty else {})
                for variant, count in result.ranked:
                    counts[self._outcome(row, level, variant)] += count
                row.checks[check] = replies, counts
            if ANSWER in self._levels:
                self._count_fields(check, id_, result)
            if OUTPUT in self._levels:
                row = self._row(WORDS, id_, id_)
                row.checks[check] = replies, _words(row, result)
            for rate in _RATES:
                if values := [v for v in rate.values(result, run.info.reader) if v is not None]:
                    # Another answer key is no change in the model.
                    key = repr(result.case.expected) if rate is ACCURACY else None
                    sums = {0: float(sum(values)), 1: len(values) - float(sum(values))}
                    self._row(rate.metric, (id_, key), id_).checks[check] = len(values), sums
        for id_, result in named.items():
            if trials := len(result.trials):
                sums = {0: trials - len(result.replies), 1: len(result.replies)}
                self._row(ERRORS, id_, id_).checks[check] = trials, sums
        return cases

    def panels(self, checks: int) -> list[Panel]:
        """The one that matters most first. Of those that count alike, only that one."""
        found: list[Panel] = []
        for name, rows in self.rows.items():
            if name in self._applied and rows:
                panel = _panel(name, list(rows.values()), checks)
                if panel.is_rate or not any(np.array_equal(panel.means, p.means) for p in found):
                    found.append(panel)
        return found

    def _count_fields(self, check: int, case_id: str, result: CaseResult) -> None:
        found = [(_fields(variant), count) for variant, count in result.ranked]
        if not self._fields.get(case_id) and found:
            self._fields[case_id] = list(islice(_repeating(found), _MOST_FIELDS))
        for name in self._fields[case_id] if found else ():
            row, counts = self._row(FIELDS, (case_id, name), case_id), Counter[int]()
            for fields, count in found:
                value = fields.get(name, "absent")
                if value not in row.numbers and len(row.numbers) >= _MOST_VALUES:
                    value = "another value"
                counts[row.number(value, f"{name}: {value}")] += count
            row.checks[check] = counts.total(), counts

    def _named(self, run: Run) -> Iterator[tuple[str, CaseResult]]:
        """By id, else by prompt, as a comparison pairs them."""
        taken = {self._by_id[r.case.id] for r in run.cases if r.case.id in self._by_id}
        free_prompt = len(run.cases) == 1 and run.info.settings.get("task", {}).get("prompt")
        for result in run.cases:
            case = result.case
            prompt = "\0" if free_prompt else case.prompt
            if case.id not in self._by_id:
                known = self._by_prompt.get(prompt) or self._by_prompt.get(case.prompt)
                self._by_id[case.id] = known if known and known not in taken else case.id
                taken.add(self._by_id[case.id])
            if prompt:
                self._by_prompt[prompt] = self._by_prompt[case.prompt] = self._by_id[case.id]
            yield self._by_id[case.id], result

    def _row(self, name: str, key: Hashable, case_id: str) -> Row:
        rows = self.rows.setdefault(name, {})
        return rows.get(key) or rows.setdefault(key, Row(case_id))

    def _outcome(self, row: Row, level: Level, variant: Variant) -> int:
        if (key := level.key(variant, self.context)) is None:
            return row.number(Key(None), f"no usable {level.noun}")
        if key in row.numbers:
            return row.numbers[key]
        bucket = row.buckets.setdefault(key.bucket, [])
        for other, number in bucket:
            if level.settle(other, variant, self.context):
                return row.numbers.setdefault(key, number)
        number = row.number(key, level.label(variant))
        row.examples[number] = variant
        if key.detail is not None and len(bucket) < _MOST_SETTLED:
            bucket.append((variant, number))
        return number


def _fields(variant: Variant) -> dict[str, str]:
    text = variant.answer.value or ""
    if not (parsed := parse_json(text) if text.startswith("{") else None):
        return {}
    values: dict[str, list[str]] = defaultdict(list)
    for path, leaf in leaves(parsed.value):
        values[".".join(path)].append(scalar_text(leaf))
    return {name: ", ".join(held) for name, held in values.items()}


def _repeating(found: Sequence[tuple[Mapping[str, str], int]]) -> Iterator[str]:
    """The fields that hold few values, unlike a rationale or an id."""
    most = min(4, sum(count for _, count in found) // 2)
    return (name for name in found[0][0] if len({f.get(name) for f, _ in found}) <= most)


def _words(row: Row, result: CaseResult) -> dict[int, float]:
    sums: dict[int, float] = defaultdict(float)
    texts = [(variant.output.shown, count) for variant, count in result.ranked]
    for text, count in [("", result.empty), *texts] if result.empty else texts:
        words = dict.fromkeys(text.split() or [""])
        weight = count / sqrt(len(words))
        for word in words:
            sums[row.number(word, word)] += weight
    return _folded(sums)


def _folded(sums: Mapping[int, float]) -> dict[int, float]:
    """Hashed with a sign, so that outcomes which share a feature add noise but no bias."""
    folded: dict[int, float] = defaultdict(float)
    for outcome, value in sums.items():
        if outcome < _OWN_FEATURES:
            folded[outcome] += value
        else:
            place, sign = _hashed(outcome)
            folded[_OWN_FEATURES + place] += -value if sign else value
    return folded


def _panel(name: str, rows: Sequence[Row], checks: int) -> Panel:
    features = max(2, *(len(row.labels) for row in rows))
    features = features if features <= _OWN_FEATURES else _OWN_FEATURES + _SHARED_FEATURES
    means = np.zeros((checks, len(rows), features), np.float32)
    replies = np.zeros((checks, len(rows)))
    for place, row in enumerate(rows):
        for check, (count, sums) in row.checks.items():
            replies[check, place] = count
            folded = sums if name == WORDS else _folded(sums)
            means[check, place, list(folded)] = [value / count for value in folded.values()]
    return Panel(name, means, replies, is_rate=name in RATE_NOUNS)


@lru_cache(maxsize=2**16)
def _hashed(outcome: int) -> tuple[int, int]:
    return divmod(blake2b(b"%d" % outcome).digest()[0] % (2 * _SHARED_FEATURES), 2)
