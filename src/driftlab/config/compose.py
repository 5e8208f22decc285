"""Turns command-line overrides into the validated settings of each job.

Every job is composed before any of them runs, so that a sweep can be counted and rejected as a
whole.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from driftlab.config.hydra_internals import create_loader
from driftlab.config.loading import CONFIG_GROUPS, load_config, readable_errors, with_plus_prefix
from driftlab.config.placeholders import Placeholders
from driftlab.config.project import project_configs
from driftlab.config.sweep import expand_sweep, job_configs, reject_sweeps
from driftlab.config.validation import judge_error_names, to_settings, with_changes
from driftlab.core import resources
from driftlab.core.errors import DriftlabError
from driftlab.core.settings import Functions, Settings

_PLAIN_NAME = re.compile(r"[\w.:-]+")
_JUDGE_KEY = re.compile(r"\A(\+{0,2})judge_provider(?=[.=])")
# With fewer jobs left than this, planning them is quick and gives the error an exact count.
_FEW_JOBS = 24


@dataclass(frozen=True)
class Launcher:
    """A Hydra launcher such as joblib or Ray, with the config that selected it."""

    name: str
    loader: ConfigLoader
    config: DictConfig


@dataclass(frozen=True)
class Composition:
    """The jobs that a command asks for, and how to launch them."""

    jobs: tuple[Settings, ...]
    is_sweep: bool
    preset: str | None  # the name of the chosen experiment config
    launcher: Launcher | None  # None runs the jobs one after another


def compose(
    overrides: Sequence[str],
    *,
    sweep: bool = False,
    config_dir: str | Path | None = None,
    levels: Functions | None = None,
    checks: Functions | None = None,
) -> Composition:
    """Return the jobs that Hydra overrides describe. Several jobs need `sweep=True`.

    `config_dir` is a folder of the user's own config groups, which is searched before the shipped
    ones. `levels` and `checks` are scoring functions passed from Python.

    >>> [job.seed for job in compose(["task=sql", "seed=1,2"], sweep=True).jobs]
    [1, 2]
    """
    if isinstance(overrides, str):
        raise DriftlabError('Give the overrides as a list, such as ["task=sql", "repeats=3"].')
    judges = [override for override in overrides if _JUDGE_KEY.match(override)]
    functions = {"levels": dict(levels or {}), "checks": dict(checks or {})}
    composition = _compose([o for o in overrides if o not in judges], sweep, config_dir, functions)
    if not (judges or any(job.judge_provider for job in composition.jobs)):
        return composition
    jobs = (with_judge(job, judges, config_dir or project_configs()) for job in composition.jobs)
    return replace(composition, jobs=tuple(jobs))


def with_judge(
    settings: Settings, overrides: Sequence[str] = (), config_dir: str | Path | None = None
) -> Settings:
    """Return `settings` with `judge_provider` composed from the `provider` config group."""
    given = settings.judge_provider
    keys = dict(given) if isinstance(given, dict) else {"name": given}
    as_provider = [_JUDGE_KEY.sub(r"\1provider", override) for override in overrides]
    chosen = [o.partition("=")[2] for o in as_provider if o.lstrip("+").startswith("provider=")]
    name, own = keys.pop("name", None), [o for o in as_provider if o.lstrip("+")[8:9] == "."]
    if chosen:
        name, keys = chosen[-1], keys if chosen[-1] == name else {}
    if name == "null" or not (name or keys or own):
        return with_changes(settings, {"judge_provider": None})
    if not name:
        raise DriftlabError("The judge has settings, but no provider. Add judge_provider=NAME.")
    own = [re.sub(r"\A\+*(?=provider\.max_tokens=)", "++", override) for override in own]
    overridden = {o.lstrip("+").partition("=")[0].split(".")[1] for o in own}
    # The keys that `settings` already has are merged in below, so Hydra gets null for them and does
    # not report them missing. A simple name is passed as it is, since another key may refer to it.
    already_set = [
        f"++provider.{key}={repr(value) if _PLAIN_NAME.fullmatch(str(value)) else 'null'}"
        for key, value in keys.items()
        if key.isidentifier() and key not in overridden
    ]
    with judge_error_names():
        composed = _compose([f"provider={name}", *already_set, *own], False, config_dir, {})
    provider = composed.jobs[0].provider
    provider = provider | {key: value for key, value in keys.items() if key not in overridden}
    return with_changes(settings, {"judge_provider": provider})


def _compose(
    overrides: Sequence[str],
    sweep: bool,
    config_dir: str | Path | None,
    functions: Mapping[str, Functions],
) -> Composition:
    user_dir = Path(config_dir) if config_dir else None
    if user_dir and not user_dir.is_dir():
        raise DriftlabError(f"--config-dir {user_dir} is not a folder. Check the path.")
    loader = create_loader(resources.CONF, user_dir)
    placeholders = Placeholders()
    with placeholders.original_keys_in_errors():
        arguments = [
            placeholders.hide(with_plus_prefix(override), sweep=sweep) for override in overrides
        ]
        base = load_config(loader, arguments, RunMode.MULTIRUN)
        hydra = base.hydra
        if not sweep and hydra.mode == RunMode.MULTIRUN:
            return _compose(overrides, True, config_dir, functions)
        if not hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise DriftlabError("Only Hydra's basic sweeper is supported. Remove hydra/sweeper=.")
        grid = expand_sweep(loader, base, placeholders, sweep)
        jobs: list[Settings] = []
        calls = 0
        for config in job_configs(loader, grid) if grid else [base]:
            jobs.append(job := _settings(config, placeholders, functions))
            calls += job.repeats + job.warmup
            refuse_oversized_sweep(calls, job.max_calls, len(grid) - len(jobs))
    # The launcher is named after its class, since a user's launcher config may have any name.
    launcher = hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()
    return Composition(
        jobs=tuple(jobs),
        is_sweep=sweep,
        preset=hydra.runtime.choices.get("experiment"),
        launcher=Launcher(launcher, loader, base) if sweep and launcher != "basic" else None,
    )


def with_overrides(stored: Mapping[str, Any], overrides: Sequence[str]) -> Settings:
    """Apply `key=value` overrides to a bundle's settings. Missing settings take their defaults."""
    placeholders = Placeholders()
    with placeholders.original_keys_in_errors(), readable_errors():
        parsed = OverridesParser.create().parse_overrides(
            [placeholders.hide(override, sweep=False) for override in overrides]
        )
        reject_sweeps(parsed)
    values = to_settings(compose([]).jobs[0].model_dump() | dict(stored)).model_dump()
    changes = {override.key_or_group: override.value() for override in parsed}
    values |= {
        key: changes.pop(key) for key in list(changes) if placeholders.restore_keys(key) != key
    }
    placeholders.apply_open_sections(values)
    return with_changes(to_settings(placeholders.restore(values)), placeholders.restore(changes))


