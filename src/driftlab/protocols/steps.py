"""Reads any subject's response as steps."""

from driftlab.core.records import Exchange, RawResponse, Step
from driftlab.protocols.replies import read_reply
from driftlab.protocols.returned import returned_steps
from driftlab.protocols.returned_format import ReturnedFormat


def read_steps(reply_format: str, raw: RawResponse) -> tuple[Step, ...]:
    """Raises `ProviderError`, and nothing else, if it holds no reply."""
    if (form := ReturnedFormat.parse(reply_format)) is None:
        return (Exchange(read_reply(reply_format, raw)),)
    return returned_steps(raw, form)
