"""Parses the response of a model, function or service as the steps of a trial."""

from driftlab.core.records import Exchange, RawResponse, Step
from driftlab.protocols.replies import read_reply
from driftlab.protocols.returned import read_returned_steps
from driftlab.protocols.returned_format import ReturnedFormat


def read_steps(reply_format: str, raw: RawResponse) -> tuple[Step, ...]:
    """Parse a raw response. Raises `ProviderError`, and nothing else, if it holds no reply."""
    if (form := ReturnedFormat.parse(reply_format)) is None:
        return (Exchange(read_reply(reply_format, raw)),)
    return read_returned_steps(raw, form)
