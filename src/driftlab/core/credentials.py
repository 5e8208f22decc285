"""Tracks the secrets that this process has seen, and redacts them from everything written."""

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
# Local servers accept dummy keys such as "x" or "ollama". Redacting those would corrupt replies and
# protect nothing.
_MIN_SECRET_LENGTH = 8
_USERINFO = re.compile(r"(?<=://)[^/?#\s]+(?=@)")
_SECRET_QUERY = re.compile(
    r"([?&][\w.-]*(?:key|token|secret|password|passwd|pwd|pass|credential|sig|signature|code|auth)=)(?!\{\{)([^&#\s'\"\\]+)",
    re.I,
)
# A plug-in may read its key from the environment without calling `read_secret`.
_SECRET_VARIABLE = re.compile(r"(key|token|secret|password|passwd|credentials?)$", re.I)
_KEY_LIKE = re.compile(r"(?![/~.]|\w:\\)\S{12,}")  # not a path, a phrase or a short word
# This does not match every name that ends in "token". Secrets are also redacted from replies, so
# treating the value of `yes_token` as one would hide real drift.
_SECRET_SETTING = re.compile(
    r"(token|.*((api|access|auth|bearer|refresh|session|secret|service|user)[_-]?token"
    r"|(^|[_-])(id|hf|ad|iam|jwt|oauth|x)[_-]?token|password|passwd|passphrase|bearer|secret"
    r"|authorization|(api|access|auth|secret|subscription)[_-]?key))$",
    re.I,
)
# A reference to an environment variable in a header: ${NAME}, ${env:NAME} or ${oc.env:NAME}.
ENV_REFERENCE = re.compile(r"\$\{(?:oc\.env:|env:)?(\w+)\}")
_URL = re.compile(r"\s*[\w+.:-]+://\S+\s*")
# These settings become part of the request, which is recorded exactly as sent.
_PROMPTS = ("prompt", "system_prompt")
_SENT_SETTINGS = ("params", "model_params", "body", *_PROMPTS)

# Every registered secret in each of its encodings, longest first.
_spellings: tuple[str, ...] = ()


def register(secret: str | None) -> None:
    """Make `redact` remove `secret`, including its JSON-escaped and URL-encoded forms."""
    global _spellings
    secret = (secret or "").strip()
    if len(secret) < _MIN_SECRET_LENGTH or secret == REDACTED or secret in _spellings:
        return
    in_json = json.dumps(secret)[1:-1]
    found = {*_spellings, secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}
    _spellings = tuple(sorted(found, key=len, reverse=True))


@overload
def read_secret(variable: str, *, required: Literal[True] = True) -> str: ...
@overload
def read_secret(variable: str, *, required: bool) -> str | None: ...
def read_secret(variable: str, *, required: bool = True) -> str | None:
    """Read an API key from the environment, and redact it from everything written afterwards.

    Args:
        variable: The name of the environment variable.
        required: If false, return None when the variable is unset or blank.

    Raises:
        DriftlabError: A required key is missing, or the key is not printable ASCII.

    Example:
        headers = {"Authorization": f"Bearer {read_secret('IN_HOUSE_API_KEY')}"}
    """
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
    """Load `.env` from the working directory, overriding nothing, and register the known keys."""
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
    """Register the password and any key-like query values in `url` as secrets."""
    for userinfo in map(unquote, _USERINFO.findall(url)):
        user, _, password = userinfo.partition(":")
        register(password or user)
        register(base64.b64encode(f"{user}:{password}".encode()).decode())
    for _, value in _SECRET_QUERY.findall(url):
        register(unquote(value))


def redact(text: str) -> str:
    """Replace every registered secret in `text` with `REDACTED`."""
    for spelling in _spellings:
        text = text.replace(spelling, REDACTED)
    return text


def redact_urls(text: str) -> str:
    """Redact registered secrets, credentials in URLs, and key-like environment values.

    Use this for endpoints and error messages. Use `redact` for replies, which may legitimately
    contain such a URL.
    """
    text = redact(text)
    for name in filter(_SECRET_VARIABLE.search, list(os.environ)):
        if _KEY_LIKE.fullmatch(value := os.environ.get(name, "").strip()):
            text = text.replace(value, REDACTED)
    return _SECRET_QUERY.sub(rf"\1{REDACTED}", _USERINFO.sub(REDACTED, text))


def redact_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """Return a provider's or task's settings with credentials in URLs and token fields redacted.

    Each credential is also registered, so it is redacted if a server or plug-in echoes it.
    """

    def clean(name: str, value: Any) -> Any:
        match value:
            case str() if ENV_REFERENCE.search(value) and not _URL.fullmatch(value):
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


def was_redacted(name: str, value: Any) -> bool:
    """Whether `redact_settings` removed a credential from the setting with this dotted name."""
    if isinstance(value, list):
        return any(was_redacted(name, item) for item in value)
    if not isinstance(value, str) or name.split(".")[1] in _SENT_SETTINGS:
        return False
    return value == REDACTED or (REDACTED in value and bool(_URL.fullmatch(value)))


def redact_value(value: Any) -> Any:
    """Apply `redact_urls` to every string in a JSON value."""
    match value:
        case str():
            return redact_urls(value)
        case Mapping():
            return {key: redact_value(item) for key, item in value.items()}
        case list() | tuple():
            return [redact_value(item) for item in value]
    return value


def without_named_secrets(value: Any) -> Any:
    """Redact each field of a JSON value whose name is a credential's, such as `api_key`."""
    match value:
        case Mapping():
            return {
                key: REDACTED
                if item and _SECRET_SETTING.match(str(key))
                else without_named_secrets(item)
                for key, item in value.items()
            }
        case list():
            return list(map(without_named_secrets, value))
    return value
