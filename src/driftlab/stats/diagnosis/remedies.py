"""The settings that should remove each cause on this kind of server, and whether they did."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from driftlab.core.records import CaseResult, Run
from driftlab.scoring.level import Context
from driftlab.scoring.levels import OUTPUT
from driftlab.scoring.pairs import judge_pairs
from driftlab.stats.counting.agreement import agreement
from driftlab.stats.counting.doubts import why_unmeasurable


def server_kind(run: Run) -> str:
    """The software that answered: the provider, unless the fingerprints say more."""
    prints = " ".join({t.reply.fingerprint or "" for t in run.trials if t.reply})
    for kind, pattern in (("ollama", "fp_ollama"), ("vllm", "vllm"), ("llama.cpp", r"\bb\d+-\w")):
        if re.search(pattern, prints):
            return kind
    return str(run.info.backend.get("server") or run.info.labels["provider"])


def remedy_settings(cause: str, alone: Run) -> dict[str, Any]:
    """The settings that should stop `cause`, if a setting of ours can."""
    labels, unsupported = alone.info.labels, alone.info.config["provider"].get("unsupported", ())
    if cause == "concurrency":
        return {"concurrency": 1}
    if cause == "prompt_cache":
        llama = server_kind(alone) == "llama.cpp"
        return (
            {"provider.params.cache_prompt": False} if llama else {"warmup": 1, "order": "grouped"}
        )
    if cause == "sampling" and labels["temperature"] != 0:
        if labels["seed"] is None and "seed" not in unsupported:
            return {"seed": 42}
        return {} if "temperature" in unsupported else {"temperature": 0.0}
    return {}


def pooled_agreement(runs: Sequence[Run], case_ids: Collection[str]) -> float | None:
    """`agreement` over these cases, with each case's replies from all of `runs` together."""
    rates = []
    for case_id in case_ids:
        found = [result for run in runs for result in run.cases if result.case.id == case_id]
        trials = tuple(trial for result in found for trial in result.trials)
        variants = {output: v for result in found for output, v in result.variants.items()}
        pooled = CaseResult(found[0].case, None, trials, variants)
        if not why_unmeasurable(pooled):
            rates.append(agreement(judge_pairs(OUTPUT, pooled.ranked, Context(0)), pooled)[0])
    return fmean(rates) if rates else None
