"""How often `compare` detects a real change of model: python -m benchmarks.detection_power

Each setting is run once, for a pool of replies. A draw takes n replies a prompt from two pools,
without replacement, and compares them. A pool against itself gives the false-alarm rate.
"""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import driftlab
from benchmarks.prompts import write_cases
from driftlab.core.records import Run
from driftlab.reports.results.comparison import compare_pair
from driftlab.workflows.stored.sealed import load_sealed

PROMPTS, DRAWS = 10, 200
_COMMON = ["seed=null", "max_tokens=24", "tracking.enabled=false"]
_SAMPLED = ["temperature=0.7", "concurrency=50", "provider.max_batch_size=50"]
_GREEDY = ["temperature=0", "concurrency=8"]
_LARGER = "provider.model=HuggingFaceTB/SmolLM2-360M-Instruct"
_FLOAT32 = "provider.dtype=float32"
_CHANGES = {
    "temperature 0.7": (
        _SAMPLED,
        {"360M": _LARGER, "float32": _FLOAT32, "temperature 1": "temperature=1"},
    ),
    "temperature 0, under load": (_GREEDY, {"float32": _FLOAT32}),
}


def power(first: Run, second: Run, repeats: int) -> float:
    rng, changed = random.Random(0), 0
    for _ in range(DRAWS):
        before, after = [], []
        for a, b in zip(first.cases, second.cases, strict=True):
            own = rng.sample(a.trials, 2 * repeats)
            other = own[repeats:] if first is second else rng.sample(b.trials, repeats)
            before.append(replace(a, trials=tuple(own[:repeats])))
            after.append(replace(b, trials=tuple(other)))
        runs = Run(first.info, tuple(before)), Run(second.info, tuple(after))
        changed += compare_pair(*runs)["verdict"] == "changed"
    return changed / DRAWS


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        common = [
            *_COMMON,
            write_cases(Path(scratch, "cases.jsonl"), PROMPTS),
            f"output_dir={scratch}",
        ]

        def pool(*overrides: str) -> Run:
            (outcome,) = driftlab.run([*common, "repeats=20", *overrides])
            if outcome.bundle is None or outcome.exit_code:
                raise SystemExit(outcome.error or outcome.verdict)
            return load_sealed(outcome.bundle)[0]

        for title, (settings, changes) in _CHANGES.items():
            baseline = pool(*settings)
            for name, change in {"itself": None, **changes}.items():
                other = pool(*settings, change) if change else baseline
                rates = [f"{power(baseline, other, n):.1%} at {n} repeats" for n in (5, 10)]
                print(f"135M at {title}, against {name}: {', '.join(rates)}", flush=True)


if __name__ == "__main__":
    main()
