"""The commands that repeat a run or a comparison."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from driftlab.core.dotted_names import flatten
from driftlab.core.phrases import shell_path
from driftlab.core.records import RunInfo
from driftlab.core.resources import shipped_choices, shipped_defaults

_GROUPS = {"provider": "name", "task": "name", "retriever": "mode"}
_BARE_WORD = re.compile(
    r"(?!(?:null|true|false|inf|nan)$)[a-z/][\w./:-]*", re.ASCII | re.IGNORECASE
)
_OPEN = ("gate.min_", "levels.", "checks.", "swap.")  # keys that need no line in a config
_JSON = ("params", "body", "headers")
_LEFT_OUT = (
    "output_dir",
    "sign_key",
    "tracking.",
    "gate.junit",
    "gate.markdown",
    *(f"provider.{n}" for n in _JSON),
)


def rerun_command(config: Mapping[str, Any], command: str = "run") -> str:
    """The command, with every setting that is not at its default."""
    choices = {
        group: name if (name := config[group].get(key)) in shipped_choices(group) else "custom"
        for group, key in _GROUPS.items()
    }
    words = [
        "driftlab",
        command,
        *(f"{g}={name}" for g, name in choices.items() if name != "lexical"),
    ]
    if judge := config.get("judge_provider"):
        name = judge.get("name") if judge.get("name") in shipped_choices("provider") else "custom"
        words.append(f"judge_provider={name}")
    defaults = shipped_defaults(choices)
    known = dict(flatten(defaults))
    if judge:
        known |= flatten(shipped_defaults({"provider": name})["provider"], "judge_provider.")
    for key, value in flatten(config):
        if known.get(key) != value and not key.startswith(_LEFT_OUT):
            prefix = "" if key in known or key.startswith(_OPEN) else "++"
            words.append(_quoted(f"{prefix}{key}={_spelled(value)}"))
    for name in _JSON:  # whole, since Hydra's grammar cannot spell every key and string
        if (value := config["provider"].get(name)) and value != defaults["provider"].get(name):
            words.append(_quoted(f"provider.{name}={json.dumps(value)}"))
    return " ".join(words)


def arguments(words: Iterable[str]) -> str:
    """Return the overrides, quoted for a shell, to append to a command."""
    return "".join(f" {_quoted(word)}" for word in words)


def _quoted(word: str) -> str:
    """What a page or a clipboard would alter is spelled in bytes, as bash and zsh read them."""
    if word.replace("\n", "").isprintable():
        return shlex.quote(word)
    spelled = (
        "\\" * (c in "\\'") + c
        if c.isprintable()
        else "".join(f"\\x{byte:02x}" for byte in c.encode(errors="surrogatepass"))
        for c in word
    )
    return f"$'{''.join(spelled)}'"


def _spelled(value: Any) -> str:
    """In the grammar of Hydra's overrides."""
    match value:
        case str() if _BARE_WORD.fullmatch(value):
            return value
        case str():
            doubled = re.sub(r'\\+(?="|\Z)', lambda found: found[0] * 2, value)
            return '"' + doubled.replace('"', '\\"') + '"'
        case list():
            return f"[{','.join(map(_spelled, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_spelled(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def how_to_finish(info: RunInfo, folder: Path) -> str:
    """Return the sentence that says how to finish an open or incomplete run."""
    if info.is_from_measure:
        return f"To finish this run, call driftlab.measure again with resume={str(folder)!r}"
    return f"To finish this run: driftlab resume {shell_path(folder)}"
