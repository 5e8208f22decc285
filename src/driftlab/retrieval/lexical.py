"""Score passages with BM25, extended with finance synonyms and the structure of a filing."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.glossary import Glossary, Phrase, Statement, phrases_in
from driftlab.retrieval.layout import PassageLayout
from driftlab.retrieval.postings import Postings, Scores
from driftlab.retrieval.sections import ITEM_ORDER

# Weights, relative to 1 for a word of the question that is found in the passage itself.
_BIGRAM_WEIGHT = 0.4
_SYNONYM_WEIGHT = 0.7
_NEIGHBOUR_WEIGHT = 0.35
_MEASURE_LINE_WEIGHT = 0.6
# Words such as "calculate" are rare in filings, so the weight that rarity gives them is capped.
_MAX_INSTRUCTION_IDF = 0.8
# Bonuses for the right financial statement or Item, as a share of the best passage's score.
_STATEMENT_NAMED = 0.6
_STATEMENT_FOR_MEASURE = 0.4
_STATEMENT_FOR_LINE = 0.15
_ITEM_BONUS = 0.15
# The first passages of these Items get a bonus, because "What does it do?" and "Is it being sued?"
# share no word with the passages that answer them.
_OPENING_BONUS = 0.6
_OPENS_WITH_A_SUMMARY = (ITEM_ORDER["Item 1"], ITEM_ORDER["Item 3"])


class LexicalScorer:
    def __init__(self, postings: Postings, glossary: Glossary, layout: PassageLayout) -> None:
        self._postings, self._glossary, self._layout = postings, glossary, layout
        self._statements = {
            s: self._statement_similarity(s) * layout.tabular for s in glossary.statements
        }

    def score(self, question: Sequence[str], candidates: NDArray[np.bool_]) -> Scores:
        """Score every passage. Each term's rarity (IDF) is measured among `candidates` only."""
        scores = np.zeros(self._postings.size)
        for phrase_score in self._phrase_scores(question, candidates):
            # A table's title, or the subject of a paragraph, is often one passage away.
            scores += np.maximum(
                phrase_score, _NEIGHBOUR_WEIGHT * self._layout.context_max(phrase_score)
            )
        return scores

    def section_bonus(self, question: Sequence[str], relevance: Scores) -> Scores:
        """Return each passage's bonus for being in the statement or Item that is asked about.

        `relevance` is 1 for the best passage. It scales the bonus, so that the right section does
        not promote an irrelevant passage. Only the bonus for an Item's opening is unscaled.
        """
        glossary = self._glossary
        phrases = set(phrases_in(question, glossary.synonyms))
        phrases.update(other for phrase in list(phrases) for other in glossary.synonyms[phrase])
        phrases.update(
            tuple(question[n : n + size]) for n in range(len(question)) for size in (2, 3)
        )
        needed = self._lines_for_measures(question)
        bonus = np.zeros(self._postings.size)
        for statement, similarity in self._statements.items():
            weight = max(
                _STATEMENT_NAMED * (not phrases.isdisjoint(statement.names)),
                _STATEMENT_FOR_MEASURE * any(line in needed for line in statement.lines),
                _STATEMENT_FOR_LINE * (not phrases.isdisjoint(statement.lines)),
            )
            np.maximum(bonus, weight * similarity, out=bonus)
        opening = np.zeros_like(bonus)
        for phrase in phrases_in(question, glossary.items):
            inside = self._layout.item == glossary.items[phrase]
            np.maximum(bonus, _ITEM_BONUS * inside, out=bonus)
            if glossary.items[phrase] in _OPENS_WITH_A_SUMMARY:
                opening[inside] = _OPENING_BONUS / (1 + self._layout.position_in_item[inside])
        return bonus * np.minimum(1, 2 * relevance) + opening

    def _phrase_scores(
        self, question: Sequence[str], candidates: NDArray[np.bool_]
    ) -> Iterator[Scores]:
        glossary, total = self._glossary, np.count_nonzero(candidates)

        def bm25(found: Scores, max_idf: float = math.inf) -> Scores:
            count = np.count_nonzero(found.astype(bool) & candidates)
            return found * min(max_idf, math.log(1 + (total - count + 0.5) / (count + 0.5)))

        literal_scores: dict[Phrase, Scores] = {}
        for phrase in dict.fromkeys([*((term,) for term in question), *pairwise(question)]):
            weight = 1 if len(phrase) == 1 else _BIGRAM_WEIGHT
            max_idf = _MAX_INSTRUCTION_IDF if glossary.instructions.issuperset(phrase) else math.inf
            literal_scores[phrase] = weight * bm25(self._postings.match(phrase), max_idf)
            yield literal_scores[phrase]
        for phrase in dict.fromkeys(phrases_in(question, glossary.synonyms)):
            # A synonym stands in for the phrase, so a passage gains nothing by holding both.
            literal = sum(
                literal_scores[part] for part in [*((t,) for t in phrase), *pairwise(phrase)]
            )
            longest = max(map(len, (phrase, *glossary.synonyms[phrase])))
            weight = _SYNONYM_WEIGHT * (1 + 0.4 * (min(longest, 3) - 1))
            yield np.maximum(weight * bm25(self._match_with_synonyms(phrase)) - literal, 0)
        for line in self._lines_for_measures(question):
            yield _MEASURE_LINE_WEIGHT * bm25(self._match_with_synonyms(line))

    def _lines_for_measures(self, question: Sequence[str]) -> list[Phrase]:
        measures = self._glossary.measures
        return list(dict.fromkeys(x for m in phrases_in(question, measures) for x in measures[m]))

    def _match_with_synonyms(self, phrase: Phrase) -> Scores:
        found = self._postings.match(phrase)
        for other in self._glossary.synonyms.get(phrase, ()):
            np.maximum(found, self._postings.match(other), out=found)
        return found

    def _statement_similarity(self, statement: Statement) -> Scores:
        """Score from 0 to 1 how much of a statement's title and usual lines each passage has."""
        lines = np.zeros(self._postings.size)
        for line in statement.lines:
            found = np.sign(self._match_with_synonyms(line))
            lines += np.maximum(found, 0.5 * self._layout.neighbour_max(found))
        title = np.sign(self._match_with_synonyms(statement.names[0]))
        similarity: Scores = np.clip((lines + 3 * title - 4) / 7, 0, 1)
        return similarity
