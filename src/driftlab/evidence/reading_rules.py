"""The versions of the rules that read replies and answers. Each bundle records those it had."""

from driftlab.replies import REPLY_RULES
from driftlab.sameness.levels import ANSWER_RULES

READING_RULES = {"replies": REPLY_RULES, "answers": ANSWER_RULES}
