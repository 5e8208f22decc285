"""Counts each check's replies by outcome, so that no run needs to stay in memory.

An outcome is numbered when it is first seen, so later checks never change an earlier one's counts.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from math import sqrt
from statistics import median

import numpy as np

from driftlab.core.human_labels import LabelIndex
from driftlab.core.records import Case, CaseResult, ReaderSettings, Run
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import ANSWER, MEANING, OUTPUT
from driftlab.scoring.scorers import Scorers
from driftlab.stats.counting.metric_names import metric_names
from driftlab.stats.counting.rates import ACCURACY, Rate
from driftlab.stats.counting.score_spread import readable_scores
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.case_series import CaseSeries
from driftlab.stats.history.field_series import FieldSeries
from driftlab.stats.history.outcomes import UNUSABLE, Outcomes
from driftlab.stats.history.shift import Panel

WORDS = "words"  # free text that never repeats can still change its vocabulary

ERRORS = "error_rate"
SCORE = "(score)"  # the share of a case's scores that lie above its first check's median
SPREAD = "(spread)"  # and the share that lie further from it than most did then
# A panel whose name has this ending counts undecided pairs as different, or replies as wrong.
CAUTIOUS = " (cautious)"

_OWN_FEATURES = _SHARED_FEATURES = 64  # a case's later outcomes and words are hashed
_UNDECIDED_MARK = -1.0
_EMPTY = "an empty reply"


class OutcomeCounts:
    def __init__(
        self, criteria: Criteria, scorers: Scorers, reader: ReaderSettings, tolerance_pct: float
    ) -> None:
        counted = criteria.counted(scorers.levels)
        self._levels = [
            lv for lv in counted if lv is not MEANING or criteria.change_level == lv.name
        ]
        self._scorers = scorers
        # A later check may be the first to call a tool, so every level is counted from the start.
        self.context = Context(
            tolerance_pct,
            reader,
            scorers.levels,
            uses_tools=True,
            rulings=scorers.rulings,
            asks_meaning=scorers.asks_meaning,
            labels=LabelIndex(scorers.human_labels),
        )
        self._rate_names = {ERRORS, SCORE, SPREAD}
        self.cases: dict[str, Case] = {}  # each as it was last seen
        self._applied: set[str] = {WORDS}
        self._by_id: dict[str, str] = {}
        self._by_prompt: dict[str, str] = {}
        exact = criteria.change_level == OUTPUT.name
        self.fields = FieldSeries(as_written=exact)
        # A judge's verdict on whole replies settles what a field's text leaves undecided.
        is_settled = exact or scorers.rulings is not None
        self._cautious_fields = None if is_settled else FieldSeries(as_written=True)
        # Fields are parts of the answer, unless the user's own level or task says what that is.
        self._counts_fields = ANSWER in counted and reader.kind not in ("plugin", "sql")
        self._first_medians: dict[tuple[str, str], float] = {}  # by panel and case
        self._outcomes: dict[tuple[str, str], Outcomes] = defaultdict(Outcomes)  # by level and case
        self._undecided: set[str] = set()  # the levels and rates that have met anything undecided
        self.rows: dict[str, dict[Hashable, CaseSeries]] = {
            level.name: {} for level in self._levels
        }

    def add(self, check: int, run: Run) -> dict[str, CaseResult]:
        """Returns the cases that have a reply, each by the id that it first had."""
        named = dict(self._named(run))
        cases = {id_: result for id_, result in named.items() if result.replies}
        own_context = self._scorers.context(run)
        rates = [rate for rate in metric_names(run.info).rates if rate.compared]
        self._rate_names |= {rate.metric for rate in rates}
        for id_, result in cases.items():
            self.cases[id_] = result.case
            context = self.context.for_case(result.case, result.variants.values())
            for level in self._levels:
                if level.applies(result.variants.values(), own_context):
                    self._applied.add(level.name)
                self._count_outcomes(check, id_, result, level, context)
            if self._counts_fields and (scores := readable_scores(result)):
                middle = self._count_above_median(check, SCORE, id_, scores)
                self._count_above_median(check, SPREAD, id_, [abs(s - middle) for s in scores])
            if OUTPUT in self._levels:
                row = self._row(WORDS, id_, id_)
                row.checks[check] = len(result.replies), _words(row, result)
            for rate in rates:
                self._count_rate(check, id_, result, rate, run.info.reader)
        for series in (
            filter(None, (self.fields, self._cautious_fields)) if self._counts_fields else ()
        ):
            series.add(check, run, cases, self.context)
        for id_, result in named.items():
            if trials := len(result.trials):
                sums = {0: trials - len(result.replies), 1: len(result.replies)}
                self._row(ERRORS, id_, id_).checks[check] = trials, sums
        return cases

    def panels(self, checks: int, *, cautious: bool = False) -> list[Panel]:
        """Return the panels, most important first, leaving out any that repeats an earlier one.

        A change in the ordinary panels is proven. The `cautious` panels count undecided pairs as
        different and undecided replies as wrong, and are returned only where that matters.
        """
        found: list[Panel] = []
        for name, rows in self.rows.items():
            plain = name.removesuffix(CAUTIOUS)
            is_wanted = (name != plain and plain in self._undecided) if cautious else name == plain
            is_rate = plain in self._rate_names
            if is_wanted and rows and (is_rate or plain in self._applied):
                panel = _panel(name, list(rows.values()), checks, is_rate)
                if is_rate or not any(np.array_equal(panel.means, p.means) for p in found):
                    found.append(panel)
        varying = self.fields.varying
        if cautious:
            written = self._cautious_fields.varying if self._cautious_fields else {}
            varying = {
                name: rows
                for name, rows in written.items()
                if _values_in(rows) > _values_in(varying.get(name, {}))
            }
        return found + [
            _panel(name, list(rows.values()), checks, False)._replace(fields=len(varying))
            for name, rows in varying.items()
        ]

    def rows_of(self, panel: Panel) -> list[CaseSeries]:
        """Return the panel's cases, in the order in which it has them."""
        return list((self.fields.varying if panel.fields else self.rows)[panel.name].values())

    def undecided_shares(self, checks: Sequence[int]) -> dict[str, dict[str, float]]:
        """By level and case, the undecided share of the pairs of replies in these checks."""
        found = {}
        for name in (level.name for level in self._levels if level.name in self._applied):
            found[name] = {
                row.case_id: row.agreement(checks)
                - self.rows[name + CAUTIOUS][key].agreement(checks)
                for key, row in self.rows[name].items()
                if name in self._undecided and not row.checks.keys().isdisjoint(checks)
            }
        return found

    def _count_outcomes(
        self, check: int, case_id: str, result: CaseResult, level: Level, context: Context
    ) -> None:
        can_be_open = level.compare or level.source
        names = (level.name, level.name + CAUTIOUS) if can_be_open else (level.name,)
        rows = [self._row(name, case_id, case_id) for name in names]
        counts = [
            Counter({r.number(None, _EMPTY): result.empty} if result.empty else {}) for r in rows
        ]
        outcomes, judgement = self._outcomes[level.name, case_id], result.judgements.get(level.name)
        for position, (variant, count) in enumerate(result.ranked):
            # What the run's own judge found the same needs no second look.
            is_judged = judgement and judgement.judge and not judgement.labelled
            first = judgement.classes[position] if judgement and is_judged else None
            found = outcomes.of(
                variant if first is None else result.ranked[first][0], level, context
            )
            for row, sums, outcome in zip(rows, counts, found, strict=False):
                if outcome not in row.numbers:
                    label = (
                        level.label(variant) if outcome != UNUSABLE else f"no usable {level.noun}"
                    )
                    number = row.number(outcome, label)
                    row.examples |= {number: variant} if outcome != UNUSABLE else {}
                sums[row.numbers[outcome]] += count
        if outcomes.any_undecided:
            self._undecided.add(level.name)
        for row, sums in zip(rows, counts, strict=True):
            row.checks[check] = len(result.replies), sums

    def _count_rate(
        self, check: int, case_id: str, result: CaseResult, rate: Rate, reader: ReaderSettings
    ) -> None:
        # Another answer key is no change in the model.
        key = case_id, repr(result.case.expected) if rate is ACCURACY else None
        marks = [mark for mark in rate.values(result, reader, _UNDECIDED_MARK) if mark is not None]
        decided = [mark for mark in marks if mark != _UNDECIDED_MARK]
        if len(decided) < len(marks):
            self._undecided.add(rate.metric)
        passed = float(sum(decided))
        for name, size in ((rate.metric, len(decided)), (rate.metric + CAUTIOUS, len(marks))):
            if size:
                self._row(name, key, case_id).checks[check] = size, {0: passed, 1: size - passed}

    def _count_above_median(
        self, check: int, panel: str, case_id: str, values: Sequence[float]
    ) -> float:
        """Count the values above the first check's median, and return that. A tie counts a half.

        So a number that never repeats can still be seen to rise or fall.
        """
        middle = self._first_medians.setdefault((panel, case_id), median(values))
        above = sum((value > middle) + (value == middle) / 2 for value in values)
        self._row(panel, case_id, case_id).checks[check] = (
            len(values),
            {0: above, 1: len(values) - above},
        )
        return middle

    def _named(self, run: Run) -> Iterator[tuple[str, CaseResult]]:
        """By id, else by prompt, as a comparison pairs them."""
        taken = {self._by_id[r.case.id] for r in run.cases if r.case.id in self._by_id}
        free_prompt = len(run.cases) == 1 and run.info.settings.get("task", {}).get("prompt")
        yield from ((result.case.id, result) for result in run.forms)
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

    def _row(self, name: str, key: Hashable, case_id: str) -> CaseSeries:
        rows = self.rows.setdefault(name, {})
        return rows.get(key) or rows.setdefault(key, CaseSeries(case_id))


def _words(row: CaseSeries, result: CaseResult) -> dict[int, float]:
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


def _panel(name: str, rows: Sequence[CaseSeries], checks: int, is_rate: bool) -> Panel:
    features = max(2, *(len(row.labels) for row in rows))
    features = features if features <= _OWN_FEATURES else _OWN_FEATURES + _SHARED_FEATURES
    means = np.zeros((checks, len(rows), features), np.float32)
    replies = np.zeros((checks, len(rows)))
    for place, row in enumerate(rows):
        for check, (count, sums) in row.checks.items():
            replies[check, place] = count
            folded = sums if name == WORDS else _folded(sums)
            means[check, place, list(folded)] = [value / count for value in folded.values()]
    return Panel(name, means, replies, is_rate=is_rate)


@lru_cache(maxsize=2**16)
def _hashed(outcome: int) -> tuple[int, int]:
    return divmod(blake2b(b"%d" % outcome).digest()[0] % (2 * _SHARED_FEATURES), 2)


def _values_in(rows: Mapping[str, CaseSeries]) -> int:
    return sum(len(row.labels) for row in rows.values())
