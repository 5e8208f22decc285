"""Keeps users' text away from Hydra's grammar and OmegaConf's interpolation.

A prompt, path or model name is replaced by a placeholder before Hydra sees the override, and is
restored afterwards. So commas, `=`, accents and `${...}` need no quoting, "007" stays text, and a
credential in a URL never reaches Hydra's error messages.

An open section is one whose keys the user chooses, such as `provider.headers`. There the key gets
a placeholder too. Hydra only sweeps over the values, and `apply_open_sections` then sets them.
"""

import copy
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError
from driftlab.files.json_rows import parse_json_setting

# Commas are part of a pattern or a criterion, and never separate sweep values.
_UNSWEPT_KEYS = ("task.decision_pattern", "task.score_pattern", "judge_criteria")
_TEXT_KEYS = ("task.prompt", "task.system_prompt", *_UNSWEPT_KEYS)
# These hold names, paths and URLs. Unlike free text, they may use an interpolation.
_NAME_KEYS = (
    *("provider.model", "provider.base_url", "provider.auth_url", "provider.url"),
    *("provider.function", "provider.response_field", "retriever.model"),
    *("task.cases", "task.context", "task.corpus", "task.database", "task.schema"),
    *("task.tools", "task.template", "task.decision_field", "task.system_prompt_file"),
    *("judge_model", "judge_span_model", "judge_provider.base_url", "semantic_model"),
    *("baseline", "baseline_key", "sign_key", "output_dir", "locale", "gate.junit"),
    *("gate.markdown", "provider.python", "provider.stream_field"),
    *("tracking.experiment", "tracking.run_name"),
)
_TEXT_SECTIONS = ("provider.headers", "tracking.tags")
_JSON_SECTIONS = ("provider.params", "provider.body", "provider.price")
_NEVER_INTERPOLATED = (*_TEXT_KEYS, *_TEXT_SECTIONS, "provider.body")
_MAX_DEPTH = 16  # deeper values are hidden whole, since OmegaConf would run out of stack
_STOP_SEQUENCE_KEY = re.compile(r"provider\.params\.(.*\.)?stop(_s|S)?(equences)?")
_MEANT_AS_JSON = re.compile(r'[\[\s]*\{\s*"')
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"\s*(?:{_QUOTED})\s*(?=,|\Z)|[^,\[\]{{}}]+"
_LIST = re.compile(rf"\[((?:{_QUOTED}|[^\[\]{{}}])*+)\]", re.DOTALL)
_QUOTED_LIST = re.compile(rf"(?:{_QUOTED})(?:,(?:{_QUOTED}))*", re.DOTALL)


class Placeholders:
    """The placeholders of one command, and the text, values and keys that they stand for."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._keys: dict[str, str] = {}

    def hide(self, override: str, *, sweep: bool) -> str:
        """Return `override` with a placeholder for each value that must stay as it was typed."""
        key, equals, value = override.partition("=")
        name = key.lstrip("+")
        if equals and _open_section(name):
            alias = self._keys.setdefault(name, f"__driftlab_key_{len(self._keys)}__")
            return f"++{alias}={self._open_value(name, value, sweep)}"
        if name.startswith("swap.") and (listed := _LIST.fullmatch(value)):
            return f"{key}=[{','.join(map(self._list_item, re.findall(_ITEM, listed[1])))}]"
        if not equals or name not in _TEXT_KEYS + _NAME_KEYS or value == "null":
            return override
        if name == "provider.url" and re.search(r"\$\{\w+\}", value):
            raise DriftlabError(
                "provider.url cannot name a variable as ${NAME}. Send the secret in "
                "provider.headers, or write ${oc.env:NAME} for one that may be recorded."
            )
        if name in _NAME_KEYS and "${" in value:
            return override
        if name in _NAME_KEYS and not value.strip("'\" "):
            raise DriftlabError(f"{name}= is blank. Give it a value, or null to leave it unset.")
        values = [value]
        if _QUOTED_LIST.fullmatch(value):
            values = [_unquote(part) for part in re.findall(_QUOTED, value, re.DOTALL)]
        elif name in _UNSWEPT_KEYS:
            pass
        elif "," in value and not (name in _TEXT_KEYS and re.search(r"\s", value)):
            values = value.split(",") if sweep else values
        if name in ("provider.base_url", "provider.auth_url", "provider.url"):
            for url in values:
                credentials.register_url(url)
        return f"{key}={','.join(v if v == 'null' else self._text_placeholder(v) for v in values)}"

    def apply_open_sections(self, values: dict[str, Any]) -> None:
        """Set the open sections' overrides in `values`, and hide what must not be interpolated."""
        for name, alias in self._keys.items():
            if alias in values:
                given = values.pop(alias)
                is_json = isinstance(given, str) and given in self._values
                if is_json:
                    given = self._hide_strings(self._values[given])
                elif _STOP_SEQUENCE_KEY.fullmatch(name):
                    given = _with_line_breaks(given)
                _set_dotted(values, name, given, is_json)
        if values.get("judge_criteria") is not None:
            values["judge_criteria"] = self._hide_strings(self.restore(values["judge_criteria"]))
        for key in (key for key in _NEVER_INTERPOLATED if "." in key):
            section, name = key.split(".")
            if isinstance(values.get(section), dict) and values[section].get(name) is not None:
                value = self.restore(values[section][name])
                if section != "provider" or not _is_plug_in(values[section]):
                    value = self._hide_strings(
                        _as_text_values(key, value) if key in _TEXT_SECTIONS else value
                    )
                values[section][name] = value

    def restore_keys(self, message: str) -> str:
        """Return `message` with the keys as the user wrote them."""
        for name, alias in self._keys.items():
            message = message.replace(f"++{alias}", name).replace(alias, name)
        return message

    @contextmanager
    def original_keys_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DriftlabError as error:
            raise DriftlabError(self.restore_keys(str(error))) from None

    def _text_placeholder(self, text: str) -> str:
        name = f"__driftlab_text_{len(self._texts)}__"
        self._texts[name] = text
        return name

    def restore(self, value: Any) -> Any:
        """Return `value` with every placeholder replaced by what it stands for."""
        match value:
            case str() if value in self._values:
                return copy.deepcopy(self._values[value])
            case str():
                return re.sub(r"__driftlab_text_\d+__", lambda m: self._texts[m[0]], value)
            case dict():
                return {str(key): self.restore(item) for key, item in value.items()}
            case list():
                return [self.restore(item) for item in value]
        return value

    def _hide_strings(self, value: Any, depth: int = 0) -> Any:
        match value:
            case dict() | list() if depth == _MAX_DEPTH:
                return self._value_placeholder(value)
            case str():
                return self._text_placeholder(value)
            case dict():
                return {key: self._hide_strings(item, depth + 1) for key, item in value.items()}
            case list():
                return [self._hide_strings(item, depth + 1) for item in value]
        return value

    def _list_item(self, item: str) -> str:
        """Hide an item of a list, unless it is a plain number or a boolean. So 007 stays text."""
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?|true|false", item := item.strip()):
            return item
        return self._text_placeholder(_unquote(item) if re.fullmatch(_QUOTED, item) else item)

    def _open_value(self, name: str, text: str, sweep: bool) -> str:
        values = _parse_open_values(name, text, sweep)
        return text if values is None else ",".join(map(self._value_placeholder, values))

    def _value_placeholder(self, value: Any) -> str:
        name = f"__driftlab_value_{len(self._values)}__"
        self._values[name] = value
        return name


