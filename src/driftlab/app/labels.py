"""The form's labels, and the rewording of messages to name those in place of settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.reports.safe_text import inert
from driftlab.reports.wording.doubts import HOW_TO_DECIDE

LABELS = {
    "provider": "Provider",
    "provider.model": "Model",
    "provider.base_url": "Base URL",
    "task.prompt": "Prompt",
    "task.system_prompt": "System prompt",
    "task.context": "Context",
    "repeats": "Repetitions",
    "concurrency": "Calls at a time",
    "seed": "Seed",
    "temperature": "Temperature",
    "top_p": "Top p",
    "max_tokens": "Token limit",
    "judge": "Judge",
    "judge_model": "Judge's model",
}
FINISH = "Finish the run"

_KEY = "|".join(re.escape(key) for key in LABELS if key not in ("provider", "judge"))
_DOTTED = "|".join(re.escape(key) for key in LABELS if "." in key)
# A bare `max_tokens` may be in a server's own words, so only our ways to name a setting are here.
_REWORDINGS = (
    (r" To finish this run: driftlab resume .*", ""),
    (r"Give it again: driftlab resume RUN provider\.base_url=VALUE", "Enter it again."),
    (r"Say where it is with --baseline RUN", "Put it back in the runs folder"),
    (r", try provider\.max_tokens_field=\w+", ""),
    (r"Give provider\.base_url=URL to choose", "Restore it"),
    (r" ?If it is only slow, raise provider\.timeout_s\.", ""),
    (r"Finish the run with `driftlab resume`", f"Press {FINISH}"),
    (r"`driftlab resume`", f"the button {FINISH}"),
    (r"`baseline=`", "Baseline"),
    (re.escape(HOW_TO_DECIDE), "To settle such replies, pick a Judge."),
    (r",? or (accept cut replies with|set) `?gate\.allow_truncated=true`?", ""),
    (rf"leave it out with (?P<key>{_KEY})=null", "clear {label}"),
    (rf"Set (?P<key>{_KEY})=null or top_p=null", "Clear {label} or Top p"),
    (rf"Set (?P<key>{_KEY})=null(, or list it in provider\.unsupported)?", "Clear {label}"),
    (rf"set (?P<key>{_KEY})=null", "clear {label}"),
    (rf"Bad setting (?P<key>{_KEY})=(?P<value>\S+):", "{label} cannot be {value}:"),
    (rf"`(?P<key>{_KEY})=(?P<value>[\d.]+)`", "{label} set to {value}"),
    (rf"`(?P<key>{_KEY})`", "{label}"),
    (rf"(?P<verb>Change|[Rr]aise|[Ll]ower) (?P<key>{_KEY})\b(?![=.]\w)", "{verb} {label}"),
    (rf"\b(?P<key>{_DOTTED})\b=?", "{label}"),
)
_PLAIN_WORD = re.compile(r"(?!.*(?i:www)\.)[('\"]?[A-Za-z0-9]+([-',.][A-Za-z0-9]+)*[%)'\",.;:?]*")


def with_form_labels(message: str) -> str:
    for pattern, ours in _REWORDINGS:

        def filled(found: re.Match[str], ours: str = ours) -> str:
            parts = found.groupdict()
            return ours.format(**parts, label=LABELS.get(parts.get("key", "")))

        message = re.sub(pattern, filled, message)
    return message


def alert(message: str, *, error: bool = False) -> None:
    shown = " ".join(inert(with_form_labels(redact_urls(message))).split())
    (st.error if error else st.warning)(re.sub(r"`[^`]+`[,.]?(?!\S)|\S+", _as_text, shown))


def _as_text(found: re.Match[str]) -> str:
    """Markdown would make a link of an address in a server's message, so odd words go as code."""
    word = found[0]
    if _PLAIN_WORD.fullmatch(word) or re.fullmatch(r"`[^`]+`[,.]?", word):
        return word
    fence = "`" * (max(map(len, re.findall("`+", word)), default=0) + 1)
    return f"{fence} {word} {fence}"


@contextmanager
def showing_errors() -> Iterator[None]:
    try:
        yield
    except (DriftlabError, OSError) as error:
        alert(str(error), error=True)
