"""The findings of a diagnosis in words: the evidence for each cause, and what to do about it."""

from collections.abc import Mapping
from typing import Any

from driftlab.core.records import Run
from driftlab.stats.diagnosis.association import SHUFFLES
from driftlab.stats.diagnosis.causes import Finding
from driftlab.stats.diagnosis.contrasts import Contrast
from driftlab.stats.diagnosis.remedies import remedy_settings, server_kind
from driftlab.stats.permutation import SEED

WHY_UNTESTED = {
    "sampling": "no log-probabilities came back, so greedy decoding is unchecked",
    "prompt_cache": "tested by the order of calls only, which misses a cache that was already warm",
    "concurrency": "no overlapping calls could be compared with calls made alone",
    "backend": "responses name no fingerprint or host, only the served model",
    "response_cache": "responses carry no id or time",
}
_CONDITIONS_SHOWN = 6
_CONSISTENT_WITH = {
    "backend": "several backends answering differently",
    "prompt_cache": "a prompt cache changing the arithmetic",
    "concurrency": "load changing the arithmetic",
}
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


def finding_result(finding: Finding, labels: Mapping[str, Any]) -> dict[str, Any]:
    """Return a finding as `diagnose --json` prints it. `labels` are those of the control run."""
    if contrast := finding.contrast:
        evidence = _contrast_evidence(contrast, finding.p_value)
        test = {
            "name": f"permutation test on text and log-probabilities: {contrast.name}",
            "p_value": finding.p_value,
            "correction": "Holm, over the whole diagnosis",
            "shuffles": SHUFFLES,
            "seed": SEED,
        }
    else:
        evidence, refuted = _direct_evidence(finding, labels)
        test = {"name": f"direct observation, impossible if {refuted}", "p_value": finding.p_value}
    evidence = f"Consistent with {evidence}"
    return {"cause": finding.cause, "evidence": evidence, "counts": finding.counts, "test": test}


def advice(cause: str, alone: Run) -> str:
    if cause != "sampling":
        return _ADVICE[cause].get(server_kind(alone), _ADVICE[cause][""])
    if fix := remedy_settings(cause, alone):
        return "Run with " + " ".join(f"`{key}={value}`" for key, value in fix.items()) + "."
    return (
        "This endpoint does not decode greedily on request. Check for a gateway or server setting "
        "that overrides the temperature, or choose a model that honours it."
    )


def _contrast_evidence(contrast: Contrast, p: float) -> str:
    counts = list(contrast.result.counts.items())
    shown = counts[-_CONDITIONS_SHOWN:]
    more = f"; and {len(counts) - len(shown)} more" if len(counts) > len(shown) else ""
    differ, moved = (
        "; ".join(f"{n[key]} of {n['replies']} ({condition})" for condition, n in shown) + more
        for key in ("differ", "moved")
    )
    scope = "" if moved == differ else ", in text or log-probabilities"
    seen = f"Replies unlike the case's usual one{scope}: {moved}; p = {p:.2g}."
    if not contrast.result.shows_in_text:
        seen += " The text held."
    elif scope:
        seen += f" In text alone: {differ}."
    return f"{_CONSISTENT_WITH[contrast.cause]}. {seen}"


def _direct_evidence(finding: Finding, labels: Mapping[str, Any]) -> tuple[str, str]:
    """Return what was observed, and the hypothesis that it refutes."""
    counts, refuted = finding.counts, "identical calls give identical replies"
    if finding.cause == "response_cache":
        return (
            f"a cache replaying responses: {counts['replayed']} of {counts['replies']} replies "
            "repeat an earlier response's id or time, or are marked as cache hits. The stability "
            "is not real."
        ), "every call gets a response of its own"
    tally = f"{counts['differ']} of {counts['replies']} replies differed from their case's usual "
    tally += "one alone, all else equal" if finding.among_identical_calls else "one in all"
    if "below_top" in counts:
        return (
            f"sampling although temperature 0 was sent: {tally}, and at {counts['below_top']} "
            "forks the log-probabilities show a token other than the top one chosen."
        ), "decoding is greedy"
    if finding.cause == "sampling":
        value, seed = labels["temperature"], labels["seed"]
        at = "the provider's default temperature" if value is None else f"temperature {value:g}"
        seeding = "no seed was sent" if seed is None else f"seed {seed} is not honoured"
        return f"sampling at {at}: {seeding}, and {tally}.", refuted
    evidence = (
        "something outside these experiments, such as other customers' load on a hosted model: "
        f"{tally}, and no tested cause accounts for it."
    )
    if nearest := finding.nearest:
        evidence += (
            f" The nearest is {nearest.cause} (uncorrected p = {nearest.result.p_value:.2g}); "
            "a larger diagnose.budget may settle it."
        )
    return evidence, refuted
