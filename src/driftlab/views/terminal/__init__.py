"""Results as plain text."""

from driftlab.views.terminal.comparison import comparison_text
from driftlab.views.terminal.diagnosis import diagnosis_text
from driftlab.views.terminal.run import dry_run_text, run_text
from driftlab.views.terminal.sweep import sweep_text

__all__ = ["comparison_text", "diagnosis_text", "dry_run_text", "run_text", "sweep_text"]
