"""Reads and validates the file that defines the tools which a model may call."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_json
from driftlab.core.records import Tool
from driftlab.files.documents import read_document

_NAME = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_KEYS = (*(field.name for field in fields(Tool)), "input_schema", "type")
_TYPES: dict[str, tuple[type, str]] = {
    "description": (str, "text"),
    "parameters": (dict, "a JSON Schema"),
    "strict": (bool, "true or false"),
    "function": (str, "module:name"),
    "writes": (bool, "true or false"),
    "ignore_arguments": (list, "a list of names"),
}


def read_tools(path: Path) -> tuple[Tool, ...]:
    entries = read_document(path)
    entries = entries.get("tools") if isinstance(entries, dict) else entries
    if not isinstance(entries, list) or not entries:
        raise DriftlabError(f"{path} must hold a list of tools, each with a name.")
    tools: dict[str, Tool] = {}
    for number, entry in enumerate(entries, 1):
        try:
            tool = _tool(entry)
            if tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"another is named {tool.name} too. Rename one")
        except ValueError as error:
            raise DriftlabError(f"{path}, tool {number}: {error}.") from None
    if all(tool.writes is None for tool in tools.values()):
        return tuple(tools.values())  # until the user says which tools write, all of them may
    return tuple(replace(tool, writes=bool(tool.writes)) for tool in tools.values())


def _tool(entry: Any) -> Tool:
    if not isinstance(entry, dict):
        raise ValueError("expected an object with a name")
    values = dict(entry)
    if isinstance(values.get("function"), dict):  # OpenAI's wrapper
        values |= values.pop("function")
    # A misspelt `writes` would hide the tool from the decision.
    if unknown := [key for key in values if key not in _KEYS]:
        raise ValueError(f"'{unknown[0]}' is unknown. A tool has: {', '.join(_KEYS[:-2])}")
    if (kind := values.pop("type", "function")) not in ("function", "custom"):
        raise ValueError(f"its type is '{kind}'. Only function tools can be measured")
    if "input_schema" in values:
        values["parameters"] = values.pop("input_schema")
    if not isinstance(name := values.get("name"), str) or not _NAME.fullmatch(name):
        raise ValueError("it needs a 'name' of letters, digits, _ and -")
    if "result" in values and not isinstance(values["result"], str):
        given = values["result"] is not None or not values.get("function")
        values["result"] = json.dumps(values["result"], ensure_ascii=False) if given else None
    values = {key: value for key, value in values.items() if value is not None}
    if isinstance(values.get("ignore_arguments"), str):
        values["ignore_arguments"] = [values["ignore_arguments"]]
    for key, (wanted, what) in _TYPES.items():
        if key in values and not isinstance(values[key], wanted):
            raise ValueError(f"{name} has {key}: {values[key]!r}. Write {what}")
    limit = values.get("timeout_s")
    if limit is not None and (type(limit) not in (int, float) or not 0 < limit <= 86_400):
        raise ValueError(f"{name} has timeout_s: {limit!r}. Write seconds, above 0 and to 86400")
    if "result" in values and "function" in values:
        raise ValueError(f"{name} has both a 'result' and a 'function'. Keep one")
    values["ignore_arguments"] = tuple(map(str, values.get("ignore_arguments", ())))
    values.setdefault("writes", None)
    tool = Tool(**values)
    _check_parameters(tool)
    return tool


def _check_parameters(tool: Tool) -> None:
    if not (schema := tool.parameters):
        return
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema).check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(
            f"the parameters of {tool.name} are no JSON Schema: {error.message}"
        ) from None
    if not schema.keys() & {"properties", "$ref"} and schema.get("type") != "object":
        raise ValueError(
            f"the parameters of {tool.name} describe no object. Put the arguments under "
            "`properties`, beside `type: object`"
        )
    known = list(schema.get("properties", ()))
    for name in tool.ignore_arguments:
        if known and name not in known and name.partition(".")[0] not in known:
            raise ValueError(
                f"{tool.name} has no argument '{name}' to ignore. It has: {', '.join(known)}"
            )


def tools_hash(tools: Sequence[Tool]) -> dict[str, str]:
    """Return the hash of the tools, which a run records among its inputs."""
    marked = [asdict(tool) | {"writes": bool(tool.writes)} for tool in tools]
    for tool in (tool for tool in marked if tool["timeout_s"] is None):
        del tool["timeout_s"]  # so that the hash is what it was before tools had time limits
    return {"tools_hash": hash_json(marked)} if tools else {}
