"""Overrides into the settings of each job, using Hydra's composition and sweep grammar.

Every job is composed here, before any runs, so that a sweep can be counted, capped and
rejected as a whole.
"""

import copy
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import GrammarParseError, OmegaConfBaseException
from yaml import YAMLError

from driftlab.config.literals import Literals
from driftlab.config.project import project_configs
from driftlab.config.validation import judge_error_names, to_settings, unknown_setting, with_changes
from driftlab.core import resources
from driftlab.core.credentials import redact_urls
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import DriftlabError, install_hint
from driftlab.core.settings import Functions, Settings
from driftlab.files.text import read_text
from driftlab.files.yaml_rows import yaml_value

MAX_JOBS = 2_000

_GROUPS = ("provider", "task", "retriever", "experiment")
_PLAIN_NAME = re.compile(r"[\w.:-]+")
_JUDGE_KEY = re.compile(r"\A(\+{0,2})judge_provider(?=[.=])")
_COUNTED_IN_FULL = 24  # a sweep of no more jobs is planned quickly, so its refusal can be exact


@dataclass(frozen=True)
class Launcher:
    """A Hydra launcher other than the plain loop, with the config that selected it."""

    name: str
    loader: ConfigLoaderImpl
    config: DictConfig


@dataclass(frozen=True)
class Composition:
    jobs: tuple[Settings, ...]
    is_sweep: bool
    preset: str | None
    launcher: Launcher | None


def compose(
    overrides: Sequence[str],
    *,
    sweep: bool = False,
    config_dir: str | Path | None = None,
    levels: Functions | None = None,
    checks: Functions | None = None,
) -> Composition:
    """`config_dir` is a folder of the user's own config groups, beside the shipped ones.

    `levels` and `checks` are functions that were passed from Python.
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
    """Fill in `judge_provider`. It is composed as a `provider` is, from the same configs."""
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
    # A key that was given as a value is filled in below, so it must not count as missing here.
    # A plain name is given as it is, since another key may refer to it.
    blanks = [
        f"++provider.{key}={repr(value) if _PLAIN_NAME.fullmatch(str(value)) else 'null'}"
        for key, value in keys.items()
        if key.isidentifier() and key not in overridden
    ]
    with judge_error_names():
        composed = _compose([f"provider={name}", *blanks, *own], False, config_dir, {})
    provider = composed.jobs[0].provider
    provider = provider | {key: value for key, value in keys.items() if key not in overridden}
    return with_changes(settings, {"judge_provider": provider})


def _compose(
    overrides: Sequence[str],
    sweep: bool,
    config_dir: str | Path | None,
    functions: Mapping[str, Functions],
) -> Composition:
    loader = _loader(Path(config_dir) if config_dir else None)
    literals = Literals()
    with _named(literals):
        arguments = [literals.hide(_forgiving(override), sweep=sweep) for override in overrides]
        master = _load(loader, arguments, RunMode.MULTIRUN)
        hydra = master.hydra
        if not sweep and hydra.mode == RunMode.MULTIRUN:
            return _compose(overrides, True, config_dir, functions)
        if not hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise DriftlabError("Only Hydra's basic sweeper is supported. Remove hydra/sweeper=.")
        grid = _grid(loader, master, literals, sweep)
        settings_of = partial(_settings, literals=literals, functions=functions)
        jobs = _jobs(loader, grid, settings_of) if grid else [settings_of(master)]
    # By its class, since a user's own launcher config may have any name.
    launcher = hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()
    return Composition(
        jobs=tuple(jobs),
        is_sweep=sweep,
        preset=hydra.runtime.choices.get("experiment"),
        launcher=Launcher(launcher, loader, master) if sweep and launcher != "basic" else None,
    )


def with_overrides(stored: Mapping[str, Any], overrides: Sequence[str]) -> Settings:
    """A bundle's settings, with `key=value` changes. Any that it lacks take their defaults."""
    literals = Literals()
    with _named(literals), _explained():
        parsed = OverridesParser.create().parse_overrides(
            [literals.hide(override, sweep=False) for override in overrides]
        )
        _require_single(parsed)
    values = to_settings(compose([]).jobs[0].model_dump() | dict(stored)).model_dump()
    changes = {override.key_or_group: override.value() for override in parsed}
    values |= {key: changes.pop(key) for key in list(changes) if literals.named(key) != key}
    literals.settle(values)
    return with_changes(to_settings(literals.restore(values)), literals.restore(changes))


