"""How often each retriever puts an answering passage in its top five.

    python benchmarks/retrieval_quality.py FILINGS [--split tune] [--modes lexical hybrid]

FILINGS is a folder with the five 10-Ks that docs/retrieval.md lists. A question's `anchors` are
alternatives: a snippet answers it if it is from the right filing and holds every string of one.
Change the ranking against `--split tune` only, or the reported figures stop meaning anything.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import binomtest
from sklearn.feature_extraction.text import TfidfVectorizer

from driftlab.retrieval.retriever import create_retriever_from_files

QUESTIONS = Path(__file__).with_name("retrieval_questions.jsonl")
K = 5
# Put before each question when all the filings are searched together.
FILERS = {
    "aapl_2000_submission.txt": "Apple, FY2000",
    "aapl_2024_10k.html": "Apple, FY2024",
    "bac_2024_10k.txt": "Bank of America",
    "cigf5_2015_10k.html": "Commonwealth Income & Growth Fund",
    "jpm_2025_10k.txt": "JPMorgan",
}


class TfIdf:
    """The baseline: cosine over 1- and 2-grams, on the same snippets as the other modes."""

    def __init__(self, corpus):
        self.snippets = sorted(every_snippet(corpus), key=lambda snippet: snippet.id)
        self.vectorizer = TfidfVectorizer(ngram_range=(1, 2), stop_words="english")
        self.matrix = self.vectorizer.fit_transform(snippet.text for snippet in self.snippets)

    def retrieve(self, query, k):
        scores = (self.matrix @ self.vectorizer.transform([query]).T).toarray().ravel()
        return [self.snippets[n] for n in np.argsort(-scores, kind="stable")[:k]]


def every_snippet(corpus):
    return create_retriever_from_files(corpus).retrieve("", k=10**9)


def answers(snippet, question):
    text = " ".join(snippet.text.split())
    return snippet.metadata["path"] == question["filing"] and any(
        all(part in text for part in anchor) for anchor in question["anchors"]
    )


def load_questions(filings, split):
    lines = QUESTIONS.read_text("utf-8").splitlines()
    by_filing = defaultdict(list)
    for question in map(json.loads, lines):
        if question["split"] == split:
            by_filing[question["filing"]].append(question)
    for filing, questions in by_filing.items():
        snippets = every_snippet(filings / filing)
        for question in questions:
            if not any(answers(snippet, question) for snippet in snippets):
                raise SystemExit(f"No snippet of {filing} answers: {question['question']}")
    return by_filing


def hits(filings, by_filing, mode, model, together):
    found = defaultdict(list)
    for filing, questions in by_filing.items():
        corpus = filings if together else filings / filing
        if mode == "tfidf":
            retriever = TfIdf(corpus)
        else:
            chosen = None if mode == "lexical" else model
            retriever = create_retriever_from_files(corpus, mode=mode, model=chosen)
        for question in questions:
            query = question["question"]
            if together:
                query = f"{FILERS[filing]}: {query}"
            top = retriever.retrieve(query, K)
            found[question["kind"]].append(any(answers(snippet, question) for snippet in top))
    return found


def rate(outcomes):
    low, high = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return f"{sum(outcomes)}/{len(outcomes)} = {np.mean(outcomes):.0%} ({low:.0%} to {high:.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("filings", type=Path)
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--modes", nargs="+", default=["tfidf", "lexical", "dense", "hybrid"])
    parser.add_argument("--model")
    parser.add_argument("--together", action="store_true", help="search all filings at once")
    args = parser.parse_args()
    by_filing = load_questions(args.filings, args.split)
    print("| Mode | Direct | Analyst |\n|---|---|---|")
    for mode in args.modes:
        found = hits(args.filings, by_filing, mode, args.model, args.together)
        print(f"| {mode} | {rate(found['direct'])} | {rate(found['analyst'])} |")


if __name__ == "__main__":
    main()
