"""Loads a JSON Schema and checks values against it, fetching nothing."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from driftlab.errors import DriftlabError
from driftlab.files.json_rows import read_json_file

_MAX_ERRORS = 10
_MAX_MESSAGE = 200


def load_schema(path: Path) -> str:
    """The schema as compact JSON text, once it is known to be valid and complete."""
    schema = read_json_file(path)
    if not isinstance(schema, dict | bool):
        raise DriftlabError(f"{path} is not a JSON Schema: it must hold an object.")
    text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    try:
        _validator(text).is_valid({})
    except SchemaError as error:
        raise DriftlabError(f"{path} is not a valid JSON Schema: {_describe(error)}") from error
    except Unresolvable as error:
        raise DriftlabError(
            f"{path} has a $ref to '{error.ref}', which is not inside it. "
            "Nothing is fetched: copy that schema into $defs."
        ) from error
    except RecursionError as error:
        raise DriftlabError(f"{path} has a $ref that leads only to itself. Remove it.") from error
    return text


def schema_errors(schema: str, value: Any) -> list[str]:
    try:
        errors = sorted(map(_describe, _validator(schema).iter_errors(value)))
    except (RecursionError, ArithmeticError, Unresolvable) as error:
        return [f"The schema could not be applied to this reply ({type(error).__name__})."]
    return errors[:_MAX_ERRORS]


@lru_cache(maxsize=8)
def _validator(text: str) -> Validator:
    schema = json.loads(text)
    named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    kind = validator_for(schema, Draft202012Validator) if named else Draft202012Validator
    kind.check_schema(schema)
    # An empty registry has no way to retrieve, where the default one would go to the network.
    registry: Registry[Any] = Registry()
    dialect = specification_with(schema["$schema"], DRAFT202012) if named else DRAFT202012
    root = dialect.create_resource(schema)
    for resolver, reference in _references(registry.resolver_with_root(root), root):
        if "json-schema.org/" not in reference:  # the meta-schemas come with the library
            resolver.lookup(reference)
    return kind(schema, registry=registry)


def _references(resolver: Any, resource: Resource[Any]) -> Iterator[tuple[Any, str]]:
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict):
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(reference := resource.contents.get(keyword), str):
                yield resolver, reference
    for inner in resource.subresources():
        yield from _references(resolver, inner)


def _describe(error: Any) -> str:
    return f"{error.json_path}: {error.message}"[:_MAX_MESSAGE]
