"""What the user brings to scoring: their own levels and checks, and a judge."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from driftlab.core.human_labels import LabelIndex, of_several_runs
from driftlab.core.phrases import count_of
from driftlab.core.records import HumanLabel, Run
from driftlab.scoring.judges import Rulings
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import with_own_levels
from driftlab.scoring.user_functions import UserFunction

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Scorers:
    """The user's levels, checks and judge. With none, the rules and recorded rulings decide."""

    own_levels: Mapping[str, UserFunction] = field(default_factory=dict)
    checks: Mapping[str, UserFunction] = field(default_factory=dict)
    rulings: Rulings | None = None  # of a judge that can be asked
    asks_meaning: bool = False
    threads: int = 1  # cases that the judge works on at once
    human_labels: tuple[HumanLabel, ...] = ()  # of all the runs compared, in place of their own

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return with_own_levels(self.own_levels)

    def context(self, *runs: Run) -> Context:
        """The context for pairs of outputs from any of these runs, which were read alike."""
        variants = [
            v for run in runs for result in run.cases_and_forms for v in result.variants.values()
        ]
        own_labels = (label for run in runs for label in run.human_labels)
        return Context(
            runs[0].info.tolerance_pct,
            runs[-1].info.reader,
            self.levels,
            uses_tools=any(run.info.reader.tools for run in runs)
            or any(v.output.actions for v in variants),
            tools_may_write=any(v.writes or v.could_write for v in variants),
            reads_facts=any(run.info.reader.kind != "plugin" for run in runs)
            or any(v.answer.figures or v.answer.citations or v.answer.result for v in variants),
            rulings=self._rulings(runs),
            asks_meaning=self.asks_meaning,
            labels=LabelIndex(self.human_labels or of_several_runs(own_labels)),
        )

    def for_each(self, work: Callable[[T], R], cases: Iterable[T]) -> list[R]:
        """Do `work` for each case, several at once where that means waiting for a judge."""
        if self.threads == 1:
            return list(map(work, cases))
        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(pool.map(work, cases))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def failures(self) -> Iterator[str]:
        """A warning for each of the user's functions that raised, with its first traceback."""
        for function in (*self.own_levels.values(), *self.checks.values()):
            if function.first_failure:
                yield (
                    f"{function.setting} failed in {count_of(function.failures, 'call')}, and "
                    f"those results are undecided. The first failure:\n{function.first_failure}"
                )

    def _rulings(self, runs: Iterable[Run]) -> Rulings | None:
        """Without a judge to ask, stored rulings count only if one judge made those of every run.

        Otherwise a run that was judged would differ from one that was not.
        """
        names = {run.info.judge and run.info.judge.name for run in runs}
        name = names.pop() if len(names) == 1 else None
        rulings = self.rulings or (Rulings(name) if name else None)
        if rulings:
            rulings.remember(result for run in runs for result in run.cases_and_forms)
        return rulings


RULES_ONLY = Scorers()
