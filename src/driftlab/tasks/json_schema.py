"""Load a JSON Schema and validate values against it, without any network access."""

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

# The keys under which providers' response formats and tool definitions nest a schema.
_WRAPPER_KEYS = (
    *("response_format", "json_schema", "schema", "text", "format", "output_config"),
    *("tools", "function", "parameters", "input_schema", "inputSchema"),
)
_WRAPPER_TYPES = (None, "json_schema", "function", "custom")
# These keywords can rule out a JSON type. The others constrain one type and accept the rest.
_TYPE_KEYWORDS = frozenset(
    {"type", "enum", "const", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf"}
)
_KEYWORDS = frozenset(Draft202012Validator.VALIDATORS) | {
    *("title", "description", "default", "examples", "definitions", "dependencies", "then", "else")
}
_NON_OBJECT_SAMPLES: tuple[Any, ...] = (42, "text", True, None, [])
_EXAMPLE = '{"type": "object", "properties": {"decision": {"type": "string"}}}'


def load_schema(path: Path) -> str:
    """Return the schema as compact JSON. Raise if it is invalid, incomplete or too permissive."""
    schema = _unwrapped(read_document(path), path)
    if schema is True:  # the standard's other spelling of {}
        schema = {}
    if not isinstance(schema, dict):
        raise DriftlabError(f"{path} is not a JSON Schema: it must hold an object.")
    try:
        text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        validator = _validator(text)
        validator.is_valid({})
        accepts_any_type = all(map(validator.is_valid, _NON_OBJECT_SAMPLES))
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
    if not _implies_object(schema) and (accepts_any_type or _TYPE_KEYWORDS.isdisjoint(schema)):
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
    """Return the schema inside a response format or tool definition, or else `value` itself."""
    inner = (
        value
        if isinstance(value, list) and all(map(_nested_schemas, value))
        else _nested_schemas(value)
    )
    if len(inner) > 1:
        raise DriftlabError(f"{path} holds {len(inner)} tools or schemas. Keep the one to check.")
    return _unwrapped(inner[0], path) if inner else value


def _nested_schemas(value: Any) -> list[Any]:
    if not isinstance(value, dict) or value.get("type") not in _WRAPPER_TYPES:
        return []
    if value.keys() & (_TYPE_KEYWORDS - {"type"} | {"properties"}):
        return []
    return [
        value[key]
        for key in _WRAPPER_KEYS
        if isinstance(value.get(key), list if key == "tools" else dict)
    ]


def _implies_object(schema: Any) -> bool:
    """Return whether the schema lists fields but no type, so that by the standard 42 is valid.

    A key that is not a keyword suggests an example reply that happens to have a `required` field.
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
    names_dialect = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    kind = validator_for(schema, Draft202012Validator) if names_dialect else Draft202012Validator
    kind.check_schema(schema)
    # An empty registry cannot fetch a `$ref`, whereas the default one would use the network.
    registry: Registry[Any] = Registry()
    dialect = specification_with(schema["$schema"], DRAFT202012) if names_dialect else DRAFT202012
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
