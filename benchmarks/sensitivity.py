"""Error rates, coverage and cost of the sensitivity analysis, on seeded simulations.

python -m benchmarks.sensitivity [error] [speed]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import driftlab
from driftlab.stats.counting.sensitivity import Sensitivity
from tests.support import run_with_forms

CASES, REPEATS, DRAWS = 30, 5, 400
CHOICES = {"choices": ("approve", "decline")}


def noisy(rng):
    """Each model gives every case's chance of approval, first as it is and then in each form."""
    return [rng.uniform(0.1, 0.9, CASES)] * 4


def lowered(rng):
    chances = rng.uniform(0.45, 0.95, CASES)
    return [chances, chances - 0.25]


def three_reversed(rng):
    chances = (np.arange(CASES) % 2).astype(float)
    return [chances, np.where(np.arange(CASES) < 3, 1 - chances, chances)]


def constant(before, after):
    return lambda rng: [np.full(CASES, before), np.full(CASES, after)]


def each_its_own_way(rng):
    return [rng.beta(0.5, 0.5, CASES), rng.beta(0.5, 0.5, CASES)]


MODELS = {
    "Noisy, with no sensitivity, under three perturbations": noisy,
    "A swap lowers approval by 25 points in every case": lowered,
    "A steady model, with three cases reversed, some each way": three_reversed,
    "A coin in both forms": constant(0.5, 0.5),
    "60% to 40%": constant(0.6, 0.4),
    "100% to 80%": constant(1.0, 0.8),
    "99% to 1%": constant(0.99, 0.01),
    "95% to 5%": constant(0.95, 0.05),
    "Each case moves its own way": each_its_own_way,
}


def replies(rng, forms, repeats=REPEATS):
    def decisions(chance):
        return ["approve" if drawn < chance else "decline" for drawn in rng.random(repeats)]

    return {
        f"c{case}": {f"form{at}": decisions(chances[case]) for at, chances in enumerate(forms)}
        for case in range(len(forms[0]))
    }


def simulate(model, draws=DRAWS):
    """Return the shares of runs called sensitive, that name c0 to c2, and whose interval covers."""
    rng, found = np.random.default_rng(0), []
    for _ in range(draws):
        forms = model(rng)
        result = Sensitivity(run_with_forms(replies(rng, forms), decisions=CHOICES)).perturbations
        first = next(each for each in result if each["name"] == "form1")
        truth = np.mean((forms[0] - forms[1]) ** 2)
        found.append(
            (
                result[0]["verdict"] == "sensitive",
                sorted(first["cases"]) == ["c0", "c1", "c2"],
                first["excess_flip_rate_low"] <= truth <= first["excess_flip_rate_high"],
            )
        )
    return np.mean(found, axis=0)


def error():
    print(f"{CASES} cases x {REPEATS} repeats: called sensitive, just c0 to c2 named, covered")
    for name, model in MODELS.items():
        print(f"{name}: {', '.join(f'{share:.1%}' for share in simulate(model))}")


def speed():
    """Time the whole of `analyze` on 1,000 noisy cases x 4 forms x 5 repeats."""
    rng = np.random.default_rng(0)
    drawn = replies(rng, [rng.uniform(0.1, 0.9, 1000)] * 4)
    rows = (
        {"case": case, "form": form, "response": text}
        for case, by_form in drawn.items()
        for form, texts in by_form.items()
        for text in texts
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        log.write_text("\n".join(map(json.dumps, rows)))
        settings = (
            "tracking.enabled=false",
            f"output_dir={folder}",
            "task.choices=[approve,decline]",
        )
        started = time.perf_counter()
        driftlab.analyze([log], settings, case_field="case", perturbation_field="form")
        print(f"analyze, from log to sealed bundle: {time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    Sensitivity(run := run_with_forms(drawn, decisions=CHOICES))
    print(f"Scoring and testing {len(run.trials):,} trials: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    for part in (error, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
