"""Reads any subject's response as steps."""

from driftlab.records import Exchange, RawResponse, Step
from driftlab.replies import RETURNED, read_reply


def read_steps(reply_format: str, raw: RawResponse) -> tuple[Step, ...]:
    """Raises `ProviderError`, and nothing else, if it holds no reply."""
    kind, _, field = reply_format.partition(":")
    if kind != RETURNED:
        return (Exchange(read_reply(reply_format, raw)),)
    from driftlab.subjects.returned import returned_steps  # with the readers of logs

    return returned_steps(raw, field)
