"""How often driftlab calls two replies the same, or a reply correct, when their labels do.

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
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.core.records import Case, Output, Variant
from driftlab.scoring.judges import Rulings
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import ANSWER, MEANING
from driftlab.tasks.prompt import PromptTask

TOLERANCE_PCT = 1.0  # for `accuracy`, since the people who marked such replies forgave that much
Row = dict[str, Any]


class Pair(NamedTuple):
    case: Case
    a: str
    b: str


def rows_of(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def load(path: Path, split: str) -> list[Row]:
    def split_of(row: Row) -> str:
        key = row.get("original") or row["prompt"]
        return "tune" if hashlib.sha256(key.encode()).digest()[0] % 2 else "report"

    return [row for row in rows_of(path) if split_of(row) == split]


def model_written(name: str, split: str) -> list[Row]:
    return rows_of(Path(__file__).with_name(f"{name}.{split}.jsonl"))


def case_of(row: Row) -> Case:
    return Case("case", row.get("prompt", ""), expected=row.get("expected"))


def read(case: Case, text: str) -> Variant:
    return Variant(Output(text), PromptTask().check(case, text, TOLERANCE_PCT))


def grouped(rows: Iterable[Row], *names: str) -> Iterator[tuple[Row, Row]]:
    """Each two rows that share these fields, and whose replies are not the same text."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    for group in groups.values():
        for a, b in combinations(group, 2):
            if a["response"] != b["response"]:
                yield a, b


def marked_pairs(rows: Iterable[Row]) -> tuple[list[Pair], list[Pair]]:
    """Equal pairs have two correct replies to one question, and unequal pairs have one."""
    found = defaultdict(list)
    for a, b in grouped(rows, "prompt"):
        found[a["correct"] + b["correct"]].append(Pair(case_of(a), a["response"], b["response"]))
    return found[2], found[1]


def choice_pairs(rows: Iterable[Row]) -> tuple[list[Pair], list[Pair]]:
    found = defaultdict(list)
    for a, b in grouped((row for row in rows if row["final"] is not None), "model", "prompt"):
        found[a["final"] == b["final"]].append(Pair(case_of(a), a["response"], b["response"]))
    return found[True], found[False]


def edit_pairs(rows: Iterable[Row], *, harmless: bool) -> list[Pair]:
    chosen = (row for row in rows if row["consistent"] == harmless)
    return [
        Pair(case_of(r), r["original"], r["edited"]) for r in chosen if r["original"] != r["edited"]
    ]


def replaced_figures(rows: Iterable[Row]) -> list[Pair]:
    """Each original summary, once for each number in it, with its first digit changed."""
    return [
        Pair(Case("case", ""), text, f"{text[: at.start()]}{int(at[0]) % 9 + 1}{text[at.end() :]}")
        for text in sorted({row["original"] for row in rows})
        for at in re.finditer(r"(?<![\w.,-])[1-9]", text)
    ]


class Table:
    def __init__(self, shows_errors: bool) -> None:
        self._shows_errors = shows_errors
        print("| Pairs | Count | Same | Different | Undecided |\n|---|---|---|---|---|")

    def pairs(
        self,
        name: str,
        pairs: list[Pair],
        truth: bool,
        level: Level = ANSWER,
        judge: Rulings | None = None,
    ) -> None:
        found = []
        for case, a, b in pairs:
            context = Context(0.0, rulings=judge, asks_meaning=True, case=case)
            verdict = level.verdict(read(case, a), read(case, b), context, ask=True)
            found.append((verdict.value, truth, (verdict.reason, a[-300:], b[-300:])))
        self._row(name, [value for value, *_ in found], found)

    def marks(self, name: str, rows: list[Row]) -> None:
        """The columns are then: agrees with the label, disagrees, and undecided."""
        found = []
        for row in rows:
            correct = read(case_of(row), row["response"]).answer.correct
            found.append((None if correct is None else correct == row["correct"], True, row))
        self._row(
            f"`accuracy` agrees with the label: {name}", [value for value, *_ in found], found
        )

    def _row(self, name: str, values: list[bool | None], found: list[Any]) -> None:
        counts = Counter(values)
        shares = " | ".join(f"{counts[v] / (len(values) or 1):.1%}" for v in (True, False, None))
        print(f"| {name} | {len(values):,} | {shares} |", flush=True)
        for value, truth, shown in found if self._shows_errors else ():
            if value != truth:
                print("   ", value, shown)


def measure(data: Path, split: str, table: Table, judge_model: str | None, sample: int) -> None:
    trivia, edits = load(data / "trivia.jsonl", split), load(data / "edits.jsonl", split)
    written = [*model_written("summary_edits", split), *model_written("note_edits", split)]
    short = marked_pairs(trivia)
    for name, (equal, unequal) in {
        "Worked choices": choice_pairs(load(data / "worked.jsonl", split)),
        "Worked numeric answers": marked_pairs(model_written("numeric_pairs", split)),
        "Short answers": short,
    }.items():
        table.pairs(f"{name}: equal", equal, True)
        table.pairs(f"{name}: unequal", unequal, False)
    for name, rows in {"summaries": edits, "model-written summaries": written}.items():
        table.pairs(f"Edits of {name}: harmless", edit_pairs(rows, harmless=True), True)
        table.pairs(f"Edits of {name}: harmful", edit_pairs(rows, harmless=False), False)
    table.pairs("Edits that replace one figure", replaced_figures([*edits, *written]), False)
    table.marks("numeric", model_written("numeric_answers", split))
    table.marks("worked numeric", model_written("numeric_pairs", split))
    table.marks("short", trivia)
    if not judge_model:
        return
    from driftlab.core.resources import shipped_config
    from driftlab.scoring.local_judge import LocalJudge
    from driftlab.scoring.local_models import load_entailment_model, load_span_model

    spans = load_span_model(shipped_config("config")["judge_span_model"])
    judge = LocalJudge(load_entailment_model(judge_model), spans)
    for name, pairs, truth, level in (
        ("Short answers, judged: equal", short[0], True, ANSWER),
        ("Short answers, judged: unequal", short[1], False, ANSWER),
        (
            "Edits of summaries, judged by meaning: harmless",
            edit_pairs(edits, harmless=True),
            True,
            MEANING,
        ),
        (
            "Edits of summaries, judged by meaning: harmful",
            edit_pairs(edits, harmless=False),
            False,
            MEANING,
        ),
    ):
        drawn = random.Random(0).sample(pairs, min(sample, len(pairs)))
        table.pairs(name, drawn, truth, level, Rulings(judge.name, judge))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--judge", metavar="MODEL", help="also measure this judge_model")
    parser.add_argument("--sample", type=int, default=200, help="pairs to judge for each row")
    parser.add_argument(
        "--errors", action="store_true", help="print each outcome that is not right"
    )
    args = parser.parse_args()
    data = args.data or Path(os.environ.get("DRIFTLAB_REFERENCE_DATA", ""), "answers")
    if not (data / "worked.jsonl").is_file():
        parser.error(f"{data} has no worked.jsonl. Give the folder of labelled answers.")
    measure(data, args.split, Table(args.errors), args.judge, args.sample)


if __name__ == "__main__":
    main()
