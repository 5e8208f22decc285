"""Does one call's narrowest gap predict which prompts fork under load?

python -m benchmarks.fork_risk provider=ollama provider.model=NAME

The score is the plain minimum, so nothing is tuned and every prompt counts as held out.
"""

import random
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import roc_auc_score

import driftlab
from benchmarks.prompts import write_cases
from driftlab.stats.token_gaps import narrowest_gap
from driftlab.workflows.stored.sealed import load_sealed


def main(overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        common = [write_cases(Path(scratch, "cases.jsonl"), 60), f"output_dir={scratch}"]
        common += ["max_tokens=32", "logprobs=2", "tracking.enabled=false", *overrides]
        alone, loaded = (
            load_sealed(driftlab.run([*common, *load])[0].bundle)[0]
            for load in (["repeats=2"], ["repeats=4", "concurrency=4"])
        )
    scored = [
        (
            len({t.output for t in (a.trials[0], *b.replies)}) > 1,
            -narrowest_gap(a.trials[0].reply.tokens),
        )
        for a, b in zip(alone.cases, loaded.cases, strict=True)
    ]
    rng = random.Random(0)
    resampled = sorted(
        roc_auc_score(*zip(*rng.choices(scored, k=len(scored)), strict=True)) for _ in range(1000)
    )
    print(f"{sum(forked for forked, _ in scored)} of {len(scored)} prompts forked under load")
    auc = roc_auc_score(*zip(*scored, strict=True))
    print(f"AUC {auc:.2f} (95% bootstrap interval {resampled[25]:.2f} to {resampled[974]:.2f})")


if __name__ == "__main__":
    main(sys.argv[1:])
