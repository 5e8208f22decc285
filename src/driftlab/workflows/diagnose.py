"""`driftlab diagnose`: small controlled experiments, each an ordinary run, under one parent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.config.compose import compose
from driftlab.config.project import with_project_defaults
from driftlab.config.validation import with_changes
from driftlab.core.errors import DriftlabError, UnfinishedError
from driftlab.core.phrases import count_of
from driftlab.core.records import MODEL_CALL, Case, Run
from driftlab.reports.commands import rerun_command
from driftlab.reports.report import diagnosis_report
from driftlab.reports.results.diagnosis import WHY_UNTESTED, advice, finding_result
from driftlab.reports.terminal import dry_run_text
from driftlab.reports.wording.run_names import run_name
from driftlab.runner.budget import Budget
from driftlab.stats.counting.doubts import find_doubt
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.stats.diagnosis.causes import Causes, find_causes
from driftlab.stats.diagnosis.design import FILLER, PROBE, Design, design_for
from driftlab.stats.diagnosis.observations import Condition
from driftlab.stats.diagnosis.remedies import pooled_agreement, remedy_settings, server_kind
from driftlab.tracking.entries import diagnosis_entry
from driftlab.tracking.messages import RunRef
from driftlab.workflows.run.costs import budgets
from driftlab.workflows.run.execute import JobContext, execute
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.jobs import Job, recorded_config
from driftlab.workflows.run.outcome import Observer, Outcome, reporting_view_errors
from driftlab.workflows.run.outputs import save_report
from driftlab.workflows.run.perturbing import unperturbed
from driftlab.workflows.run.planning import plan_job, vary_job
from driftlab.workflows.run.provider_setup import build_provider
from driftlab.workflows.run.session import Session
from driftlab.workflows.stored.sealed import load_sealed

_DEFAULT_LOAD = 8
_TOP_TOKENS = 2


def diagnose(
    overrides: Sequence[str] = (),
    *,
    config_dir: str | Path | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run small controlled experiments to find why replies differ, and what makes it stop.

    Args:
        overrides: The settings of `run`, such as "provider=ollama".
        config_dir: A folder of your own config groups.
        observer: Receives notes and progress.

    Returns:
        The object that `driftlab diagnose --json` prints. Each of its `findings` has a `cause`, its
        `evidence`, a `remedy` and what was `tried`. `hidden` has effects that only moved
        log-probabilities, `untested` what the provider did not allow, and `smallest_effect` how
        faint a cause the budget would find four times in five.

    Example:
        driftlab.diagnose(["provider=ollama", "diagnose.budget=400"])["findings"]
    """
    with Session(observer) as session:
        overrides, config_dir = with_project_defaults(overrides, config_dir, session.observer.note)
        composition = compose(overrides, config_dir=config_dir)
        if composition.is_sweep:
            raise DriftlabError("`diagnose` takes one set of settings, not a sweep. Choose one.")
        job = plan_job(unperturbed(composition.jobs[0]))
        job = replace(job, cases=tuple(case for case in job.cases if not case.form))
        settings = job.settings
        if job.prepared.subject != MODEL_CALL:
            raise DriftlabError(
                f"`diagnose` varies how a model is called, which your {job.prepared.subject.kind} "
                "decides for itself. Diagnose the model behind it, with its provider."
            )
        limits = (settings.diagnose.budget, settings.max_calls)
        design = design_for(min(limit for limit in limits if limit is not None), len(job.cases))
        size = f"at most {design.calls} calls, on {count_of(design.cases, 'case')}"
        if settings.dry_run:
            requests = dict(list(job.prepared.requests.items())[: design.cases])
            session.observer.show(dry_run_text([(job.labels, job.prepared.not_sent, requests)]))
            session.observer.note(f"Dry run: a diagnosis would make {size}. Nothing was sent.")
            return {}
        provider = build_provider(settings)
        provider.check()
        if job.max_steps or any(case.turns for case in job.cases):
            session.observer.note("A diagnosis makes only the first call of each trial.")
        RunFinisher.of(settings, None)
        (budget,) = budgets([job])
        if settings.diagnose.unload and not provider.can_unload:
            raise DriftlabError(f"{provider.name} cannot unload its model. Remove diagnose.unload.")
        retries = "" if settings.max_calls else ", plus any retries"
        session.observer.note(f"Call budget: {size}{retries}.")
        if settings.baseline or any(settings.gate.model_dump().values()):
            session.observer.note("A diagnosis has no gate or baseline: those apply to `run`.")

        diagnosis_id, name = layout.new_id("diagnosis"), f"diagnosis · {run_name(job.labels)}"
        with session.parent(settings.tracking, diagnosis_id, name, "diagnosis") as (parent, ref):
            result = _Diagnosis(job, design, parent, session, budget).execute()
        path = None
        with reporting_view_errors("the diagnosis's report", session.observer):
            report = diagnosis_report(result)
            session.log(ref, lambda: diagnosis_entry(result, report))
            path = str(save_report(settings.output_dir, diagnosis_id, report))
        return result | {"report": path}


