import json
from pathlib import Path

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.tasks.json_schema import load_schema, schema_errors

FIELDS = {"properties": {"decision": {"enum": ["yes", "no"]}}, "required": ["decision"]}
SCHEMA = {"type": "object", **FIELDS}
NAMED = {"name": "review", "strict": True, "schema": SCHEMA}
FORMAT = {"type": "json_schema", "json_schema": NAMED}
FUNCTION = {"name": "review", "description": "Decide.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}


def load(value):
    Path("schema.json").write_text(json.dumps(value))
    return load_schema(Path("schema.json"))


@pytest.mark.parametrize(
    "wrapped",
    [
        NAMED,
        FORMAT,
        {"model": "m", "response_format": FORMAT},
        {"text": {"format": {"type": "json_schema", **NAMED}}},
        FUNCTION,
        TOOL,
        [TOOL],
        {"tools": [TOOL]},
        {"name": "review", "input_schema": SCHEMA},
    ],
)
def test_a_response_format_or_a_tool_gives_the_schema_inside_it(wrapped):
    assert json.loads(load(wrapped)) == SCHEMA


@pytest.mark.parametrize(
    "schema",
    [
        SCHEMA | {"parameters": {"type": "string"}},
        {"type": "object", "properties": {"schema": {"type": "string"}}},
        {"enum": ["yes", "no"]},
        {"type": ["number", "null"]},
        {"$ref": "#/$defs/a", "$defs": {"a": SCHEMA}},
        {"anyOf": [SCHEMA, {"type": "null"}]},
    ],
)
def test_a_real_schema_is_kept_as_it_is(schema):
    assert json.loads(load(schema)) == schema


@pytest.mark.parametrize(
    "value",
    [
        {},
        True,
        {"decision": "approve", "amount": 5},
        {"title": "Loan review", "description": "Approved."},
        {"name": "Ada", "maximum": 5},
        {"decision": "refer", "required": ["passport"]},
        {"items": {"pens": 2}, "format": "pdf"},
        {"name": "pay", "parameters": {"amount": 5}},
        NAMED | {"schema": {}},
        {"$defs": {"a": SCHEMA}},
        {"allOf": [{}]},
        {"$ref": "#/$defs/a", "$defs": {"a": FIELDS}},
    ],
)
def test_a_schema_that_lets_any_kind_of_reply_pass_is_refused(value):
    with pytest.raises(DriftlabError, match="does not say what type"):
        load(value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([TOOL, TOOL], "2 tools or schemas"),
        ({"type": "refund", "amount": 5}, "not a valid JSON Schema"),
        ({"type": "json_object"}, "not a valid JSON Schema"),
        ([{"decision": "yes"}], "must hold an object"),
        (False, "must hold an object"),
    ],
)
def test_what_is_not_one_schema_is_refused(value, message):
    with pytest.raises(DriftlabError, match=message):
        load(value)


def test_fields_without_a_type_ask_for_an_object():
    schema = load({"title": "Review", **FIELDS})
    assert schema_errors(schema, 42) == ["$: 42 is not of type 'object'"]
    assert schema_errors(schema, {"decision": "maybe"})
    assert not schema_errors(schema, {"decision": "yes"})


def test_a_very_deep_schema_is_refused_for_its_depth(tmp_path):
    path = tmp_path / "deep.json"
    path.write_text('{"type": "array", "items": ' * 200 + "{}" + "}" * 200)
    with pytest.raises(DriftlabError, match="nested too deeply, over the limit of 100 levels"):
        load_schema(path)