def refuse_oversized_sweep(calls: int, cap: int | None, unplanned: int) -> None:
    """Raise as soon as a long sweep must exceed `max_calls`, without planning its other jobs."""
    fewest = calls + 2 * unplanned
    if cap is not None and fewest > cap and unplanned >= _FEW_JOBS:
        raise DriftlabError(
            f"This needs at least {fewest:,} calls, over max_calls={cap}. Nothing was sent. "
            "Raise max_calls, or sweep over fewer values."
        )


def _settings(
    config: DictConfig, placeholders: Placeholders, functions: Mapping[str, Functions]
) -> Settings:
    values: Any = OmegaConf.to_container(config, resolve=False)
    values.pop("hydra", None)
    for group in CONFIG_GROUPS[:3]:
        if not isinstance(values.get(group), dict):
            raise DriftlabError(
                f"{group} must name a config, as in {group}=NAME. In a YAML file, put "
                f"`- override /{group}: NAME` under `defaults:`."
            )
    placeholders.apply_open_sections(values)
    with readable_errors():
        resolved = OmegaConf.to_container(
            OmegaConf.create(values), resolve=True, throw_on_missing=True
        )
    # A key that starts with _ is a helper for the config's interpolations, and not a setting.
    found = {k: v for k, v in placeholders.restore(resolved).items() if k[:1] != "_"}
    added = {name: {**found[name], **given} for name, given in functions.items() if given}
    return to_settings(found | added)
