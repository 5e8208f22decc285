"""Knows the secrets of this process, and keeps them out of everything that is written."""

import base64
import json
import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any, Literal, overload
from urllib.parse import quote, unquote

from driftlab.core.errors import DriftlabError

REDACTED = "[REDACTED]"
KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "OLLAMA_API_KEY",
    "WATSONX_API_KEY",
    "WATSONX_PASSWORD",
    "WATSONX_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "HF_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)
# Local servers take stand-in keys such as "x" or "ollama". Replacing those inside a reply
# would falsify it, and they protect nothing.
_SHORTEST_SECRET = 8
_USERINFO = re.compile(r"(?<=://)[^/?#\s]+(?=@)")
_SECRET_QUERY = re.compile(
    r"([?&][\w.-]*(?:key|token|secret|password|passwd|pwd|pass|credential|sig|signature|code|auth)=)(?!\{\{)([^&#\s'\"\\]+)",
    re.I,
)
# A plug-in may read its key from the environment without telling us.
_SECRET_VARIABLE = re.compile(r"(key|token|secret|password|passwd|credentials?)$", re.I)
_KEY_LIKE = re.compile(r"(?![/~.]|\w:\\)\S{12,}")  # not a path, a phrase or a short word
# Not just any "token": a secret is redacted from replies too, and `yes_token` would erase a drift.
_SECRET_SETTING = re.compile(
    r"(token|.*((api|access|auth|bearer|refresh|session|secret|service|user)[_-]?token"
    r"|(^|[_-])(id|hf|ad|iam|jwt|oauth|x)[_-]?token|password|passwd|passphrase|bearer|secret"
    r"|authorization|(api|access|auth|secret|subscription)[_-]?key))$",
    re.I,
)
# How a service's header names its secret. OmegaConf's and other tools' spellings are taken too.
VARIABLE = re.compile(r"\$\{(?:oc\.env:|env:)?(\w+)\}")
_URL = re.compile(r"\s*[\w+.:-]+://\S+\s*")
# These go into the request, which is recorded as it is sent.
_PROMPTS = ("prompt", "system_prompt")
_SENT_SETTINGS = ("params", "model_params", "body", *_PROMPTS)

_spellings: tuple[str, ...] = ()


def register(secret: str | None) -> None:
    """Have `redact` remove `secret`, also as JSON and URLs would spell it."""
    global _spellings
    secret = (secret or "").strip()
    if len(secret) < _SHORTEST_SECRET or secret == REDACTED or secret in _spellings:
        return
    in_json = json.dumps(secret)[1:-1]
    found = {*_spellings, secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}
    _spellings = tuple(sorted(found, key=len, reverse=True))


@overload
def read_secret(variable: str, *, required: Literal[True] = True) -> str: ...
@overload
def read_secret(variable: str, *, required: bool) -> str | None: ...
def read_secret(variable: str, *, required: bool = True) -> str | None:
    """The key in an environment variable. From now on it is redacted from all that is written."""
    secret = os.environ.get(variable, "").strip()
    register(secret)
    if not (secret.isascii() and secret.isprintable()):
        raise DriftlabError(
            f"{variable} holds a line break or another character that no key has. Paste it again."
        )
    if required and not secret:
        raise DriftlabError(f"{variable} is not set. Set it in the environment or in .env.")
    return secret or None


def load_environment() -> None:
    """Read `.env` in the launch folder, without overriding what is set, and register the keys."""
    if (path := Path(".env")).is_file():
        from dotenv import load_dotenv

        # Notepad and PowerShell add byte-order marks, and a `$` in a key is not a variable.
        data = path.read_bytes()
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        if "\0" in (text := data.decode(encoding, "replace")):
            raise DriftlabError(
                ".env is binary, or holds UTF-16 with no byte-order mark. Save it as UTF-8 text."
            )
        load_dotenv(stream=StringIO(text, None), interpolate=False)
    for variable in KEY_VARIABLES:
        register(os.environ.get(variable))


def register_url(url: str) -> None:
    """Register the password and key-like query values that `url` carries."""
    for userinfo in map(unquote, _USERINFO.findall(url)):
        user, _, password = userinfo.partition(":")
        register(password or user)
        register(base64.b64encode(f"{user}:{password}".encode()).decode())
    for _, value in _SECRET_QUERY.findall(url):
        register(unquote(value))


def redact(text: str) -> str:
    """`text` without any registered secret."""
    for spelling in _spellings:
        text = text.replace(spelling, REDACTED)
    return text


def redact_urls(text: str) -> str:
    """Like `redact`, and also blanks credentials in URLs, and variables that look like keys.

    For endpoints and error messages. A reply may hold such a URL of its own, so it takes `redact`.
    """
    text = redact(text)
    for name in filter(_SECRET_VARIABLE.search, list(os.environ)):
        if _KEY_LIKE.fullmatch(value := os.environ.get(name, "").strip()):
            text = text.replace(value, REDACTED)
    return _SECRET_QUERY.sub(rf"\1{REDACTED}", _USERINFO.sub(REDACTED, text))


def redact_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """A provider's or task's settings without the credentials in its URLs and token fields.

    Each is registered, so that it is also redacted where a server or a plug-in echoes it.
    """

    def clean(name: str, value: Any) -> Any:
        match value:
            case str() if VARIABLE.search(value) and not _URL.fullmatch(value):
                return value
            case str() if _URL.fullmatch(value):
                register_url(value)
                return redact_urls(value)
            case str() if value and _SECRET_SETTING.match(name):
                register(value)
                return REDACTED
            case str() if name == "key" and _KEY_LIKE.fullmatch(value) and re.search(r"\d", value):
                return clean("api_key", value)
            case Mapping():
                return {key: clean(str(key), item) for key, item in value.items()}
            case list() | tuple():
                return [clean(name, item) for item in value]
        return value

    cleaned = {name: clean(name, value) for name, value in section.items() if name not in _PROMPTS}
    return {**section, **cleaned} | {
        name: section[name] for name in _SENT_SETTINGS if name in section
    }


def is_withheld(name: str, value: Any) -> bool:
    """Whether `redact_settings` took a credential out of the setting with this dotted name."""
    if isinstance(value, list):
        return any(is_withheld(name, item) for item in value)
    if not isinstance(value, str) or name.split(".")[1] in _SENT_SETTINGS:
        return False
    return value == REDACTED or (REDACTED in value and bool(_URL.fullmatch(value)))


def redact_value(value: Any) -> Any:
    """A JSON value with `redact_urls` applied to each string."""
    match value:
        case str():
            return redact_urls(value)
        case Mapping():
            return {key: redact_value(item) for key, item in value.items()}
        case list() | tuple():
            return [redact_value(item) for item in value]
    return value
