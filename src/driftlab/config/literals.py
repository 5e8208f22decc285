"""Keeps users' text away from Hydra's grammar and OmegaConf's interpolation.

A prompt, path or model name is swapped for a placeholder before Hydra sees the override, and
swapped back afterwards. So commas, `=`, accents and `${...}` need no quoting, "007" stays text,
and a credential in a URL never reaches Hydra's messages.
"""

import re
from typing import Any

from driftlab import credentials
from driftlab.errors import DriftlabError

TEXT_KEYS = ("task.prompt", "task.system_prompt", "task.decision_pattern")
_NAME_KEYS = (
    *(
        "provider.model",
        "provider.base_url",
        "provider.auth_url",
        "task.decision_field",
        "retriever.model",
    ),
    *("task.cases", "task.context", "task.corpus", "task.database", "task.schema"),
    *("baseline", "sign_key", "output_dir", "semantic_model", "gate.junit", "tracking.experiment"),
    *("judge_model", "baseline_key", "task.tools", "task.template", "provider.url"),
    *("provider.function", "provider.response_field", "tracking.run_name"),
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = re.compile(rf"(?:{_QUOTED})(?:,(?:{_QUOTED}))*", re.DOTALL)


class Literals:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def hide(self, override: str, *, sweep: bool) -> str:
        """`override` with a placeholder for each literal value."""
        key, equals, value = override.partition("=")
        name = key.lstrip("+")
        if not equals or name not in TEXT_KEYS + _NAME_KEYS or value == "null":
            return override
        if name in _NAME_KEYS and "${" in value:
            return override
        if name in _NAME_KEYS and not value.strip("'\" "):
            raise DriftlabError(f"{name}= is blank. Give it a value, or null to leave it unset.")
        values = [value]
        if _QUOTED_LIST.fullmatch(value):
            values = [_unquote(part) for part in re.findall(_QUOTED, value, re.DOTALL)]
        elif name == "task.decision_pattern":
            pass  # its commas are its own
        elif "," in value and not (name in TEXT_KEYS and re.search(r"\s", value)):
            values = value.split(",") if sweep else values
        if name in ("provider.base_url", "provider.auth_url", "provider.url"):
            for url in values:
                credentials.register_url(url)
        return f"{key}={','.join(v if v == 'null' else self.placeholder(v) for v in values)}"

    def placeholder(self, text: str) -> str:
        name = f"__driftlab_text_{len(self._texts)}__"
        self._texts[name] = text
        return name

    def restore(self, value: Any) -> Any:
        match value:
            case str():
                return re.sub(r"__driftlab_text_\d+__", lambda m: self._texts[m[0]], value)
            case dict():
                return {str(key): self.restore(item) for key, item in value.items()}
            case list():
                return [self.restore(item) for item in value]
        return value


def _unquote(quoted: str) -> str:
    """As Hydra does: a backslash escapes only before a quote, so Windows paths need no doubling."""
    before_a_quote = re.compile(rf"\\+(?={quoted[0]}|\Z)")
    return before_a_quote.sub(lambda found: found[0][: len(found[0]) // 2], quoted[1:-1])
