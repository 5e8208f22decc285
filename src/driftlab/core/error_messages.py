"""Recognises an error message by the form in which programs print one."""

import re
from http import HTTPStatus

_LONGEST_MESSAGE = 400  # characters. Longer text that starts like one explains it
_SERVER_FAULTS = "|".join(s.phrase for s in HTTPStatus if s >= 500 or s in (408, 429))
# `Error: ...`, `[ERROR] ...`, `openai.APIError(...)`, `Error code: 503`, `HTTP 503: ...` and
# `503 Service Unavailable`.
_ERROR_MESSAGE = re.compile(
    r"\W{0,4}(?:[\w.]{0,80}(?:Error|Exception|ERROR)(?: code)?(?: \(?\d{3}\b|[:\](])|error: )"
    r"|HTTP(?:/[\d.]+| Error)? [45]\d\d(?:\W*\Z|:| [A-Z(])"
    rf"|(?:\d{{3}}\W{{1,3}})?(?i:{_SERVER_FAULTS})\W*\Z"
)
_TRACEBACK = "Traceback (most recent call last)"


def is_an_error_message(text: str) -> bool:
    is_short = len(text) <= _LONGEST_MESSAGE
    return text.startswith(_TRACEBACK) or (is_short and bool(_ERROR_MESSAGE.match(text)))