def _is_plug_in(provider: dict[str, Any]) -> bool:
    """A plug-in's own `headers` or `body` is interpolated, like its other fields."""
    return not str(provider.get("_target_")).startswith("driftlab.")


def _open_section(name: str) -> str | None:
    section = ".".join(name.split(".")[:2])
    return section if section in _TEXT_SECTIONS + _JSON_SECTIONS else None


def _parse_open_values(name: str, text: str, sweep: bool) -> list[Any] | None:
    """Parse the values of an open section's override. Return None to let Hydra parse them."""
    section = _open_section(name)
    quoted = re.findall(_QUOTED, text, re.DOTALL) if _QUOTED_LIST.fullmatch(text) else []
    if section in _TEXT_SECTIONS and name != section:
        return [_unquote(part) for part in quoted] or [None if text == "null" else text]
    if quoted and "${" in text and section not in _NEVER_INTERPOLATED:
        return None
    try:
        return [parse_json_setting(text)]
    except ValueError as error:
        problem = str(error)
    try:
        if len(several := parse_json_setting(f"[{text}]")) > 1:
            return list(several)
    except ValueError:
        pass
    if _MEANT_AS_JSON.match(text):
        raise DriftlabError(f"Cannot read the value of {name}: {problem}")
    if section != "provider.body" or (sweep and re.match(r"(range|choice)\(", text)):
        return None
    if name == section and re.match(r"\{\s*\w+\s*:", text):
        return None
    if quoted:
        return [_unquote(part) for part in quoted]
    return list(text.split(",")) if sweep and not re.search(r"\s", text) else [text]


def _set_dotted(values: dict[str, Any], key: str, value: Any, is_json: bool) -> None:
    """Set a dotted key. JSON replaces the old value, but adds to any whole section but `body`."""
    *parents, name = key.split(".", 2 if _open_section(key) in _TEXT_SECTIONS else -1)
    holder: Any = values
    try:
        for parent in parents:
            if isinstance(holder, dict) and holder.get(parent) is None:
                holder[parent] = {}
            holder = holder[int(parent) if isinstance(holder, list) else parent]
        if isinstance(holder, list):
            holder[int(name)] = value
        elif key != "provider.body" and not is_json:
            holder[name] = _merged(holder.get(name), value)
        elif key != "provider.body" and len(parents) == 1 and isinstance(value, dict):
            holder[name] = (holder.get(name) or {}) | value
        else:
            holder[name] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise DriftlabError(
            f"Cannot set {key}: {'.'.join(parents)} has no such part. Give it whole, as JSON."
        ) from None


def _with_line_breaks(stop: Any) -> Any:
    """Turn `\\n` into a line break. A shell strips the quotes that would have made it JSON."""
    if isinstance(stop, list):
        return [_with_line_breaks(item) for item in stop]
    return stop.replace("\\n", "\n") if isinstance(stop, str) else stop


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), item) for key, item in new.items()}
    return new


def _as_text_values(key: str, section: Any) -> dict[str, str]:
    if not isinstance(section, dict) or any(isinstance(v, dict | list) for v in section.values()):
        raise DriftlabError(f"{key} takes a text for each name, as in {key}.NAME=VALUE.")
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in section.items()
        if value is not None
    }


def _unquote(quoted: str) -> str:
    """Unquote as Hydra does. A backslash escapes only before a quote, so Windows paths survive."""
    before_a_quote = re.compile(rf"\\+(?={quoted[0]}|\Z)")
    return before_a_quote.sub(lambda found: found[0][: len(found[0]) // 2], quoted[1:-1])