@dataclass
class _Diagnosis:
    job: Job
    design: Design
    parent: RunRef
    session: Session
    budget: Budget | None
    # Changes to the user's settings that every experiment shares.
    common: dict[str, Any] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    calls: int = 0
    retries: int = 0

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.job.cases[: self.design.cases]

    @property
    def load(self) -> int:
        asked = self.job.settings.concurrency
        return asked if asked > 1 else _DEFAULT_LOAD

    def execute(self) -> dict[str, Any]:
        design = self.design
        gates = (
            name
            for name in self.job.settings.gate.model_dump()
            if name.startswith(("min_", "max_", "junit"))
        )
        no_gate: dict[str, Any] = {f"gate.{name}": None for name in gates} | {
            "gate.stop_early": False
        }
        self.common = no_gate | {"baseline": None, "warmup": 0, "unload": False, "concurrency": 1}
        self.common |= {"segment_by": None}
        self.common |= {"order": "interleaved"} | self._logprobs_if_offered()
        alone = self._experiment("alone", {"repeats": design.alone, "order": "paired"})
        experiments: dict[Condition, Run] = {"alone": alone}
        if switch := self._cache_switch(alone):
            experiments["cold"] = self._experiment("cache off", {"repeats": design.cold, **switch})
        repeats = design.load if switch else design.load_without_cold
        loaded = {"repeats": repeats, "concurrency": self.load}
        experiments["load"] = self._experiment("under load", loaded, FILLER)
        causes = find_causes(experiments)
        tried = self._try_remedies(causes, experiments)
        return self._result(causes, tried, alone)

    def _logprobs_if_offered(self) -> dict[str, Any]:
        """Test for log-probabilities with a prompt of our own, so no case enters a prompt cache."""
        settings = self.job.settings
        if settings.logprobs or "logprobs" in build_provider(settings).unsupported:
            return {}
        try:
            asking = {"logprobs": _TOP_TOKENS}
            probe = self._experiment(
                "log-probability probe", {"repeats": 2, **asking}, [PROBE], with_cases=False
            )
        except DriftlabError:
            if "log-probability probe" in self.outcomes:
                raise
            return {}  # this provider refuses the setting before any call
        return asking if any(t.reply and t.reply.tokens for t in probe.trials) else {}

    def _cache_switch(self, alone: Run) -> dict[str, Any]:
        if self.job.settings.diagnose.unload:
            return {"unload": True}
        return {"provider.params.cache_prompt": False} if server_kind(alone) == "llama.cpp" else {}

    def _experiment(
        self,
        name: str,
        changes: Mapping[str, Any],
        filler: Sequence[Case] = (),
        *,
        with_cases: bool = True,
    ) -> Run:
        settings = with_changes(self.job.settings, self.common | dict(changes))
        cases = [*self.cases, *filler] if with_cases else filler
        job = vary_job(self.job, settings, cases)
        job = replace(job, filler=frozenset(case.id for case in filler))
        cap = settings.max_calls
        spare = None if cap is None else max(0, cap - self.design.calls - self.retries)
        place = JobContext(
            self.parent, f"{name} · {run_name(job.labels)}", spare_calls=spare, budget=self.budget
        )
        outcome = execute(job, place, self.session)
        self.outcomes[name] = outcome
        if outcome.summary is None or outcome.bundle is None:
            kind = UnfinishedError if outcome.exit_code == 3 else DriftlabError
            raise kind((outcome.error or "").partition(" To finish this run")[0])
        run = load_sealed(outcome.bundle)[0]
        retries = sum(len(trial.exchange.attempts) - 1 for trial in run.trials)
        self.calls, self.retries = self.calls + job.calls + retries, self.retries + retries
        return run

    def _try_remedies(
        self, causes: Causes, experiments: Mapping[Condition, Run]
    ) -> dict[str, list[dict[str, Any]]]:
        """Apply every remedy that a setting can give, all at once, and measure again."""
        alone = experiments["alone"]
        fixes = {f.cause: fix for f in causes.findings if (fix := remedy_settings(f.cause, alone))}
        attempts = [(list(fixes), {k: v for fix in fixes.values() for k, v in fix.items()})]
        if "concurrency" in fixes and alone.info.backend.get("dtype", "float32") != "float32":
            wider = {"provider.dtype": "float32", "concurrency": self.load}
            attempts.append((["concurrency"], attempts[0][1] | wider))
        ids = [case.id for case in self.cases]
        tried: dict[str, list[dict[str, Any]]] = {cause: [] for cause in fixes}
        for number, (addressed, changes) in enumerate(attempts if fixes else (), 1):
            loaded = changes.get("concurrency", 1) > 1
            rounds = self.design.remedy_calls // len(attempts) // (len(ids) + loaded * len(FILLER))
            if (repeats := rounds - changes.get("warmup", 0)) < 2:
                continue
            run = self._experiment(
                f"remedy {number}", {"repeats": repeats, **changes}, FILLER if loaded else ()
            )
            after, doubt = pooled_agreement([run], ids), find_doubt(run, replayed_trials(run))
            for cause in addressed:
                before = pooled_agreement(
                    [experiments["load" if cause == "concurrency" else "alone"]], ids
                )
                if before == 1:  # steady in itself, but unlike the other experiments
                    before = pooled_agreement(list(experiments.values()), ids)
                tried[cause].append(
                    {
                        "settings": changes,
                        "agreement_before": before,
                        "agreement_after": after,
                        "replies_after": repeats * len(ids),
                        "confirmed": doubt is None and after == 1,
                        "run_id": run.info.id,
                    }
                )
        return tried

    def _result(
        self, causes: Causes, tried: Mapping[str, list[dict[str, Any]]], alone: Run
    ) -> dict[str, Any]:
        experiments = [
            {
                "name": name,
                "run_id": outcome.run_id,
                "bundle": outcome.bundle and str(outcome.bundle),
                "verdict": outcome.verdict,
                "agreement": outcome.summary and outcome.summary["metrics"]["agreement"],
                "trials": outcome.summary and outcome.summary["trials"],
                "peak_in_flight": outcome.summary and outcome.summary["peak_in_flight"],
            }
            for name, outcome in self.outcomes.items()
        ]
        main = [
            o for name, o in self.outcomes.items() if name in ("alone", "cache off", "under load")
        ]
        summaries = [outcome.summary for outcome in main if outcome.summary]
        costs = [
            o.summary["metrics"]["cost_usd"] if o.summary else None for o in self.outcomes.values()
        ]
        ids = {case.id for case in self.cases}
        verdicts = ["drift" if causes.findings else "no_drift_observed"]
        verdicts += ["incomplete" for summary in summaries if summary["trials"]["failed"]]
        verdicts += [
            "not_measurable"
            for s in summaries
            for c in s["cases"]
            if c["unmeasurable"] and c["id"] in ids
        ]
        warnings = list(summaries[0]["warnings"])
        warnings += [
            f"In another experiment: {s['warnings'][0]}"
            for s in summaries[1:]
            if s["trials"]["failed"]
        ]
        if len(ids) < len(self.job.cases):
            warnings.append(
                f"Only the first {len(ids)} of {len(self.job.cases)} cases were diagnosed. "
                "Raise diagnose.budget by 50 for each further case."
            )
        return {
            "findings": [
                finding_result(f, alone.info.labels)
                | {"remedy": advice(f.cause, alone), "tried": tried.get(f.cause, [])}
                for f in causes.findings
            ],
            "verdict": worst_verdict(verdicts),
            "hidden": [finding_result(finding, alone.info.labels) for finding in causes.hidden],
            "untested": {cause: WHY_UNTESTED[cause] for cause in causes.untested},
            "smallest_effect": causes.smallest_effect,
            "labels": {
                k: v for k, v in alone.info.labels.items() if k not in ("repeats", "concurrency")
            },
            "cases": [case.id for case in self.cases],
            "budget": self.design.calls,
            "calls": self.calls,
            "cost_usd": None if None in costs else sum(filter(None, costs)),
            "experiments": experiments,
            "warnings": warnings,
            "command": rerun_command(recorded_config(self.job.settings), "diagnose"),
        }
