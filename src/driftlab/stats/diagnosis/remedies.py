"""What to do about each cause, on this kind of server."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from driftlab.core.records import CaseResult, Run
from driftlab.scoring.level import Context
from driftlab.scoring.levels import OUTPUT
from driftlab.scoring.pairs import judge_pairs
from driftlab.stats.counting.agreement import agreement
from driftlab.stats.counting.evidence_gaps import why_unmeasurable

_WARM_UP = "Warm each prompt up before it counts: `warmup=1 order=grouped`."
_ADVICE = {
    "concurrency": {
        "local": "Run with `provider.dtype=float32`, or one call at a time with `concurrency=1`.",
        "ollama": "Start the server with `OLLAMA_NUM_PARALLEL=1`, or run with `concurrency=1`.",
        "llama.cpp": "Start `llama-server` with `--parallel 1`, or run with `concurrency=1`.",
        "vllm": "Start vLLM with `VLLM_BATCH_INVARIANT=1`, or run with `concurrency=1`.",
        "": "Run with `concurrency=1`, on a deployment that nobody else loads.",
    },
    "prompt_cache": {
        "llama.cpp": "Switch the cache off: `provider.params.cache_prompt=false`.",
        "vllm": "Start vLLM with `--no-enable-prefix-caching`.",
        "ollama": f"Ollama's prompt cache has no off switch. {_WARM_UP}",
        "": f"Switch prompt caching off at the server if you can. {_WARM_UP}",
    },
    "backend": {
        "": "Pin a dated snapshot with `provider.model=`, and pin the gateway to one upstream. "
        "If fingerprints still vary, only a dedicated deployment holds them."
    },
    "response_cache": {
        "": "Switch off the gateway's response cache, or point `provider.base_url=` past it, "
        "and measure again."
    },
    "unexplained": {
        "": "No setting here is known to stop it. Use a dedicated or self-hosted deployment, or "
        "gate on `gate.min_answer_agreement=` if only the wording moves."
    },
}


def server_kind(run: Run) -> str:
    """The software that answered: the provider, unless the fingerprints say more."""
    prints = " ".join({t.reply.fingerprint or "" for t in run.trials if t.reply})
    for kind, pattern in (("ollama", "fp_ollama"), ("vllm", "vllm"), ("llama.cpp", r"\bb\d+-\w")):
        if re.search(pattern, prints):
            return kind
    return str(run.info.backend.get("server") or run.info.labels["provider"])


def advice(cause: str, alone: Run) -> str:
    if cause != "sampling":
        return _ADVICE[cause].get(server_kind(alone), _ADVICE[cause][""])
    if fix := remedy_settings(cause, alone):
        return "Run with " + " ".join(f"`{key}={value}`" for key, value in fix.items()) + "."
    return (
        "This endpoint does not decode greedily on request. Check for a gateway or server setting "
        "that overrides the temperature, or choose a model that honours it."
    )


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
