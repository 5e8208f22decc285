"""The settings of a rescoring: what the user gives, over how the run was scored."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from driftlab.config.compose import compose, with_judge, with_overrides
from driftlab.config.project import project_configs
from driftlab.config.task_settings import DECISION_KEYS
from driftlab.core.records import RunInfo
from driftlab.core.settings import Functions
from driftlab.scoring.judging import recorded_levels
from driftlab.workflows.run.jobs import recorded_config
from driftlab.workflows.run.scorers import SCORING_KEYS
from driftlab.workflows.stored.corrected_cases import FILE_KEYS

# A bundle may be a stranger's, so it names no judge to call, no key, and no file to write.
_INHERITED = (
    *("tolerance_pct", "locale", "change_level", "allow_missing_cases", "segment_by"),
    *("baseline", "baseline_key"),
)
_NOT_INHERITED_GATES = ("junit", "markdown", "stop_early")
JUDGE_KINDS = ("judge_model", "judge_provider")
_JUDGE = (*JUDGE_KINDS, "judge_span_model", "judge_criteria")
_RECORDED = (*_INHERITED, "gate", "levels", "checks", "output_dir", "sign_key", "tracking")
SETTINGS = (
    *("labels", "reviewer", *DECISION_KEYS, "task.tools", *(f"task.{key}" for key in FILE_KEYS)),
    *(*_INHERITED, "gate.", "output_dir", "sign_key", "semantic_model", "tracking.", *SCORING_KEYS),
)
# Each of these pairs says where one thing is, so giving either replaces both.
_ALTERNATIVES = (("decision_field", "decision_pattern"), ("score_field", "score_pattern"))


class RescoringSettings:
    """`whole` names the recorded levels and checks too, and `to_load` only those given now."""

    def __init__(
        self, info: RunInfo, overrides: Sequence[str], levels: Functions, checks: Functions
    ) -> None:
        self._info = info
        self.given = {override.partition("=")[0].lstrip("+") for override in overrides}
        self.given |= {f"levels.{name}" for name in levels} | {f"checks.{name}" for name in checks}
        stored = self._inherited()
        for section, functions in (("levels", levels), ("checks", checks)):
            stored[section] |= functions
        judge = [o for o in overrides if o.lstrip("+").startswith("judge_provider")]
        settings = with_overrides(stored, [o for o in overrides if o not in judge])
        self.whole = with_judge(settings, judge, project_configs())
        own = {
            section: {
                name: function
                for name, function in getattr(self.whole, section).items()
                if f"{section}.{name}" in self.given
            }
            for section in ("levels", "checks")
        }
        self.to_load = self.whole.model_copy(update=own)

    @property
    def keeps_its_judge(self) -> bool:
        return self.given.isdisjoint(_JUDGE)

    def config(self) -> dict[str, Any]:
        """Return the run's own configuration, with these settings for its scoring."""
        info, new = self._info, recorded_config(self.whole)
        names = (*_RECORDED, *(() if self.keeps_its_judge else _JUDGE))
        names += ("semantic_model",) * bool(self.whole.semantic_model)
        config = {**info.config, **{name: new[name] for name in names}}
        config["gate"] |= {"stop_early": bool(info.stopping)}
        if info.settings:
            keys = (key.removeprefix("task.") for key in self.given if key.startswith("task."))
            config["task"] = {**config["task"], **{key: new["task"][key] for key in keys}}
        return config

    def _inherited(self) -> dict[str, Any]:
        info, defaults = self._info, compose([]).jobs[0].model_dump()
        decisions = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(info.reader.decisions).items()
        }
        for names in _ALTERNATIVES:
            if any(f"task.{name}" in self.given for name in names):
                decisions |= dict.fromkeys(names)
        gate = {
            k: v for k, v in info.config.get("gate", {}).items() if k not in _NOT_INHERITED_GATES
        }
        experiment = info.config.get("tracking", {}).get("experiment")
        return {name: info.config[name] for name in _INHERITED if name in info.config} | {
            "task": defaults["task"] | decisions,
            "gate": defaults["gate"] | gate,
            "levels": recorded_levels(info),
            "checks": dict(info.checks),
            "tracking": defaults["tracking"] | {"experiment": experiment},
        }
