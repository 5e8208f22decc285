"""The RAG task: the model answers from retrieved passages and cites them."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from driftlab.answers.expected import with_correctness
from driftlab.answers.figures import TIME_KINDS, find_figures
from driftlab.answers.grounding import unsupported_figures
from driftlab.answers.question import question_of
from driftlab.answers.reading import read_answer
from driftlab.answers.typography import strip_markup
from driftlab.core.names import CONTEXT_ORDER
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import DEFAULT_READING, Answer, Case, ReaderSettings, Snippet, Span
from driftlab.core.resources import DATA
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask
from driftlab.tasks.forms import random_for
from driftlab.tasks.rewrites import reordered

_INSTRUCTIONS = (
    "Answer the question in one sentence, using only the passages. "
    "Cite the id of the passage you used, in square brackets."
)
_SIGNS = re.compile("[-−()]")
_EXAMPLE_PASSAGE = Snippet("example#p1", "The company leases its head office in Dover.", {})
_EXAMPLE = "Where is the head office?", "According to [example#p1], it is in Dover."


@dataclass(kw_only=True)
class RagTask(CaseTask):
    name: str = "rag"
    corpus: Path | None = None

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        from driftlab.retrieval.retriever import retriever_for

        cases = self._read_cases("rag" if self.corpus is None else "any_10k")
        prompt_parts = self._prompt_parts(
            _INSTRUCTIONS, examples=[(_with_passages(_EXAMPLE[0], [_EXAMPLE_PASSAGE]), _EXAMPLE[1])]
        )
        index = retriever_for(Path(self.corpus or DATA / "sec"), retriever)
        prepared = []
        for case in cases:
            started, clock = time.time(), time.perf_counter()
            snippets = tuple(index.retrieve(case.prompt, k=retriever.k))
            if (form := case.form) and form.perturbation == CONTEXT_ORDER:
                snippets = tuple(reordered(snippets, random_for(form.original, CONTEXT_ORDER)))
            span = Span(started, 1000 * (time.perf_counter() - clock))
            framed = prompt_parts.add_to(case, partial(_with_passages, snippets=snippets))
            prepared.append(replace(framed, snippets=snippets, retrieval=span))
        inputs = {"corpus_hash": index.corpus_hash, **prompt_parts.inputs}
        return Workload(tuple(prepared), inputs, (*index.warnings, *_retrieval_warnings(prepared)))

    def check(
        self,
        case: Case,
        text: str,
        tolerance_pct: float,
        settings: ReaderSettings = DEFAULT_READING,
    ) -> Answer:
        sources = [snippet.id for snippet in case.snippets]
        question = question_of(case, settings)
        answer = read_answer(text, sources, question=question)
        passages = [_passage_text(snippet) for snippet in case.snippets]
        if missing := unsupported_figures(text, passages, sources):
            answer = replace(answer, details={**answer.details, "unsupported_figures": missing})
        return with_correctness(answer, text, case.expected, tolerance_pct, question)


def _retrieval_warnings(cases: Sequence[Case]) -> list[str]:
    missed = [case.id for case in cases if not case.form and _misses_expected_amount(case)]
    warning = (
        f"Retrieval missed the expected figure in {count_of(len(missed), 'case')} "
        f"({some_of(missed, 5)}): it is in no retrieved passage. Unless it is calculated from "
        "them, the model cannot know it. Raise retriever.k, or try another retriever."
    )
    return [warning] if missed else []


def _misses_expected_amount(case: Case) -> bool:
    """Return whether amounts are expected and no passage has any of them, at any scale or sign."""
    alternatives = case.expected if isinstance(case.expected, list) else [case.expected]
    text = strip_markup("; ".join(str(each) for each in alternatives if each is not None))
    amounts = [text[f.start : f.end] for f in find_figures(text) if f.kind not in TIME_KINDS]
    if not amounts:
        return False
    passages = [_SIGNS.sub(" ", _passage_text(snippet)) for snippet in case.snippets]
    retrieved = _significant_digits(" ".join(passages))
    return all(
        retrieved.isdisjoint(_significant_digits(amount))
        and unsupported_figures(_SIGNS.sub(" ", amount), passages, ())
        for amount in amounts
    )


def _significant_digits(text: str) -> set[str]:
    return {re.sub(r"\D", "", number).strip("0") for number in re.findall(r"\d[\d,.]*", text)}


def _passage_text(snippet: Snippet) -> str:
    """Return the snippet's text after any table header, without which its rows mean nothing."""
    head = snippet.metadata.get("table_head")
    return f"{head}\n{snippet.text}" if head else snippet.text


def _with_passages(question: str, snippets: Iterable[Snippet]) -> str:
    passages = [f"[{snippet.id}] {_passage_text(snippet)}" for snippet in snippets]
    return "\n\n".join([*passages, f"Question: {question}"])
