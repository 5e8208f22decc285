"""The blanks in a recorded request, which are filled when it is sent.

A request is recorded, and hashed, with its blanks. So repeats share one hash although each has its
own trial id, and a file is stored once however many requests hold it.
"""

import re

TRIAL_ID = "<driftlab:trial_id>"
LATER_TURNS = "<driftlab:later_turns>"
BLANK = re.compile(r"<driftlab:(?:trial_id|later_turns|file:sha256:[0-9a-f]{64})>")


def file_blank(digest: str) -> str:
    """Return the blank that stands for a file's path in a function, or its base64 in a model's."""
    return f"<driftlab:file:{digest}>"
