"""Validates plain config values into typed objects, and reports a bad value in one line."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeVar

from hydra.utils import get_class
from pydantic import TypeAdapter, ValidationError

from driftlab.core.errors import DriftlabError
from driftlab.core.settings import GateSettings, GivenFunction, Settings
from driftlab.stats.counting.metric_names import BUILT_IN_LEVELS, names_with
from driftlab.stats.counting.pass_hat import PASS_HATS

T = TypeVar("T")
# A level or a check with one of these names would clash with a built-in metric, gate or column.
_RESERVED_NAMES = frozenset(
    {*BUILT_IN_LEVELS, "facts", "normalized", "case", "worst_case", "same", "correct", "words"}
    | {
        "field",
        "worst_field",
        "worst_cross",
        "worst_excess_flip",
        "accuracy",
        "exact_accuracy",
        "citation_accuracy",
        "schema_valid",
        "error",
    }
    | {"failed_attempt", "decision_flip", "empty", "truncated", "invalid", "agreement"}
)


def to_settings(values: Mapping[str, Any]) -> Settings:
    """Validate `values`. Paths become absolute, so a later change of directory cannot move them."""
    _require_known_gates(values)
    try:
        settings = Settings.model_validate(dict(values))
    except ValidationError as error:
        raise DriftlabError(_error_message(error, "")) from None
    settings = settings.model_copy(
        update={section: _user_functions(section, settings) for section in ("levels", "checks")}
    )
    _check_change_level(settings)
    if settings.locale is not None:
        from driftlab.answers.locales import check_locale

        check_locale(settings.locale)
    baseline, gate = settings.baseline, settings.gate
    return settings.model_copy(
        update={
            "output_dir": _absolute(settings.output_dir),
            "sign_key": _absolute(settings.sign_key),
            "baseline_key": _absolute(settings.baseline_key),
            "baseline": _absolute(baseline) if baseline and Path(baseline).exists() else baseline,
            "gate": gate.model_copy(
                update={"junit": _absolute(gate.junit), "markdown": _absolute(gate.markdown)}
            ),
        }
    )


def with_changes(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return a validated copy of `settings` with changes such as `{"gate.junit": None}`."""
    values = settings.model_dump()
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(lambda found, section: found.setdefault(section, {}), sections, values)[name] = value
    return to_settings(values)


def build_plugin(section: str, values: Mapping[str, Any], base: type[T]) -> T:
    """Build the provider or task that `_target_` names.

    Hydra's own `instantiate` would interpolate the values, and some of them are users' text.
    """
    found = plugin_class(section, values, base)
    return build_section(section, {k: v for k, v in values.items() if k != "_target_"}, found)


def plugin_class(section: str, values: Mapping[str, Any], base: type[T]) -> type[T]:
    """Import the class that `_target_` names, and check that it is a subclass of `base`."""
    target = values.get("_target_")
    try:
        found = get_class(str(target))
    except Exception as error:
        raise DriftlabError(
            f"Cannot import {section}._target_={target}: {error.__cause__ or error}. "
            "Name a class in a module that is installed or on PYTHONPATH."
        ) from None
    if not issubclass(found, base):
        raise DriftlabError(
            f"{section}._target_={target} must be a subclass of driftlab.{base.__name__}."
        )
    return found


def build_section(section: str, values: Mapping[str, Any], kind: type[T]) -> T:
    """Build the dataclass `kind` from `values`. Errors name the keys as `section.key`."""
    known = [field.name for field in dataclasses.fields(kind) if field.init]  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise DriftlabError(
                unknown_setting(f"{section}.{key}", [f"{section}.{k}" for k in known])
            )
    try:
        built: T = _adapter(kind).validate_python(dict(values))  # type: ignore[arg-type]
    except ValidationError as error:
        raise DriftlabError(_error_message(error, f"{section}.")) from None
    for name in known:
        if isinstance(path := getattr(built, name), Path):
            object.__setattr__(built, name, path.expanduser().absolute())
    return built


@contextmanager
def judge_error_names() -> Iterator[None]:
    """Make errors from the judge's provider say `judge_provider.key`, not `provider.key`."""
    try:
        yield
    except DriftlabError as error:
        error.args = (with_judge_keys(str(error)),)
        raise


def with_judge_keys(message: str) -> str:
    return re.sub(r"(?<![\w./])provider(?=[.=]\w| ')", "judge_provider", message)


def unknown_setting(key: str, known: list[str]) -> str:
    """Return the error message for an unknown key, with the closest known one as a hint."""
    section, _, name = key.rpartition(".")
    close = [k for k in known if k.endswith(f".{name}")] or get_close_matches(key, known, n=1)
    siblings = [k for k in known if k.rpartition(".")[0] == section and "_target_" not in k]
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"Unknown setting {key}. {hint}The choices here: {', '.join(siblings or known)}."


def _user_functions(section: str, settings: Settings) -> dict[str, Any]:
    """Validate the user's levels or checks, whose names go into metric names. Drop null ones."""
    found = {name: given for name, given in getattr(settings, section).items() if given is not None}
    for name, given in found.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z\d_]{0,59}", name):
            raise DriftlabError(
                f"{section}.{name} needs another name: a letter, and then letters, digits or _."
            )
        taken = _RESERVED_NAMES - {"answer" if section == "levels" else "correct"}
        is_both = section == "checks" and settings.levels.get(name) is not None
        if is_both or name.lower() in taken or name.startswith(("pass_hat", "judge_")):
            owner = f"levels.{name}" if is_both else "a metric of driftlab's own"
            raise DriftlabError(f"{section}.{name} clashes with {owner}. Choose another name.")
        if callable(given):
            found[name] = GivenFunction(given)
        elif not isinstance(given, str | GivenFunction):
            raise DriftlabError(f"{section}.{name} is no function. Write it as module:function.")
    return found


def _require_known_gates(values: Mapping[str, Any]) -> None:
    """Each gate must be on a metric that the run will have, whatever its value."""
    levels, checks, given = (
        [str(name) for name, value in found.items() if value is not None or section == "gate"]
        if isinstance(found := values.get(section), Mapping)
        else []
        for section in ("levels", "checks", "gate")
    )
    gated = (*names_with(tuple(levels), tuple(checks)).gated, "case_agreement", *PASS_HATS)
    gates = [*(f"min_{name}" for name in gated), *GateSettings.model_fields]
    for name in (name for name in given if name not in gates):
        raise DriftlabError(unknown_setting(f"gate.{name}", [f"gate.{gate}" for gate in gates]))


def _check_change_level(settings: Settings) -> None:
    names = names_with(tuple(settings.levels), tuple(settings.checks))
    if settings.change_level not in names.levels:
        raise DriftlabError(
            f"Bad setting change_level={settings.change_level}: it should be one of "
            f"{', '.join(names.levels)}. Give a level of your own as levels.NAME=module:function."
        )


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().absolute())


def _error_message(error: ValidationError, prefix: str) -> str:
    first = error.errors()[0]
    key = prefix + ".".join(map(str, first["loc"]))
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return f"{message}."
    if first["type"] == "extra_forbidden":
        return unknown_setting(key, list(Settings.model_fields))
    if first["type"] == "missing":
        return f"The setting {key} is missing. Add {key}=VALUE."
    shown = "null" if first["input"] is None else first["input"]
    return f"Bad setting {key}={shown}: {message.replace('Input should', 'it should')}."
