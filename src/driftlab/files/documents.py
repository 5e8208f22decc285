"""Reads a file that holds one value, such as a list of tools or a schema."""

from pathlib import Path
from typing import Any

from driftlab.files.json_rows import json_value
from driftlab.files.rows import YAML_SUFFIXES, first_character, open_rows


def read_document(path: Path) -> Any:
    """Parse a JSON or YAML file. In YAML, `5` and `true` are typed; `no` and `007` stay text."""
    with open_rows(path) as file:
        first_character(file, path)
        text = file.read()
    if path.suffix.lower() not in YAML_SUFFIXES:
        return json_value(text, path)
    from driftlab.files.yaml_rows import yaml_value

    return yaml_value(text, path)
