"""Time to index and to query two bank 10-Ks in the lexical mode, and ten copies of them.

    python benchmarks/retrieval_speed.py FILINGS

Each measurement runs in a new process with an empty cache, after the imports.
"""

import json
import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from driftlab.retrieval.retriever import create_retriever_from_files

BANKS = ("bac_2024_10k.txt", "jpm_2025_10k.txt")
QUESTIONS = Path(__file__).with_name("retrieval_questions.jsonl")
ROUNDS = 3


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(corpus):
    questions = [json.loads(line) for line in QUESTIONS.read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DRIFTLAB_CACHE_DIR"] = cache
        retriever, first = timed(create_retriever_from_files, corpus)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        _, again = timed(create_retriever_from_files, corpus)
    ms = [1000 * timed(retriever.retrieve, question["question"])[1] for question in questions]
    return first, again, statistics.median(ms), max(ms), peak_mb


def main():
    filings = Path(sys.argv[1])
    print("| Filings | Index (s) | From cache (s) | Median query (ms) | Slowest (ms) | Peak MB |")
    print("|---|---|---|---|---|---|")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as corpus:
            for copy in range(copies):
                for bank in BANKS:
                    shutil.copyfile(filings / bank, Path(corpus) / f"{copy}_{bank}")
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                rounds = pool.map(measure, [corpus] * ROUNDS, chunksize=1)
        medians = (f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True))
        print(f"| {2 * copies} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
