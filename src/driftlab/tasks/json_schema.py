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

from driftlab.core.errors import DriftlabError
from driftlab.files.documents import read_document

_MAX_ERRORS = 10
_MAX_MESSAGE = 200

# Where providers' response formats and tool definitions keep a schema.
_WRAPPERS = (
    *("response_format", "json_schema", "schema", "text", "format", "output_config"),
    *("tools", "function", "parameters", "input_schema", "inputSchema"),
)
_WRAPPER_TYPES = (None, "json_schema", "function", "custom")
# The keywords that can rule out a kind of value. Any other applies to one kind and passes the rest.
_SHAPING = frozenset({"type", "enum", "const", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf"})
_KEYWORDS = frozenset(Draft202012Validator.VALIDATORS) | {
    *("title", "description", "default", "examples", "definitions", "dependencies", "then", "else")
}
_ONE_OF_EACH_KIND: tuple[Any, ...] = (42, "text", True, None, [])
_EXAMPLE = '{"type": "object", "properties": {"decision": {"type": "string"}}}'


def load_schema(path: Path) -> str:
    """The schema as compact JSON text, once it is known to be valid, complete and of some use."""
    schema = _unwrapped(read_document(path), path)
    if schema is True:  # the standard's other spelling of {}
        schema = {}
    if not isinstance(schema, dict):
        raise DriftlabError(f"{path} is not a JSON Schema: it must hold an object.")
    try:
        text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        validator = _validator(text)
        validator.is_valid({})
        takes_any_kind = all(map(validator.is_valid, _ONE_OF_EACH_KIND))
    except SchemaError as error:
        raise DriftlabError(
            f"{path} is not a valid JSON Schema: {_describe(error)}. A schema looks like {_EXAMPLE}"
        ) from error
    except Unresolvable as error:
        raise DriftlabError(
            f"{path} has a $ref to '{error.ref}', which is not inside it. "
            "Nothing is fetched: copy that schema into $defs."
        ) from error
    except RecursionError as error:
        raise DriftlabError(
            f"{path} is nested too deeply, or has a $ref that leads only to itself. Simplify it."
        ) from error
    if not _implies_object(schema) and (takes_any_kind or _SHAPING.isdisjoint(schema)):
        raise DriftlabError(
            f"{path} does not say what type a reply has, so nearly any JSON would be valid. Give "
            f'a JSON Schema with a "type", not an example reply. A schema looks like {_EXAMPLE}'
        )
    return text


def schema_errors(schema: str, value: Any) -> list[str]:
    try:
        validator = _validator(schema)
        if not isinstance(value, dict) and _implies_object(validator.schema):
            validator = _validator('{"type":"object"}')
        errors = sorted(map(_describe, validator.iter_errors(value)))
    except (RecursionError, ArithmeticError, Unresolvable) as error:
        return [f"The schema could not be applied to this reply ({type(error).__name__})."]
    return errors[:_MAX_ERRORS]


def _unwrapped(value: Any, path: Path) -> Any:
    """The schema inside a response format or a tool, or else `value` itself."""
    inner = value if isinstance(value, list) and all(map(_wrapped, value)) else _wrapped(value)
    if len(inner) > 1:
        raise DriftlabError(f"{path} holds {len(inner)} tools or schemas. Keep the one to check.")
    return _unwrapped(inner[0], path) if inner else value


def _wrapped(value: Any) -> list[Any]:
    if not isinstance(value, dict) or value.get("type") not in _WRAPPER_TYPES:
        return []
    if value.keys() & (_SHAPING - {"type"} | {"properties"}):
        return []
    return [
        value[key]
        for key in _WRAPPERS
        if isinstance(value.get(key), list if key == "tools" else dict)
    ]


def _implies_object(schema: Any) -> bool:
    """Whether it lists an object's fields and gives no type, which by the standard lets 42 pass.

    A key that is no keyword suggests an example reply that happens to have a `required` field.
    """
    return (
        isinstance(schema, dict)
        and schema.keys().isdisjoint(("type", "enum", "const", "anyOf", "oneOf"))
        and bool(schema.get("properties") or schema.get("required"))
        and all(key in _KEYWORDS or key.startswith(("$", "x-")) for key in schema)
    )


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
