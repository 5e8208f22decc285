"""The headline and the next step, which follow from the verdict. Every view takes them from here.

These sentences contain no text of the user's, so they are safe as Markdown.
"""

from driftlab.reports.guidance.caveats import (
    alert_sentences,
    comparison_caveats,
    diagnosis_caveats,
    history_caveats,
    run_caveats,
    sweep_caveats,
)
from driftlab.reports.guidance.headlines import (
    CAUSE_NAMES,
    VERDICT_TITLES,
    deciding_checks,
    diagnosis_headline,
    diagnosis_verdict,
    headline,
    short_headline,
    sweep_headline,
)
from driftlab.reports.guidance.next_steps import (
    compare_command_next_step,
    diagnosis_next_steps,
    history_next_step,
    next_step,
    sweep_next_step,
)

__all__ = [
    "CAUSE_NAMES",
    "VERDICT_TITLES",
    "alert_sentences",
    "compare_command_next_step",
    "comparison_caveats",
    "deciding_checks",
    "diagnosis_caveats",
    "diagnosis_headline",
    "diagnosis_next_steps",
    "diagnosis_verdict",
    "headline",
    "history_caveats",
    "history_next_step",
    "next_step",
    "run_caveats",
    "short_headline",
    "sweep_caveats",
    "sweep_headline",
    "sweep_next_step",
]
