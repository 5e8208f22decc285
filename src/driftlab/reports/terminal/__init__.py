"""Results as plain text."""

from driftlab.reports.terminal.comparison import comparison_text
from driftlab.reports.terminal.diagnosis import diagnosis_text
from driftlab.reports.terminal.run import dry_run_text, run_text
from driftlab.reports.terminal.sweep import sweep_text

__all__ = ["comparison_text", "diagnosis_text", "dry_run_text", "run_text", "sweep_text"]
