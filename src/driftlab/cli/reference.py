"""Prints the reference page: python -m driftlab.cli.reference > docs/reference.md"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import driftlab
from driftlab.cli.parser import parsers
from driftlab.core.resources import CONF, shipped_choices, shipped_config
from driftlab.reports.wording.definitions import METRICS, VERDICTS
from driftlab.reports.wording.doubts import ALERTS
from driftlab.stats.counting.verdicts import EXIT_CODES

_LINE = re.compile(r"( *)(\w+):\s*(.*?)\s*(?:#\s(.*))?")
_NOT_SETTINGS = ("defaults", "_target_", "name", "mode")
_PRICE = " Each also takes [`provider.price.*`](guides/switching.md#spending-less)."
_COMMONEST = {"provider": "openai", "task": "prompt", "retriever": "hybrid"}


class Setting(NamedTuple):
    key: str
    default: str
    meaning: str


def reference() -> str:
    parts = (
        "# Reference",
        "`make reference` generates this page from the code.",
        "## Commands",
        "`driftlab COMMAND --help` explains each flag, and lists the settings that it takes.",
        _table(("Command", "Does", "Flags"), _commands()),
        "## Settings",
        _table(("Key", "Default", "Meaning"), map(_cells, settings_in(CONF / "config.yaml"))),
        *(part for group in _COMMONEST for part in _group(group)),
        "### Presets",
        _table(("`experiment=`", "Runs"), _presets()),
        "## Metrics",
        "Most are a share, counted for each case and averaged over the cases. `NAME_low` and "
        "`NAME_high` are the ends of a 95% [interval](methods.md#intervals). An undefined number "
        "is `null`, with its reason in `null_reasons`.",
        _table(("Metric", "Meaning"), ((f"`{name}`", text) for name, text in METRICS.items())),
        "## Verdicts",
        "A result has the first of these that applies. Bad input exits with 2, a damaged bundle "
        "with 1, and an open one with 3. A sweep exits with the first of 2, 1, 3 and 0 that a job "
        "has.",
        _table(
            ("Verdict", "Exit code", "Meaning"),
            ((f"`{name}`", str(code), VERDICTS[name]) for name, code in EXIT_CODES.items()),
        ),
        "## Alerts",
        "A workflow can fail in the same way every time. An alert makes a gate, a comparison and a "
        "history inconclusive, and stops `approve`, unless `gate.allow_alerts` lists it.",
        _table(("Alert", "Meaning"), ((f"`{name}`", text) for name, text in ALERTS.items())),
        "## Python",
        "The public API is what `driftlab` exports. Each name has its parameters and an example in "
        "its docstring. Nothing prints, and bad input raises `DriftlabError`.",
        _table(("Function", "Does"), _functions()),
        f"The classes are {', '.join(f'`{name}`' for name in _exported(inspect.isclass))}.",
    )
    return "\n\n".join(parts) + "\n"


def settings_in(path: Path) -> Iterator[Setting]:
    """Yield a config file's keys, each with the comment on its line or else above it."""
    section, above = "", list[str]()
    for line in path.read_text().splitlines():
        if line.startswith("#"):
            above.append(line.removeprefix("# "))
            continue
        if found := _LINE.fullmatch(line):
            indent, name, default, comment = found.groups()
            section, meaning = section if indent else name, comment or " ".join(above)
            if name not in _NOT_SETTINGS and (meaning or (default and not indent)):
                yield Setting(f"{section}.{name}" if indent else name, default, meaning)
        above = []


def _group(group: str) -> Iterator[str]:
    """Merge a group's files. A key with no comment means what it does in the commonest file."""
    files = [path for path in sorted((CONF / group).glob("*.yaml")) if path.stem != "custom"]
    files.sort(key=lambda path: path.stem != _COMMONEST[group])
    rows: dict[str, dict[Setting, list[str]]] = {}
    for path in files:
        for setting in settings_in(path):
            known = rows.setdefault(setting.key, {})
            meaning = setting.meaning or next((each.meaning for each in known), "")
            merged = setting._replace(key=f"{group}.{setting.key}", meaning=meaning)
            known.setdefault(merged, []).append(path.stem)
    yield f"### `{group}=`"
    choices = ", ".join(f"`{name}`" for name in shipped_choices(group))
    default = next(
        each[group] for each in shipped_config("config")["defaults"][1:] if group in each
    )
    yield f"One of {choices}. The default is `{default}`." + _PRICE * (group == "provider")
    yield _table(
        ("Key", "Default", "Meaning", "For"),
        (
            (*_cells(setting), "all" if len(names) == len(files) else ", ".join(names))
            for known in rows.values()
            for setting, names in known.items()
        ),
    )


def _cells(setting: Setting) -> tuple[str, str, str]:
    default = {"null": "", "": "", "???": "required"}.get(setting.default, f"`{setting.default}`")
    meaning = re.sub(r"\S*(?:\w[_=]\w|\{|\[\w+\])\S*(?<![,;])", r"`\g<0>`", setting.meaning)
    return f"`{setting.key}`", default, meaning


def _commands() -> Iterator[tuple[str, str, str]]:
    for name, parser in parsers()[1].items():
        flags = dict.fromkeys(re.findall(r"(?<=  |, )--(?!help)[\w-]+", parser.format_help()))
        yield f"`{name}`", str(parser.description), " ".join(f"`{flag}`" for flag in flags)


def _presets() -> Iterator[tuple[str, str]]:
    for path in sorted((CONF / "experiment").glob("*.yaml")):
        yield f"`{path.stem}`", path.read_text().splitlines()[1].removeprefix("# ")


def _exported(is_kind: Callable[[object], bool]) -> list[str]:
    return [name for name in sorted(driftlab.__all__) if is_kind(getattr(driftlab, name))]


def _functions() -> Iterator[tuple[str, str]]:
    for name in _exported(inspect.isfunction):
        function = getattr(driftlab, name)
        parameters = inspect.signature(function).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        shown = ", ".join(required + ["…"] * (len(required) < len(parameters)))
        yield f"`{name}({shown})`", str(function.__doc__).partition("\n")[0]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    print(reference(), end="")
