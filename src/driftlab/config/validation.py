"""Plain config values into typed objects, with one clear line for whatever is wrong."""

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
# A level or a check with one of these names would have a metric, gate or column of ours.
_TAKEN_NAMES = frozenset(
    {*BUILT_IN_LEVELS, "facts", "normalized", "case", "worst_case", "same", "correct", "words"}
    | {"fields", "accuracy", "exact_accuracy", "citation_accuracy", "schema_valid", "error"}
    | {"failed_attempt", "decision_flip", "empty", "truncated", "invalid", "agreement"}
)


def to_settings(values: Mapping[str, Any]) -> Settings:
    """Paths come out absolute, so that no later change of folder can move them."""
    try:
        settings = Settings.model_validate(dict(values))
    except ValidationError as error:
        raise DriftlabError(_explain(error, "")) from None
    settings = settings.model_copy(
        update={section: _own_functions(section, settings) for section in ("levels", "checks")}
    )
    _check_names(settings)
    if settings.locale is not None:
        from driftlab.answers.locales import check_locale

        check_locale(settings.locale)
    baseline = settings.baseline
    return settings.model_copy(
        update={
            "output_dir": _absolute(settings.output_dir),
            "sign_key": _absolute(settings.sign_key),
            "baseline_key": _absolute(settings.baseline_key),
            "baseline": _absolute(baseline) if baseline and Path(baseline).exists() else baseline,
            "gate": settings.gate.model_copy(update={"junit": _absolute(settings.gate.junit)}),
        }
    )


def with_changes(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`settings` with new values, given by dotted name."""
    values = settings.model_dump()
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(lambda found, section: found.setdefault(section, {}), sections, values)[name] = value
    return to_settings(values)


def build_plugin(section: str, values: Mapping[str, Any], base: type[T]) -> T:
    """The provider or task that `_target_` names.

    Hydra's own `instantiate` would interpolate the values, and some of them are users' text.
    """
    found = plugin_class(section, values, base)
    return build_section(section, {k: v for k, v in values.items() if k != "_target_"}, found)


def plugin_class(section: str, values: Mapping[str, Any], base: type[T]) -> type[T]:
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
    known = [field.name for field in dataclasses.fields(kind) if field.init]  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise DriftlabError(
                unknown_setting(f"{section}.{key}", [f"{section}.{k}" for k in known])
            )
    try:
        built: T = _adapter(kind).validate_python(dict(values))  # type: ignore[arg-type]
    except ValidationError as error:
        raise DriftlabError(_explain(error, f"{section}.")) from None
    for name in known:
        if isinstance(path := getattr(built, name), Path):
            object.__setattr__(built, name, path.expanduser().absolute())
    return built


@contextmanager
def judge_error_names() -> Iterator[None]:
    """A provider's messages name its keys. When it is the judge, those are `judge_provider`'s."""
    try:
        yield
    except DriftlabError as error:
        error.args = (with_judge_keys(str(error)),)
        raise


def with_judge_keys(message: str) -> str:
    return re.sub(r"(?<![\w./])provider(?=[.=]\w| ')", "judge_provider", message)


def unknown_setting(key: str, known: list[str]) -> str:
    section, _, name = key.rpartition(".")
    close = [k for k in known if k.endswith(f".{name}")] or get_close_matches(key, known, n=1)
    siblings = [k for k in known if k.rpartition(".")[0] == section and "_target_" not in k]
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"Unknown setting {key}. {hint}The choices here: {', '.join(siblings or known)}."


def _own_functions(section: str, settings: Settings) -> dict[str, Any]:
    """The user's levels or checks, less those set to null. Each name becomes part of a metric's."""
    found = {name: given for name, given in getattr(settings, section).items() if given is not None}
    for name, given in found.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z\d_]{0,59}", name):
            raise DriftlabError(
                f"{section}.{name} needs another name: a letter, and then letters, digits or _."
            )
        taken = _TAKEN_NAMES - {"answer" if section == "levels" else "correct"}
        is_both = section == "checks" and settings.levels.get(name) is not None
        if is_both or name.lower() in taken or name.startswith(("pass_hat", "judge_")):
            owner = f"levels.{name}" if is_both else "a metric of driftlab's own"
            raise DriftlabError(f"{section}.{name} clashes with {owner}. Choose another name.")
        if callable(given):
            found[name] = GivenFunction(given)
        elif not isinstance(given, str | GivenFunction):
            raise DriftlabError(f"{section}.{name} is no function. Write it as module:function.")
    return found


def _check_names(settings: Settings) -> None:
    """Each gate must be on a metric that the run will have, and `change_level` on a level."""
    names = names_with(tuple(settings.levels), tuple(settings.checks))
    minimums = (f"min_{name}" for name in (*names.gated, "case_agreement", *PASS_HATS))
    gates = [f"gate.{name}" for name in (*minimums, *GateSettings.model_fields)]
    for name in (name for name in settings.gate.model_dump() if f"gate.{name}" not in gates):
        raise DriftlabError(unknown_setting(f"gate.{name}", gates))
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


def _explain(error: ValidationError, prefix: str) -> str:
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
