"""Overrides into the settings of each job, using Hydra's composition and sweep grammar.

Every job is composed here, before any runs, so that a sweep can be counted, capped and
rejected as a whole.
"""

import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException
from yaml import YAMLError

from driftlab import resources
from driftlab.analysis.differences import flatten
from driftlab.config.literals import TEXT_KEYS, Literals
from driftlab.config.validation import changed, to_settings, unknown_setting
from driftlab.credentials import redact_urls
from driftlab.errors import DriftlabError
from driftlab.settings import Settings

_GROUPS = ("provider", "task", "retriever", "experiment")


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
    overrides: Sequence[str], *, sweep: bool = False, config_dir: str | Path | None = None
) -> Composition:
    """`config_dir` is a folder of the user's own config groups, beside the shipped ones."""
    if isinstance(overrides, str):
        raise DriftlabError('Give the overrides as a list, such as ["task=sql", "repeats=3"].')
    loader = _loader(Path(config_dir) if config_dir else None)
    literals = Literals()
    arguments = [literals.hide(_forgiving(override), sweep=sweep) for override in overrides]
    master = _load(loader, arguments, RunMode.MULTIRUN)
    hydra = master.hydra
    if not sweep and hydra.mode == RunMode.MULTIRUN:
        return compose(overrides, sweep=True, config_dir=config_dir)
    if not hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise DriftlabError("Only Hydra's basic sweeper is supported. Remove hydra/sweeper=.")

    params = (hydra.sweeper.params or {}) if sweep else {}
    with _explained(arguments):
        asked = [literals.hide(f"{key}={value}", sweep=True) for key, value in params.items()]
        asked += OmegaConf.to_container(hydra.overrides.task)  # type: ignore[arg-type]
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(asked)
        swept = [override for override in parsed if override.is_sweep_override()]
        if swept and not sweep:
            raise DriftlabError(
                f"{swept[0].key_or_group} has several values. Add -m to run a sweep over them, or "
                f"quote the value: \"{swept[0].key_or_group}='a,b'\"."
            )
        grid = BasicSweeper.split_arguments(parsed, None)[0] if swept or params else None
    configs = [_load(loader, job, RunMode.RUN) for job in grid] if grid else [master]
    # By its class, since a user's own launcher config may have any name.
    launcher = hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()
    return Composition(
        jobs=tuple(_settings(config, literals) for config in configs),
        is_sweep=sweep,
        preset=hydra.runtime.choices.get("experiment"),
        launcher=Launcher(launcher, loader, master) if sweep and launcher != "basic" else None,
    )


def with_overrides(stored: Mapping[str, Any], overrides: Sequence[str]) -> Settings:
    """A bundle's settings, with `key=value` changes. Any that it lacks take their defaults."""
    literals = Literals()
    with _explained():
        parsed = OverridesParser.create().parse_overrides(
            [literals.hide(override, sweep=False) for override in overrides]
        )
    settings = to_settings(compose([]).jobs[0].model_dump() | dict(stored))
    return changed(settings, {o.key_or_group: literals.restore(o.value()) for o in parsed})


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
    return ConfigLoaderImpl(path)


def _forgiving(override: str) -> str:
    """Spares users Hydra's `+` prefix where the meaning is clear with or without it."""
    decisions = r"task\.(decision_field|decision_pattern|choices|ignore_fields)="
    if re.match(rf"\+?((provider\.params|regulatory_mappings)[.=]|{decisions})", override):
        return "++" + override.lstrip("+")
    return re.sub(rf"^\+(?=({'|'.join(_GROUPS)})=)", "", override)


def _load(loader: ConfigLoaderImpl, arguments: Sequence[str], mode: RunMode) -> DictConfig:
    # A sweep over a config group leaves that group out, so the master config cannot take the
    # overrides of its keys; they are checked when each job is composed.
    swept = [a.partition("=")[0] for a in arguments if a.partition("=")[0] in _GROUPS and "," in a]
    lenient = [f"++{a}" if a.partition(".")[0] in swept else a for a in arguments]
    with _explained(arguments), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        config = loader.load_configuration("config", lenient, mode, from_shell=False)
    config.hydra.overrides.task = [a for a in arguments if not re.match(r"[+~]*hydra[./]", a)]
    return config


def _settings(config: DictConfig, literals: Literals) -> Settings:
    values: Any = OmegaConf.to_container(config, resolve=False)
    del values["hydra"]
    for group in _GROUPS[:3]:
        if not isinstance(values.get(group), dict):
            raise DriftlabError(
                f"{group} must name a config, as in {group}=NAME. In a YAML file, put "
                f"`- override /{group}: NAME` under `defaults:`."
            )
    for section, name in (key.split(".") for key in TEXT_KEYS):
        if isinstance(text := values.get(section, {}).get(name), str):
            values[section][name] = literals.placeholder(literals.restore(text))
    with _explained():
        resolved = OmegaConf.to_container(
            OmegaConf.create(values), resolve=True, throw_on_missing=True
        )
    return to_settings(literals.restore(resolved))


@contextmanager
def _explained(arguments: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise DriftlabError(redact_urls(_explain(error, arguments))) from None


def _explain(error: Exception, arguments: Sequence[str]) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, OverrideParseException):
        key, equals, value = error.override.partition("=")
        if not equals:
            return f"Cannot read '{key}': a setting is key=value, in quotes if it has spaces."
        return f"Cannot read the value of {key}. Quote it for Hydra: \"{key}='{value}'\"."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        extra = ' Ray needs: pip install ".[ray]"' if name == "ray" else ""
        return f"Unknown {group} '{name}'. Choose one of: {', '.join(error.options)}.{extra}"
    if unknown := re.match(r"Could not override '([^']+)'", text):
        defaults = resources.shipped_defaults(dict(a.partition("=")[::2] for a in arguments))
        return unknown_setting(unknown[1], [*_GROUPS, *dict(flatten(defaults))])
    if isinstance(error, GrammarParseError):
        return f"A config value has a broken ${{...}}: {text} Put such text in a task.cases file."
    cause = f" ({' '.join(str(error.__cause__).split())})" if error.__cause__ else ""
    return f"Bad configuration: {text}{cause}"
