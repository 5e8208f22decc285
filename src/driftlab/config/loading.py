"""Loads one config through Hydra, and rewrites Hydra's errors as messages for the user."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from driftlab.config.hydra_internals import USER_SOURCE, unknown_key
from driftlab.config.validation import unknown_setting
from driftlab.core import resources
from driftlab.core.credentials import redact_urls
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import DriftlabError, install_hint
from driftlab.core.records import DecisionSettings

CONFIG_GROUPS = ("provider", "task", "retriever", "experiment")


def with_plus_prefix(override: str) -> str:
    """Add or remove Hydra's `+` prefix where the meaning is clear, so that users need not."""
    shared_task_keys = rf"task\.(cases|files|{'|'.join(f.name for f in fields(DecisionSettings))})="
    open_sections = r"regulatory_mappings[.=]|levels[.=]|checks[.=]|swap[.=]|gate\.min_"
    if re.match(rf"\+?({open_sections}|{shared_task_keys})", override):
        return "++" + override.lstrip("+")
    return re.sub(rf"^\+(?=({'|'.join(CONFIG_GROUPS)})=)", "", override)


def load_config(loader: ConfigLoader, arguments: Sequence[str], mode: RunMode) -> DictConfig:
    """Compose the main config with these overrides."""
    # Hydra leaves a swept config group out of the base config, so overriding one of its keys would
    # fail here. Those overrides are checked when each job is composed.
    swept = [
        a.partition("=")[0] for a in arguments if a.partition("=")[0] in CONFIG_GROUPS and "," in a
    ]
    lenient = [f"++{a}" if a.partition(".")[0] in swept else a for a in arguments]
    with readable_errors(arguments, loader), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        config = loader.load_configuration("config", lenient, mode, from_shell=False)
    config.hydra.overrides.task = [a for a in arguments if not re.match(r"[+~]*hydra[./]", a)]
    return config


@contextmanager
def readable_errors(
    arguments: Sequence[str] = (), loader: ConfigLoader | None = None
) -> Iterator[None]:
    """Raise Hydra's errors as `DriftlabError`. The arguments help to suggest a misspelt key."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise DriftlabError(redact_urls(_error_message(error, arguments, loader))) from None
    except RecursionError:
        raise DriftlabError("A config value is nested too deeply. Flatten it.") from None


def _error_message(error: Exception, arguments: Sequence[str], loader: ConfigLoader | None) -> str:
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
    if isinstance(error, MissingMandatoryValue):
        key = str(error.full_key)
        if (group := key.removesuffix("._target_")) != key:
            return (
                f"{group}=custom needs your subclass of driftlab.{group.capitalize()}. "
                f"Add {key}=module.ClassName."
            )
        return f"The setting {key} is missing. Add {key}=VALUE."
    if unknown := unknown_key(error):
        return unknown_setting(
            unknown, [*CONFIG_GROUPS, *dict(flatten(_default_settings(arguments, loader)))]
        )
    if isinstance(error, GrammarParseError):
        fix = "Give such text on the command line, or in a task.cases file."
        return f"A config value has a broken ${{...}}: {text} {fix}"
    cause = f" ({' '.join(str(error.__cause__).split())})" if error.__cause__ else ""
    return f"Bad configuration: {text}{cause}"


def _default_settings(arguments: Sequence[str], loader: ConfigLoader | None) -> Any:
    """Return the chosen groups' defaults. Hydra is slow, so it is asked only for user configs."""
    chosen = dict(argument.partition("=")[::2] for argument in arguments)
    if loader and any(source.provider == USER_SOURCE for source in loader.get_sources()):
        choices = [f"{g}={chosen[g].partition(',')[0]}" for g in CONFIG_GROUPS if g in chosen]
        with suppress(HydraException):
            config = loader.load_configuration("config", choices, RunMode.RUN, from_shell=False)
            values: Any = OmegaConf.to_container(config)
            return {key: value for key, value in values.items() if key != "hydra"}
    return resources.shipped_defaults(chosen)
