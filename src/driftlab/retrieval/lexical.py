"""Score passages by the words of a question: BM25, read the way a filing needs."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.glossary import Glossary, Phrase, Statement, phrases_in
from driftlab.retrieval.layout import Layout
from driftlab.retrieval.postings import Postings, Scores
from driftlab.retrieval.sections import ORDER

# Weights, against 1 for a word of the question found in the passage itself.
_PAIR = 0.4
_SYNONYM = 0.7
_NEIGHBOUR = 0.35
_MEASURE_LINE = 0.6
# Words such as "calculate" are rare in filings, so the weight that rarity gives them is capped.
_INSTRUCTION = 0.8
# What being the right financial statement or Item adds, as a share of the best passage's score.
_STATEMENT_NAMED = 0.6
_STATEMENT_FOR_MEASURE = 0.4
_STATEMENT_FOR_LINE = 0.15
_ITEM = 0.15
# "What does it do?" and "Is it being sued?" share no word with the passages that answer them.
_OPENING = 0.6
_OPENS_WITH_A_SUMMARY = (ORDER["Item 1"], ORDER["Item 3"])


class LexicalScorer:
    def __init__(self, postings: Postings, glossary: Glossary, layout: Layout) -> None:
        self._postings, self._glossary, self._layout = postings, glossary, layout
        self._statements = {s: self._likeness(s) * layout.tabular for s in glossary.statements}

    def score(self, question: Sequence[str], among: NDArray[np.bool_]) -> Scores:
        """Scores for a question's terms, each as rare as it is `among` the passages asked about."""
        scores = np.zeros(self._postings.size)
        for evidence in self._evidence(question, among):
            # A table's title, or the subject of a paragraph, is often one passage away.
            scores += np.maximum(evidence, _NEIGHBOUR * self._layout.around(evidence))
        return scores

    def place_bonus(self, question: Sequence[str], relevance: Scores) -> Scores:
        """What each passage gains by being in the statement or Item that the question needs.

        `relevance` is 1 for the best passage. The right place does not rescue an irrelevant one.
        """
        glossary = self._glossary
        said = set(phrases_in(question, glossary.synonyms))
        said.update(other for phrase in list(said) for other in glossary.synonyms[phrase])
        said.update(tuple(question[n : n + size]) for n in range(len(question)) for size in (2, 3))
        needed = self._lines_needed(question)
        bonus = np.zeros(self._postings.size)
        for statement, likeness in self._statements.items():
            weight = max(
                _STATEMENT_NAMED * (not said.isdisjoint(statement.names)),
                _STATEMENT_FOR_MEASURE * any(line in needed for line in statement.lines),
                _STATEMENT_FOR_LINE * (not said.isdisjoint(statement.lines)),
            )
            np.maximum(bonus, weight * likeness, out=bonus)
        opening = np.zeros_like(bonus)
        for phrase in phrases_in(question, glossary.items):
            inside = self._layout.item == glossary.items[phrase]
            np.maximum(bonus, _ITEM * inside, out=bonus)
            if glossary.items[phrase] in _OPENS_WITH_A_SUMMARY:
                opening[inside] = _OPENING / (1 + self._layout.place_in_item[inside])
        return bonus * np.minimum(1, 2 * relevance) + opening

    def _evidence(self, question: Sequence[str], among: NDArray[np.bool_]) -> Iterator[Scores]:
        glossary, total = self._glossary, np.count_nonzero(among)

        def bm25(found: Scores, most: float = math.inf) -> Scores:
            count = np.count_nonzero(found.astype(bool) & among)
            return found * min(most, math.log(1 + (total - count + 0.5) / (count + 0.5)))

        own: dict[Phrase, Scores] = {}
        for phrase in dict.fromkeys([*((term,) for term in question), *pairwise(question)]):
            weight = 1 if len(phrase) == 1 else _PAIR
            most = _INSTRUCTION if glossary.instructions.issuperset(phrase) else math.inf
            own[phrase] = weight * bm25(self._postings.match(phrase), most)
            yield own[phrase]
        for phrase in dict.fromkeys(phrases_in(question, glossary.synonyms)):
            # A synonym stands in for the phrase, so a passage gains nothing by holding both.
            earned = sum(own[part] for part in [*((t,) for t in phrase), *pairwise(phrase)])
            longest = max(map(len, (phrase, *glossary.synonyms[phrase])))
            weight = _SYNONYM * (1 + 0.4 * (min(longest, 3) - 1))
            yield np.maximum(weight * bm25(self._any_wording(phrase)) - earned, 0)
        for line in self._lines_needed(question):
            yield _MEASURE_LINE * bm25(self._any_wording(line))

    def _lines_needed(self, question: Sequence[str]) -> list[Phrase]:
        measures = self._glossary.measures
        return list(dict.fromkeys(x for m in phrases_in(question, measures) for x in measures[m]))

    def _any_wording(self, phrase: Phrase) -> Scores:
        found = self._postings.match(phrase)
        for other in self._glossary.synonyms.get(phrase, ()):
            np.maximum(found, self._postings.match(other), out=found)
        return found

    def _likeness(self, statement: Statement) -> Scores:
        """From 0 to 1: how much of a statement's title and usual lines each passage has."""
        lines = np.zeros(self._postings.size)
        for line in statement.lines:
            found = np.sign(self._any_wording(line))
            lines += np.maximum(found, 0.5 * self._layout.beside(found))
        title = np.sign(self._any_wording(statement.names[0]))
        likeness: Scores = np.clip((lines + 3 * title - 4) / 7, 0, 1)
        return likeness
