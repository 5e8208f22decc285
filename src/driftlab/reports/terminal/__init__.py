"""Results as plain text. A `_brief` fits one screen, and a `_text` is what `--verbose` prints."""

from driftlab.reports.terminal.brief import comparison_brief, run_brief, sweep_brief
from driftlab.reports.terminal.comparison import comparison_text
from driftlab.reports.terminal.diagnosis import diagnosis_text
from driftlab.reports.terminal.run import dry_run_text, run_text
from driftlab.reports.terminal.sweep import sweep_text

__all__ = [
    "comparison_brief",
    "comparison_text",
    "diagnosis_text",
    "dry_run_text",
    "run_brief",
    "run_text",
    "sweep_brief",
    "sweep_text",
]
