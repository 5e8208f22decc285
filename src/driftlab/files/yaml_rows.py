"""Reads YAML with every scalar as text, so that `no` and `007` stay as written."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

import yaml

from driftlab.files.row import broken, field_key


def yaml_records(file: TextIO, path: Path, keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    """Each record with its line, from a list, a mapping that wraps one, or a document each."""
    text = file.read()
    try:
        documents = list(yaml.compose_all(text, Loader=yaml.BaseLoader))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise broken(path, line, f"not valid YAML ({error.reason}). Remove it.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and quote text with ': '."
        if ":\xa0" in text:
            fix = "A no-break space follows a colon: replace it with a plain space."
        cause = f"not valid YAML ({error.problem}). {fix}"
        raise broken(path, line, cause) from error
    for document in documents:
        for node in _record_nodes(document, keys):
            if node.value != "":
                yield node.start_mark.line + 1, _value(node, path, ())


def _record_nodes(document: yaml.Node, keys: Collection[str]) -> list[yaml.Node]:
    if isinstance(document, yaml.MappingNode):
        fields = {field_key(str(key.value)): value for key, value in document.value}
        lists = [value for value in fields.values() if isinstance(value, yaml.SequenceNode)]
        if fields.keys().isdisjoint(keys):
            document = fields.get("cases") or (lists[0] if len(lists) == 1 else document)
    return document.value if isinstance(document, yaml.SequenceNode) else [document]


def _value(node: yaml.Node, path: Path, parents: tuple[yaml.Node, ...]) -> Any:
    if node in parents:
        raise broken(path, node.start_mark.line + 1, "an alias refers to itself. Remove it.")
    parents = (*parents, node)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, path, parents) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node.value
    fields: dict[str, Any] = {}
    for key, item in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise broken(path, key.start_mark.line + 1, "text that starts with { needs quotes.")
        if key.value in fields:
            raise broken(path, key.start_mark.line + 1, f"'{key.value}' is set twice. Remove one.")
        fields[key.value] = _value(item, path, parents)
    merged = fields.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise broken(path, node.start_mark.line + 1, "'<<' must name a mapping.")
        fields = defaults | fields
    return fields
