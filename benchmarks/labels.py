"""How well people's labels of a sample correct a run's figures, and how long `rescore` takes.

python -m benchmarks.labels [accuracy] [pairs] [speed]

`accuracy` reads labels/nq301.jsonl in the folder that DRIFTLAB_REFERENCE_DATA names.
"""

import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import driftlab
from driftlab.core.records import HumanLabel
from driftlab.core.records.labels import CORRECT, SAME
from driftlab.scoring.judging import score_pairs_and_checks
from driftlab.scoring.scorers import Scorers
from driftlab.scoring.user_functions import UserFunction
from driftlab.stats.counting.intervals import clopper_pearson
from driftlab.stats.counting.metrics import score_case
from driftlab.stats.counting.review import REVIEWED_METRICS, Review
from driftlab.stats.counting.review_sample import draw, items_of
from driftlab.workflows.stored.sealed import load_sealed
from tests.support import UNTRACKED, run_of

DRAWS, LABELS = 400, 150


def corrected(run, scores, question, people, seed, labels=LABELS):
    """Return the correction that `people` give, and their labels, for a run with this id."""
    drawn = draw(items_of(run, question), seed, labels)
    given = [HumanLabel(*each.item, people(each), "people", len(drawn)) for each in drawn]
    run = replace(run, info=replace(run.info, id=seed), human_labels=tuple(given))
    return Review(run).corrections(scores)[REVIEWED_METRICS[question]], given


def of_real_answers(data, judge="bem", draws=DRAWS):
    """Return the coverage and width with the judge, and the same from the labels alone."""
    path = Path(data, "labels/nq301.jsonl")
    people = {r["case_id"]: r["people"] for r in map(json.loads, path.read_text().splitlines())}
    with tempfile.TemporaryDirectory() as folder:
        (outcome,) = driftlab.analyze(
            [path], [UNTRACKED, f"output_dir={folder}"], correct_field=judge
        )
        run = load_sealed(outcome.bundle)[0]
    scores, truth = [score_case(r, run.info) for r in run.cases], np.mean(list(people.values()))
    found = []
    for seed in map(str, range(draws)):
        correction, given = corrected(run, scores, CORRECT, lambda d: people[d.item.case_id], seed)
        alone = clopper_pearson(np.mean([label.value for label in given]), len(given))
        found.append(
            [(low <= truth <= high, high - low) for low, high in (correction.interval, alone)]
        )
    return np.mean(found, axis=0)


def of_pairs(judge_errors, draws=DRAWS, cases=40, repeats=6):
    """Each reply has one of two answers, in one of several wordings. With None, there is no judge.

    The judge misreads a share of the replies, and so errs on every pair that has such a reply.
    Return the coverage of this run's rate and of the model's, and the mean width.
    """
    rng, found = np.random.default_rng(0), []
    for seed in map(str, range(draws)):
        shares = rng.beta(4, 1, cases)
        answers = {f"c{case}": rng.random(repeats) < share for case, share in enumerate(shares)}
        run = run_of({id_: [_worded(a, rng) for a in own] for id_, own in answers.items()})
        if judge_errors is not None:
            misread = {
                (r.case.id, o.text): rng.random() < judge_errors
                for r in run.cases
                for o in r.variants
            }
            judge = UserFunction("levels", "answer", "judge", _judge(misread))
            run = score_pairs_and_checks(run, Scorers({"answer": judge}))
        scores = [score_case(result, run.info) for result in run.cases]
        low, high = corrected(run, scores, SAME, _same_answer, seed)[0].interval
        own = np.mean(
            [((a[:, None] == a).sum() - repeats) / (repeats**2 - repeats) for a in answers.values()]
        )
        model = np.mean(shares**2 + (1 - shares) ** 2)
        found.append((low <= own <= high, low <= model <= high, high - low))
    return np.mean(found, axis=0)


def _worded(answer, rng):
    return (
        f"{'lend' if answer else 'wait'} {rng.choice(['now', 'today', 'here', 'then', 'please'])}"
    )


def _judge(misread):
    return lambda output, id: output.startswith("lend") != misread[id, output]


def _same_answer(drawn):
    return len({drawn.case.result.ranked[place][0].text[:4] for place in drawn.places}) == 1


def accuracy():
    for judge in ("bem", "gpt4"):
        ours, alone = of_real_answers(os.environ["DRIFTLAB_REFERENCE_DATA"], judge)
        print(
            f"{judge}: covered {ours[0]:.1%}, width {ours[1]:.3f}; "
            f"labels alone {alone[0]:.1%}, {alone[1]:.3f}"
        )


def pairs():
    for errors in (None, 0.0, 0.02, 0.15):
        own, model, width = of_pairs(errors)
        print(f"misread {errors}: covered {own:.1%} (run), {model:.1%} (model); width {width:.3f}")


def speed():
    """Time both commands on one run of 10,000 trials, with three variants a case."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        first = driftlab.measure(
            lambda prompt: f"{'Some words. ' * 80}Answer: {rng.integers(3)}",
            [f"Question {n}?" for n in range(1000)],
            repeats=10,
            output_dir=folder,
            tracking={"enabled": False},
        )
        settings = [UNTRACKED, f"output_dir={folder}"]
        trace = Path(folder, "trace.jsonl")  # apart from its bundle, so that it is not verified
        trace.write_bytes((first.bundle / "trace.jsonl").read_bytes())
        for name, command in 2 * [
            ("analyze", lambda: driftlab.analyze([trace], settings)),
            (
                "analyze, verifying",
                lambda: driftlab.analyze([first.bundle / "trace.jsonl"], settings),
            ),
            ("rescore", lambda: driftlab.rescore(first.bundle, settings)),
        ]:
            started = time.perf_counter()
            command()
            print(f"{name}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    for part in (accuracy, pairs, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
