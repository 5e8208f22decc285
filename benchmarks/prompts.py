"""Open questions for the benchmarks that use a real model."""

import json
from itertools import product
from pathlib import Path

_TOPICS = (
    *("a mortgage", "inflation", "a credit rating", "an index fund", "a bank run"),
    *("depreciation", "a bond yield", "an audit", "a pension", "currency risk"),
    *("a dividend", "collateral", "a recession", "an overdraft", "insurance"),
    *("a merger", "liquidity", "a tax refund", "an interest rate swap", "a budget"),
)
_FORMS = ("Explain {} to a new client.", "Why does {} matter?", "Write two sentences about {}.")


def write_cases(path: Path, count: int) -> str:
    """Write up to 60 prompts as a case file, and return the override that names it."""
    prompts = [form.format(topic) for form, topic in product(_FORMS, _TOPICS)][:count]
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    return f"task.cases={path}"
