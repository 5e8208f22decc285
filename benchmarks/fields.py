"""Coverage of the intervals for fields and scores, the change test by field, and their cost.

python -m benchmarks.fields [coverage] [change] [speed]
"""

import json
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

import driftlab
from driftlab.answers.field_layout import FieldLayout
from driftlab.reports.results.comparison import compare_pair
from driftlab.stats.counting.case_score import CaseScore, FieldShares
from driftlab.stats.counting.fields import count_field
from driftlab.stats.counting.metric_names import names_with
from driftlab.stats.counting.score_spread import score_metrics
from driftlab.stats.field_changes import shift_interval
from tests.support import run_of

DRAWS, CHANGE_DRAWS = 2000, 200
SIZES = ((5, 5), (10, 3), (30, 5), (30, 10), (100, 5))  # cases x repeats


def normal_noise(share):
    """Risks from 0.2 to 0.8, where this share of the cases has noise with an SD of 0.1."""

    def draw(rng, cases, repeats):
        noisy = rng.random((cases, 1)) < share
        return rng.uniform(0.2, 0.8, (cases, 1)) + noisy * rng.normal(0, 0.1, (cases, repeats))

    return draw, 0.5, 0.01 * share, 0.6**2 / 12


def ratings(share):
    """Ratings from 1 to 9, where this share of the cases gets one more point half of the time."""

    def draw(rng, cases, repeats):
        noisy = rng.random((cases, 1)) < share
        return rng.integers(1, 10, (cases, 1)) + noisy * rng.integers(0, 2, (cases, repeats))

    return draw, 5 + share / 2, share / 4, 80 / 12 + share * (1 - share) / 4


def coin_flips(share):
    """Scores of 0 or 1, where this share of the cases is a coin flip and the others are steady."""

    def draw(rng, cases, repeats):
        flips = rng.integers(0, 2, (cases, repeats))
        return np.where(rng.random((cases, 1)) < share, flips, rng.integers(0, 2, (cases, 1)))

    return draw, 0.5, share / 4, (1 - share) / 4


def rare_loud_cases():
    """Every case has noise with an SD of 0.01, but one in twenty has 0.2."""

    def draw(rng, cases, repeats):
        scale = np.where(rng.random((cases, 1)) < 0.05, 0.2, 0.01)
        return rng.uniform(0.2, 0.8, (cases, 1)) + scale * rng.normal(size=(cases, repeats))

    return draw, 0.5, 0.05 * 0.2**2 + 0.95 * 0.01**2, 0.6**2 / 12


# Each is how to draw the scores, then the true mean and variances within and between cases.
MODELS = {
    "Normal noise in every case": normal_noise(1),
    "Normal noise in 20% of cases": normal_noise(0.2),
    "Normal noise in 5% of cases": normal_noise(0.05),
    "Ratings, every case off by one at times": ratings(1),
    "Ratings, 5% of cases so": ratings(0.05),
    "0 or 1, a coin flip in 5% of cases": coin_flips(0.05),
    "Slight noise everywhere, and 20 times that in 5% of cases": rare_loud_cases(),
}


def score_coverage(model, cases, repeats, draws=DRAWS):
    """Return the share of draws in which each score metric's interval holds its true value."""
    draw, mean, within, between = model
    truths = {
        "score_mean": mean,
        "score_sd": within**0.5,
        "score_sd_between": between**0.5,
        "score_icc": between / (between + within),
    }
    rng, covered = np.random.default_rng(0), {name: [] for name in truths}
    for _ in range(draws):
        rows = draw(rng, cases, repeats).astype(float).tolist()
        found = score_metrics([_case(repeats, scores=row) for row in rows])
        for name, truth in truths.items():
            if found[name] is not None:
                covered[name].append(found[f"{name}_low"] <= truth <= found[f"{name}_high"])
    return {name: np.mean(hits) for name, hits in covered.items()}


def shift_coverage(model, cases, repeats, draws=DRAWS):
    """The new run adds a tenth of the scores' range to one case in five, and noise to any."""
    rng, hits = np.random.default_rng(0), 0
    step = 0.1 * np.ptp(model[0](rng, 1000, repeats))
    for _ in range(draws):
        before, after = np.hsplit(model[0](rng, cases, 2 * repeats).astype(float), 2)
        after = after + step * (rng.random((cases, 1)) < 0.2)
        low, high = shift_interval(list(zip(before.tolist(), after.tolist(), strict=True)))
        hits += low <= 0.2 * step <= high
    return hits / draws


