"""Expands Hydra's sweep syntax, such as `seed=1,2`, into one config for each job."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from driftlab.config.loading import load_config, readable_errors, with_plus_prefix
from driftlab.config.placeholders import Placeholders
from driftlab.core.errors import DriftlabError

MAX_JOBS = 2_000


def expand_sweep(
    loader: ConfigLoader, base: DictConfig, placeholders: Placeholders, sweep: bool
) -> list[list[str]]:
    """Return each job's overrides, or an empty list if `base` is the only job."""
    params = (base.hydra.sweeper.params or {}) if sweep else {}
    given: Any = OmegaConf.to_container(base.hydra.overrides.task)
    with readable_errors():
        from_config = [
            placeholders.hide(with_plus_prefix(f"{key}={value}"), sweep=True)
            for key, value in params.items()
        ]
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(from_config + given)
        if not sweep:
            reject_sweeps(parsed)
        last = {override.get_key_element(): override for override in parsed}
        swept = [override for override in last.values() if override.is_sweep_override()]
        sizes = {o.key_or_group: _value_count(o) for o in swept if o.is_discrete_sweep()}
        for key in (key for key, size in sizes.items() if not size):
            raise DriftlabError(f"The sweep over {key} has no values. Give it at least one.")
        if math.prod(sizes.values()) > MAX_JOBS:
            raise DriftlabError(
                f"The sweep over {' x '.join(sizes)} is over the limit of {MAX_JOBS:,} jobs. "
                "Sweep over fewer values, or split it."
            )
        if not params and not any(override.is_sweep_override() for override in parsed):
            return []
        return [list(job) for job in product(*map(_alternatives, last.values()))]


def _alternatives(override: Override) -> list[str]:
    """Return one `key=value` for each value of the override."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [f"{key}={override.get_value_element_as_str()}"]
    if not override.is_discrete_sweep():
        raise DriftlabError(
            f"Cannot sweep {key} over an interval. List the values, or use range()."
        )
    return [f"{key}={value}" for value in override.sweep_string_iterator()]


def _value_count(override: Override) -> int:
    return len(list(islice(override.sweep_iterator(), MAX_JOBS + 1)))


def reject_sweeps(parsed: Sequence[Override]) -> None:
    """Raise if an override has several values, in a command that is not a sweep."""
    for key in (override.key_or_group for override in parsed if override.is_sweep_override()):
        raise DriftlabError(
            f"{key} has several values. Add -m to run a sweep over them, or quote the value: "
            f"\"{key}='a,b'\"."
        )


def job_configs(loader: ConfigLoader, grid: list[list[str]]) -> Iterator[DictConfig]:
    """Yield the config for each job's overrides.

    Composing is slow, so Hydra does it once for each choice of config groups, and a job's plain
    values are set on a copy. Hydra composes a job in full if it adds or deletes a key, or if a
    value cannot be set, so that the rules and the errors are Hydra's own.
    """
    parse = cache(OverridesParser.create(config_loader=loader).parse_override)

    @cache
    def selects_config(argument: str) -> bool:
        override = parse(argument)
        is_group = any(source.is_group(override.key_or_group) for source in loader.get_sources())
        return is_group and not isinstance(override.value(), dict)

    @cache
    def with_groups(choices: tuple[str, ...]) -> DictConfig:
        config = load_config(loader, choices, RunMode.RUN)
        with open_dict(config):
            del config["hydra"]
        return config

    def job_config(arguments: list[str]) -> DictConfig:
        values = [parse(argument) for argument in arguments if not selects_config(argument)]
        if not any(value.is_add() or value.is_delete() or value.package for value in values):
            config = copy.deepcopy(with_groups(tuple(filter(selects_config, arguments))))
            with suppress(OmegaConfBaseException):
                for value in values:
                    key, force_add = value.key_or_group, value.is_force_add()
                    OmegaConf.update(config, key, value.value(), force_add=force_add)
                return config
        return load_config(loader, arguments, RunMode.RUN)

    for arguments in grid:
        with readable_errors(arguments, loader):
            config = job_config(arguments)
        yield config
