"""`gate.stop_early`: makes a run's calls a round at a time, until its gates are settled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftlab.bundle.reader import Plan
from driftlab.core.records import CaseResult, Run, Trial
from driftlab.runner.schedule import Call
from driftlab.scoring.judging import consecutive_pair_verdicts, with_checks
from driftlab.scoring.scorers import Scorers
from driftlab.stats.counting.metric_names import metric_names
from driftlab.stats.counting.sequential import (
    SequentialTest,
    checkpoints,
    gate_checks,
    of_pairs,
    of_replies,
)
from driftlab.tasks.reader import ReplyChecker, read_outputs


class EarlyStopping:
    """Receives each trial, and gives out no further round once the gates are settled."""

    def __init__(self, plan: Plan, check: ReplyChecker | None, scorers: Scorers) -> None:
        self._plan, self._check, self._scorers = plan, check, scorers
        self._checks = gate_checks(plan.info, list(plan.cases.values()))
        self._unread: dict[int, list[Trial]] = defaultdict(list)  # by repeat
        self._results = {id_: CaseResult(case, None, ()) for id_, case in plan.cases.items()}
        self.made = 0

    def on_trial(self, trial: Trial) -> None:
        self._unread[trial.repeat].append(trial)

    def batches(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        """Yield the remaining `calls` in rounds. Trials from before a resume count too."""
        test, left = SequentialTest(self._checks), list(reversed(calls))
        for rounds in checkpoints(self._plan.info):
            batch = []
            while left and left[-1].repeat < rounds:
                batch.append(left.pop())
            yield batch
            trials = [t for repeat in range(self.made, rounds) for t in self._unread.pop(repeat)]
            self.made = rounds
            if any(trial.reply is None for trial in trials):
                return  # no later round can be counted until that one is whole
            self._count(trials, test)
            if test.settled:
                return

    def _count(self, trials: Sequence[Trial], test: SequentialTest) -> None:
        info, metrics = self._plan.info, {check.metric for check in self._checks}
        for result in self._plan.with_trials(trials).cases:
            # The last trial of the round before may still lack the other half of its pair.
            before = self._results[result.case.id]
            waiting = tuple(trial for trial in before.trials[-1:] if trial.repeat % 2 == 0)
            unread = replace(result, trials=waiting + result.trials)
            run = read_outputs(Run(info, (unread,)), self._check)
            context = self._scorers.context(run).for_case(result.case)
            self._results[result.case.id] = read = with_checks(run.cases[0], self._scorers, context)
            for level in (level for level in context.levels if level.metric in metrics):
                test.add(
                    level.metric,
                    result.case.id,
                    of_pairs(consecutive_pair_verdicts(level, read, context)),
                )
            for rate in (rate for rate in metric_names(info).rates if rate.metric in metrics):
                test.add(rate.metric, result.case.id, of_replies(rate, read, result.trials))