def field_coverage(share, wrong, cases, repeats, draws=DRAWS):
    """In this share of the cases, a field has its other value with the chance `wrong`."""
    rng, agreement_hits, accuracy_hits = np.random.default_rng(0), 0, 0
    for _ in range(draws):
        chances = wrong * (rng.random(cases) < share)
        others = rng.binomial(repeats, chances)
        same = 1 - 2 * others * (repeats - others) / (repeats * (repeats - 1))
        shares = (
            FieldShares(s, accuracy=1 - n / repeats) for s, n in zip(same, others, strict=True)
        )
        row = count_field("field", [(_case(repeats), each) for each in shares])
        of_these_cases = np.mean(1 - 2 * chances * (1 - chances))
        agreement_hits += row["agreement_low"] <= of_these_cases <= row["agreement_high"]
        accuracy_hits += row["accuracy_low"] <= 1 - share * wrong <= row["accuracy_high"]
    return agreement_hits / draws, accuracy_hits / draws


def invoices(rng, cases, repeats, fields, noise, worse=0.0):
    """Replies whose fields are each wrong with the chance `noise`, and the first `worse` more."""

    def reply(case):
        wrong = rng.random(fields) < [noise + worse, *[noise] * (fields - 1)]
        errors = rng.integers(1, 4, fields) * wrong
        return json.dumps({f"field_{n}": f"{case}-{n}-{error}" for n, error in enumerate(errors)})

    return {f"c{case}": [reply(case) for _ in range(repeats)] for case in range(cases)}


def coverage():
    print("The lowest coverage at any size: mean, sd, sd between, icc, shift of the mean")
    for name, model in MODELS.items():
        found = [
            [*score_coverage(model, *size).values(), shift_coverage(model, *size)] for size in SIZES
        ]
        print(f"{name}: {', '.join(f'{share:.1%}' for share in np.min(found, axis=0))}")
    settings = ((1, 0.05), (1, 0.5), (0.2, 0.2), (0.05, 0.5))
    found = [field_coverage(*setting, *size) for setting in settings for size in SIZES]
    print("A field: agreement {:.1%}, accuracy {:.1%}".format(*np.min(found, axis=0)))


def change():
    print("20 cases x 5 repeats x 50 fields, each wrong in 2% of replies")
    for title, worse in (("No change", 0.0), ("One field wrong in 22%", 0.2)):
        rng, changed, named, others = np.random.default_rng(0), 0, 0, 0
        for _ in range(CHANGE_DRAWS):
            found = compare_pair(*(run_of(invoices(rng, 20, 5, 50, 0.02, w)) for w in (0, worse)))
            paths = {field["path"] for field in found["fields"] if field["significant"]}
            changed += found["verdict"] == "changed"
            named += "field_0" in paths
            others += bool(paths - {"field_0"})
        shares = (f"{count / CHANGE_DRAWS:.1%}" for count in (changed, named, others))
        print("{}: changed {}, that field named {}, another named {}".format(title, *shares))


def speed():
    """Time `analyze` on 1,000 cases x 10 repeats x 50 fields, without the fields and with."""
    for noise in (0.02, 0.5):
        replies = invoices(np.random.default_rng(0), 1000, 10, 50, noise)
        rows = [{"prompt": case, "response": text} for case in replies for text in replies[case]]
        with tempfile.TemporaryDirectory() as folder:
            log, times = Path(folder, "log.jsonl"), []
            log.write_text("\n".join(map(json.dumps, rows)))
            for setting in (
                patch.object(FieldLayout, "_survey", return_value=False),
                nullcontext(),
            ):
                with setting:
                    started = time.perf_counter()
                    driftlab.analyze([log], ["tracking.enabled=false", f"output_dir={folder}"])
                    times.append(time.perf_counter() - started)
        print(
            "{:.0%} of values wrong: {:.1f} s without fields, {:.1f} s with".format(noise, *times)
        )


def _case(repeats, **known):
    return CaseScore("case", names_with(), {}, {}, repeats, **known)


if __name__ == "__main__":
    for part in (coverage, change, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
