"""The headline and the next step, which follow from the verdict. Every view takes them from here.

None holds text of the user's, so each is safe as Markdown.
"""

from driftlab.views.guidance.headlines import (
    CAUSE_NAMES,
    VERDICT_TITLES,
    diagnosis_headline,
    diagnosis_verdict,
    headline,
    sweep_headline,
)
from driftlab.views.guidance.steps import (
    compared_next_step,
    comparison_next_step,
    diagnosis_next_steps,
    next_step,
    sweep_next_step,
)

__all__ = [
    "CAUSE_NAMES",
    "VERDICT_TITLES",
    "compared_next_step",
    "comparison_next_step",
    "diagnosis_headline",
    "diagnosis_next_steps",
    "diagnosis_verdict",
    "headline",
    "next_step",
    "sweep_headline",
    "sweep_next_step",
]
