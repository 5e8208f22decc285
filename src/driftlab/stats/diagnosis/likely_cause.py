"""Guesses why an ordinary run's replies differ, from the trials that it already has."""

from dataclasses import replace

from driftlab.core.records import MODEL_CALL, Run

_MOST_CASES, _MOST_TRIALS = 20, 50


def likely_cause(run: Run) -> str | None:
    varying = [result for result in run.cases if len(result.variants) > 1]
    if not varying or run.info.subject != MODEL_CALL:
        return None
    if any(len(trial.steps) > 1 for trial in run.trials):
        return None  # the first divergence of its trials says more
    # Under load, nothing was held fixed, so the order of calls proves nothing.
    loaded = any((trial.exchange.in_flight or 1) > 1 for trial in run.trials)
    backends = {trial.backend for trial in run.trials if trial.reply}
    found = []
    if not loaded or len(backends) > 1 or run.info.labels["temperature"] != 0:
        from driftlab.stats.diagnosis.causes import find_causes  # slow: it loads NumPy

        sample = tuple(replace(r, trials=r.trials[:_MOST_TRIALS]) for r in varying[:_MOST_CASES])
        found = [f.cause for f in find_causes({"alone": Run(run.info, sample)}).findings]
    found += ["concurrency"] if loaded else []
    order = ("backend", "sampling", "concurrency", "prompt_cache")
    return next((cause for cause in order if cause in found), "unexplained")
