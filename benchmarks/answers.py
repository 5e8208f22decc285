"""How often driftlab reads an answer as its label says.

    python -m benchmarks.answers [DATA] [--split tune] [--judge MODEL] [--sample N] [--errors]

DATA holds worked.jsonl, trivia.jsonl and edits.jsonl, which docs/answers.md credits. It defaults
to $DRIFTLAB_REFERENCE_DATA/answers. A hash of the question, or of the original summary, puts each
row in one split. The cases beside this file are model-written and model-labelled, with a file for
each split.
Change the rules against `--split tune` only, or the reported figures stop meaning anything.
"""

import argparse
import hashlib
import json
import os
import random
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from scipy.stats import binomtest

from driftlab.entailment import load_judge
from driftlab.records import Case, Output, Variant
from driftlab.sameness.answers import same_answer
from driftlab.sameness.meaning import same_meaning
from driftlab.tasks.prompt import PromptTask

TOLERANCE_PCT = 1.0


def rows_of(path):
    with path.open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def load(path, split):
    def split_of(row):
        key = row.get("original") or row["prompt"]
        return "tune" if hashlib.sha256(key.encode()).digest()[0] % 2 else "report"

    return [row for row in rows_of(path) if split_of(row) == split]


def model_written(name, split):
    return rows_of(Path(__file__).with_name(f"{name}.{split}.jsonl"))


def read(text, prompt="", expected=None):
    return PromptTask().check(Case("case", prompt, expected=expected), text, TOLERANCE_PCT)


def worked(rows):
    """Pairs of one model's replies to one question. Each outcome comes with what it judged."""
    groups = defaultdict(list)
    for row in rows:
        if row["final"] is not None:
            groups[row["model"], row["prompt"]].append((row, read(row["response"], row["prompt"])))
    found = {True: [], False: []}
    for group in groups.values():
        for (a, ours), (b, theirs) in combinations(group, 2):
            shown = (a["final"], ours.value[:80], b["final"], theirs.value[:80])
            found[a["final"] == b["final"]].append((same_answer(ours, theirs), shown))
    yield "Worked replies with the same final choice, called the same", True, found[True]
    yield "With different final choices, called the same", False, found[False]


def marking(name, rows):
    outcomes = [
        (read(row["response"], row["prompt"], row["expected"]).correct == row["correct"], row)
        for row in rows
    ]
    yield f"`accuracy` agrees with the label: {name}", True, outcomes


def edits(name, rows, same):
    for harmless, kind in ((True, "Harmless"), (False, "Harmful")):
        chosen = [row for row in rows if row["consistent"] == harmless]
        outcomes = [(same(row["original"], row["edited"]), row) for row in chosen]
        yield f"{kind} edits of {name}", harmless, outcomes


def by_rules(a, b):
    return same_answer(read(a), read(b))


def by_judge(model):
    entails = load_judge(model).entails

    def same(a, b):
        return same_meaning(Variant(Output(a), read(a)), Variant(Output(b), read(b)), entails)

    return same


def measures(data, split, judge_model=None, sample=None):
    """Each measure's name, the outcome that is right, and its outcomes."""
    yield from worked(load(data / "worked.jsonl", split))
    yield from marking("numeric answers about filings", model_written("numeric_answers", split))
    yield from marking("short factual answers", load(data / "trivia.jsonl", split))
    edited = load(data / "edits.jsonl", split)
    with_figures = [row for row in edited if read(row["original"]).figures]
    yield from edits("summaries with figures, called the same answer", with_figures, by_rules)
    yield from edits("all summaries, called the same answer", edited, by_rules)
    written = {kind: model_written(f"{kind}_edits", split) for kind in ("summary", "note")}
    for kind, rows in written.items():
        yield from edits(f"a model-written {kind}, called the same answer", rows, by_rules)
    if judge_model:
        same = by_judge(judge_model)
        drawn = random.Random(0).sample(edited, min(sample or len(edited), len(edited)))
        yield from edits("all summaries, called the same meaning", drawn, same)
        for kind, rows in written.items():
            yield from edits(f"a model-written {kind}, called the same meaning", rows, same)


def rate(outcomes):
    hits = sum(outcome for outcome, _ in outcomes)
    low, high = binomtest(hits, len(outcomes)).proportion_ci(method="wilson")
    return f"{hits}/{len(outcomes)} = {hits / len(outcomes):.1%} ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--judge", metavar="MODEL", help="also measure meaning_agreement")
    parser.add_argument("--sample", type=int, help="judge only this many edits, drawn with a seed")
    parser.add_argument("--errors", action="store_true", help="print each wrong outcome")
    args = parser.parse_args()
    data = args.data or Path(os.environ.get("DRIFTLAB_REFERENCE_DATA", ""), "answers")
    if not (data / "worked.jsonl").is_file():
        parser.error(f"{data} has no worked.jsonl. Give the folder of labelled answers.")
    print("| Measure | Result (95% interval) |\n|---|---|")
    for name, right, outcomes in measures(data, args.split, args.judge, args.sample):
        print(f"| {name} | {rate(outcomes) if outcomes else 'no rows'} |", flush=True)
        for outcome, shown in outcomes if args.errors else ():
            if outcome != right:
                print("   ", shown)


if __name__ == "__main__":
    main()