def refuse_oversized_sweep(calls: int, cap: int | None, unplanned: int) -> None:
    """Spares a long sweep the planning of jobs that `max_calls` is already known to forbid."""
    fewest = calls + 2 * unplanned
    if cap is not None and fewest > cap and unplanned >= _COUNTED_IN_FULL:
        raise DriftlabError(
            f"This needs at least {fewest:,} calls, over max_calls={cap}. Nothing was sent. "
            "Raise max_calls, or sweep over fewer values."
        )


def _grid(
    loader: ConfigLoaderImpl, master: DictConfig, literals: Literals, sweep: bool
) -> list[list[str]]:
    """The overrides of each job, or none if `master` is the only job."""
    params = (master.hydra.sweeper.params or {}) if sweep else {}
    given: Any = OmegaConf.to_container(master.hydra.overrides.task)
    with _explained():
        asked = [
            literals.hide(_forgiving(f"{key}={value}"), sweep=True) for key, value in params.items()
        ]
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(asked + given)
        if not sweep:
            _require_single(parsed)
        last = {override.get_key_element(): override for override in parsed}
        swept = [override for override in last.values() if override.is_sweep_override()]
        sizes = {o.key_or_group: _size(o) for o in swept if o.is_discrete_sweep()}
        for key in (key for key, size in sizes.items() if not size):
            raise DriftlabError(f"The sweep over {key} has no values. Give it at least one.")
        if math.prod(sizes.values()) > MAX_JOBS:
            raise DriftlabError(
                f"The sweep over {' x '.join(sizes)} is over the limit of {MAX_JOBS:,} jobs. "
                "Sweep over fewer values, or split it."
            )
        if not params and not any(override.is_sweep_override() for override in parsed):
            return []
        return BasicSweeper.split_arguments(list(last.values()), None)[0]


def _size(override: Override) -> int:
    return len(list(islice(override.sweep_iterator(), MAX_JOBS + 1)))


def _require_single(parsed: Sequence[Override]) -> None:
    for key in (override.key_or_group for override in parsed if override.is_sweep_override()):
        raise DriftlabError(
            f"{key} has several values. Add -m to run a sweep over them, or quote the value: "
            f"\"{key}='a,b'\"."
        )


def _jobs(
    loader: ConfigLoaderImpl, grid: list[list[str]], settings_of: Callable[[DictConfig], Settings]
) -> list[Settings]:
    """Composing is slow, so it is done once for each choice of config groups."""
    parser = OverridesParser.create(config_loader=loader)
    parse = cache(parser.parse_override)
    is_group = cache(loader.repository.group_exists)

    @cache
    def base(choices: tuple[str, ...]) -> DictConfig:
        config = _load(loader, choices, RunMode.RUN)
        with open_dict(config):
            del config["hydra"]
        return config

    jobs: list[Settings] = []
    calls = 0
    for arguments in grid:
        with _explained(arguments, loader):
            choices = tuple(
                argument
                for argument in arguments
                if is_group(parse(argument).key_or_group)
                and not isinstance(parse(argument).value(), dict)
            )
            config = copy.deepcopy(base(choices))
            values = [parse(argument) for argument in arguments if argument not in choices]
            loader._apply_overrides_to_config(values, config)
        jobs.append(job := settings_of(config))
        calls += job.repeats + job.warmup
        refuse_oversized_sweep(calls, job.max_calls, len(grid) - len(jobs))
    return jobs


def _loader(config_dir: Path | None) -> ConfigLoaderImpl:
    version.setbase("1.3")
    setup_globals()
    JobRuntime().set("name", "driftlab")
    # Hydra logs an error before it raises one, and ours says it better.
    logging.getLogger("hydra.utils").disabled = True
    path = create_config_search_path(str(resources.CONF))
    if config_dir:
        if not config_dir.is_dir():
            raise DriftlabError(f"--config-dir {config_dir} is not a folder. Check the path.")
        path.prepend("user", f"file://{config_dir.absolute()}", anchor=None)
    loader = ConfigLoaderImpl(path)
    sources = loader.get_sources()
    sources[:] = [_UsersConfigs("user", s.path) if s.provider == "user" else s for s in sources]
    return loader


class _UsersConfigs(FileConfigSource):
    def load_config(self, config_path: str) -> ConfigResult:
        """OmegaConf copies what each alias stands for, without limit, so ours is applied first."""
        file = Path(self.path, self._normalize_file_name(config_path))
        if file.is_file() and re.search(r"(?m)^[^#\n]*?\*\w", text := read_text(file)):
            yaml_value(text, file)
        return super().load_config(config_path)


