"""Finds the user's own Python functions, and converts what they return to JSON."""

import inspect
import json
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import to_jsonable_python

from driftlab.core.errors import DriftlabError
from driftlab.core.standalone.results import MASKED_SECRET, array_value, hashed_secret, plain_value
from driftlab.core.standalone.waiting import describe_error

# Before pydantic 2.13, its conversion loses a subclass's fields or fails on nested models.
_KEEPS_SUBCLASS_FIELDS = (
    "polymorphic_serialization" in inspect.signature(to_jsonable_python).parameters
)


def require_function_name(name: str, where: str) -> None:
    module, colon, _ = name.partition(":")
    if not colon or module.endswith(".py") or "/" in module:
        raise DriftlabError(f"{where} is '{name}'. Write it as module:name, such as myapp:answer.")


def find_function(name: str, where: str, folder: str | None = None) -> Callable[..., Any]:
    """Import the function `name`, written as module:function.

    `where` names the setting, for error messages. The working directory and then `folder` are added
    to the import path.
    """
    require_function_name(name, where)
    # The paths stay on sys.path, because the function may import sibling modules when called.
    sys.path += [path for path in (os.getcwd(), folder) if path and path not in sys.path]  # noqa: PTH109
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise DriftlabError(
            f"Cannot import {name}, for {where}: {describe_error(error)}. Its module must be in "
            "the launch folder, installed, or on PYTHONPATH."
        ) from error
    if not callable(found):
        raise DriftlabError(f"{name}, for {where}, is no function. Name one.")
    return found


def as_json_value(value: Any) -> Any:
    """Convert a value to JSON types, including dataclasses, pydantic models, dates and arrays.

    Raises ValueError if the value has no JSON form.
    """

    if type(value) is str:
        return value
    if not _KEEPS_SUBCLASS_FIELDS:
        return json.loads(json.dumps(value, default=plain_value))
    return to_jsonable_python(value, fallback=array_value, polymorphic_serialization=True)


def returned_json(value: Any) -> str:
    """Serialize what a function returned. Secrets are hashed, and not masked."""
    text = json.dumps(as_json_value(value), ensure_ascii=False)
    if MASKED_SECRET not in text or not _KEEPS_SUBCLASS_FIELDS:
        return text
    plain = TypeAdapter(Any).dump_python(value, polymorphic_serialization=True)
    return json.dumps(as_json_value(_with_secrets_hashed(plain)), ensure_ascii=False)


def _with_secrets_hashed(value: Any) -> Any:
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return hashed_secret(value)
    if isinstance(value, dict):
        return {name: _with_secrets_hashed(item) for name, item in value.items()}
    return list(map(_with_secrets_hashed, value)) if isinstance(value, list | tuple) else value
