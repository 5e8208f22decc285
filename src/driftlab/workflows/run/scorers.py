"""Loads the user's levels, checks and judge from their settings, before any call is made."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.functions import find_function
from driftlab.core.records import Case, CaseResult, JudgeInfo, Run, cost_usd
from driftlab.core.settings import GivenFunction, Settings
from driftlab.runner.budget import Budget
from driftlab.runner.pacing import CallAllowance
from driftlab.scoring.chat_judge import ChatJudge
from driftlab.scoring.judges import Judge, Rulings
from driftlab.scoring.scorers import Scorers
from driftlab.scoring.user_functions import UserFunction, case_columns
from driftlab.workflows.run.judge_calls import JudgeCalls, JudgeModel

# The settings that every command which scores replies takes.
SCORING_KEYS = (
    *("levels.", "checks.", "locale", "judge_model", "judge_span_model", "judge_criteria"),
    *("judge_provider", "judge_provider.", "concurrency", "max_calls", "max_cost_usd", "retry."),
    "requests_per_minute",
)


@dataclass(frozen=True)
class ActiveScorers:
    """A command's scorers while they are in use, with the chat judge's open connection."""

    scorers: Scorers
    calls: JudgeCalls | None = None
    notes: tuple[str, ...] = ()

    def with_judge_records(self, run: Run) -> Run:
        """Add all of the judge's calls and rulings to `run`, including those on its baseline."""
        if not (rulings := self.scorers.rulings):
            return run
        if self.calls:
            self.calls.log.close()

        def with_rulings(result: CaseResult) -> CaseResult:
            own = (ruling for ruling in result.rulings if ruling.judge != rulings.name)
            return replace(result, rulings=(*own, *rulings.used_in(result.case)))

        calls = tuple(self.calls.log.calls) if self.calls else ()
        return replace(run, judge_calls=calls).with_results(map(with_rulings, run.cases_and_forms))

    def judge_usage(self) -> dict[str, Any] | None:
        """Return the judge's name, calls and cost, for a command that seals no bundle."""
        if not self.scorers.rulings:
            return None
        usage: dict[str, Any] = {"name": self.scorers.rulings.name}
        if self.calls:
            calls, price = self.calls.log.calls, self.calls.price
            cost = cost_usd(price, (call.exchange for call in calls)) if calls else 0.0
            log = str(self.calls.log.path) if calls else None
            usage |= {"calls": len(calls), "cost_usd": cost, "log": log}
        return usage

    def warnings(self) -> list[str]:
        stopped = self.calls and self.calls.stopped
        judge = [f"The judge stopped, so what it had not seen is undecided. {stopped}"] * bool(
            stopped
        )
        return [*self.notes, *judge, *self.scorers.failures()]


@dataclass(frozen=True)
class LoadedScorers:
    """The user's levels, checks and judge, loaded and validated."""

    settings: Settings
    levels: dict[str, UserFunction] = field(default_factory=dict)
    checks: dict[str, UserFunction] = field(default_factory=dict)
    local_judge: Judge | None = None
    chat_model: JudgeModel | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, *, has_rulings: bool = False) -> "LoadedScorers":
        """With `has_rulings`, a stored judge's verdicts serve where the settings need a judge."""
        if not has_rulings:
            require_a_judge_if_needed(settings)
        local_judge, notes = _local_judge(settings) if settings.judge_model else (None, ())
        chat_model = JudgeModel.of(settings) if settings.judge_provider else None
        if chat_model:
            chat_model.check()
        functions = load_user_functions(settings)
        levels, checks = (
            {f.name: f for f in functions if f.section == s} for s in ("levels", "checks")
        )
        return cls(settings, levels, checks, local_judge, chat_model, notes)

    @property
    def judge_info(self) -> JudgeInfo | None:
        if self.chat_model:
            return self.chat_model.info
        return JudgeInfo(self.local_judge.name) if self.local_judge else None

    @property
    def has_any(self) -> bool:
        return bool(self.levels or self.checks or self.judge_info)

    def require_fillable(self, cases: Iterable[Case]) -> None:
        require_fillable([*self.levels.values(), *self.checks.values()], cases)

    @contextmanager
    def in_use(
        self,
        log: Path,
        spare_calls: CallAllowance | None = None,
        budget: Budget | None = None,
        *,
        resumable: bool = False,
    ) -> Iterator[ActiveScorers]:
        """Open the scorers. A chat judge's calls go to `log`, and none there is made again."""
        settings = self.settings
        gated = (settings.gate.model_extra or {}).get("min_meaning_agreement") is not None
        # A local judge costs nothing, so it compares meanings even where no gate needs them.
        asks_meaning = gated or settings.change_level == "meaning" or not self.chat_model
        scorers = Scorers(self.levels, self.checks, asks_meaning=asks_meaning)
        if not self.chat_model:
            judge = self.local_judge
            yield ActiveScorers(
                replace(scorers, rulings=Rulings(judge.name, judge) if judge else None),
                None,
                self.notes,
            )
            return
        if budget is None and settings.max_cost_usd is not None:
            budget = Budget(settings.max_cost_usd)
        spare_calls = spare_calls or CallAllowance(settings.max_calls)
        with JudgeCalls(self.chat_model, log, spare_calls, budget, resumable=resumable) as calls:
            judge = ChatJudge(self.chat_model.info.name, settings.judge_criteria, calls.make)
            rulings = Rulings(judge.name, judge)
            yield ActiveScorers(
                replace(scorers, rulings=rulings, threads=settings.concurrency), calls
            )


def judge_log_path(settings: Settings, command_id: str) -> Path:
    """Where a command that seals no bundle records its judge's calls."""
    return Path(settings.output_dir, f"judge_{command_id}.jsonl")


def load_user_functions(settings: Settings) -> list[UserFunction]:
    """The user's levels and checks."""
    found = []
    for section in ("levels", "checks"):
        for name, given in getattr(settings, section).items():
            is_given = isinstance(given, GivenFunction)
            function = given.function if is_given else find_function(given, f"{section}.{name}")
            found.append(UserFunction(section, name, str(given), function))
    return found


def columns_of(functions: Iterable[UserFunction]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for function in functions for name in function.columns))


def require_fillable(functions: Sequence[UserFunction], cases: Iterable[Case]) -> None:
    columns = sorted({name for case in cases for name in case_columns(case)}) if functions else []
    for function in functions:
        function.require_fillable(columns)


def require_a_judge_if_needed(settings: Settings) -> None:
    if settings.judge_criteria and not settings.judge_provider:
        raise DriftlabError("judge_criteria is for a chat model as judge. Set judge_provider too.")
    gated = (settings.gate.model_extra or {}).get("min_meaning_agreement")
    if (gated or settings.change_level == "meaning") and not settings.has_judge:
        setting = "gate.min_meaning_agreement" if gated else "change_level=meaning"
        raise DriftlabError(
            f"{setting} needs a judge. Set judge_provider, or judge_model, as in "
            "judge_model=cross-encoder/nli-deberta-v3-base."
        )


def _local_judge(settings: Settings) -> tuple[Judge, tuple[str, ...]]:
    from driftlab.scoring.local_judge import LocalJudge
    from driftlab.scoring.local_models import load_entailment_model, load_span_model

    entailment = load_entailment_model(str(settings.judge_model))
    try:
        spans = load_span_model(settings.judge_span_model) if settings.judge_span_model else None
    except DriftlabError as error:  # a machine with judge_model in a folder may reach no hub
        note = f"The judge has no judge_span_model, so it leaves more answers undecided. {error}"
        return LocalJudge(entailment, None), (note,)
    return LocalJudge(entailment, spans), ()