def _forgiving(override: str) -> str:
    """Spares users Hydra's `+` prefix where the meaning is clear with or without it."""
    of_every_task = r"task\.(cases|decision_field|decision_pattern|choices|ignore_fields|answer)="
    open_sections = r"regulatory_mappings[.=]|levels[.=]|checks[.=]|gate\.min_"
    if re.match(rf"\+?({open_sections}|{of_every_task})", override):
        return "++" + override.lstrip("+")
    return re.sub(rf"^\+(?=({'|'.join(_GROUPS)})=)", "", override)


def _load(loader: ConfigLoaderImpl, arguments: Sequence[str], mode: RunMode) -> DictConfig:
    # A sweep over a config group leaves that group out, so the master config cannot take the
    # overrides of its keys; they are checked when each job is composed.
    swept = [a.partition("=")[0] for a in arguments if a.partition("=")[0] in _GROUPS and "," in a]
    lenient = [f"++{a}" if a.partition(".")[0] in swept else a for a in arguments]
    with _explained(arguments, loader), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        config = loader.load_configuration("config", lenient, mode, from_shell=False)
    config.hydra.overrides.task = [a for a in arguments if not re.match(r"[+~]*hydra[./]", a)]
    return config


def _settings(
    config: DictConfig, literals: Literals, functions: Mapping[str, Functions]
) -> Settings:
    values: Any = OmegaConf.to_container(config, resolve=False)
    values.pop("hydra", None)
    for group in _GROUPS[:3]:
        if not isinstance(values.get(group), dict):
            raise DriftlabError(
                f"{group} must name a config, as in {group}=NAME. In a YAML file, put "
                f"`- override /{group}: NAME` under `defaults:`."
            )
    literals.settle(values)
    with _explained():
        resolved = OmegaConf.to_container(
            OmegaConf.create(values), resolve=True, throw_on_missing=True
        )
    # A key that starts with _ is a config's own, for its interpolations.
    found = {k: v for k, v in literals.restore(resolved).items() if k[:1] != "_"}
    added = {name: {**found[name], **given} for name, given in functions.items() if given}
    return to_settings(found | added)


@contextmanager
def _named(literals: Literals) -> Iterator[None]:
    try:
        yield
    except DriftlabError as error:
        raise DriftlabError(literals.named(str(error))) from None


@contextmanager
def _explained(
    arguments: Sequence[str] = (), loader: ConfigLoaderImpl | None = None
) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise DriftlabError(redact_urls(_explain(error, arguments, loader))) from None
    except RecursionError:
        raise DriftlabError("A config value is nested too deeply. Flatten it.") from None


def _explain(error: Exception, arguments: Sequence[str], loader: ConfigLoaderImpl | None) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, OverrideParseException):
        key, equals, value = error.override.partition("=")
        if not equals:
            return f"Cannot read '{key}': a setting is key=value, in quotes if it has spaces."
        return f"Cannot read the value of {key}. Quote it for Hydra: \"{key}='{value}'\"."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        extra = f" Ray needs an extra. {install_hint('ray')}" if name == "ray" else ""
        return f"Unknown {group} '{name}'. Choose one of: {', '.join(error.options)}.{extra}"
    if unknown := re.match(r"Could not override '([^']+)'", text):
        return unknown_setting(unknown[1], [*_GROUPS, *dict(flatten(_defaults(arguments, loader)))])
    if isinstance(error, GrammarParseError):
        fix = "Give such text on the command line, or in a task.cases file."
        return f"A config value has a broken ${{...}}: {text} {fix}"
    cause = f" ({' '.join(str(error.__cause__).split())})" if error.__cause__ else ""
    return f"Bad configuration: {text}{cause}"


def _defaults(arguments: Sequence[str], loader: ConfigLoaderImpl | None) -> Any:
    """The settings of the chosen groups. Hydra is slow, so it is asked only about users' own."""
    chosen = dict(argument.partition("=")[::2] for argument in arguments)
    if loader and any(source.provider == "user" for source in loader.get_sources()):
        choices = [f"{g}={chosen[g].partition(',')[0]}" for g in _GROUPS if g in chosen]
        with suppress(HydraException):
            config = loader.load_configuration("config", choices, RunMode.RUN, from_shell=False)
            values: Any = OmegaConf.to_container(config)
            return {key: value for key, value in values.items() if key != "hydra"}
    return resources.shipped_defaults(chosen)
