"""Questions answered from retrieved passages, with citations."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.answers.expected import marked
from driftlab.answers.grounding import unsupported_figures
from driftlab.answers.prose import read_prose
from driftlab.answers.question import question_of
from driftlab.records import Answer, Case, Snippet, Span
from driftlab.resources import DATA
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask

_INSTRUCTIONS = (
    "Answer the question in one sentence, using only the passages. "
    "Cite the id of the passage you used, in square brackets."
)
_EXAMPLE_PASSAGE = Snippet("example#p1", "The company leases its head office in Dover.", {})
_EXAMPLE = "Where is the head office?", "According to [example#p1], it is in Dover."


@dataclass(kw_only=True)
class RagTask(CaseTask):
    name: str = "rag"
    corpus: Path | None = None

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        from driftlab.retrieval.retriever import retriever_for

        cases = self._read_cases("rag" if self.corpus is None else "any_10k")
        framing = self._framing(
            _INSTRUCTIONS, examples=[(_ask(_EXAMPLE[0], [_EXAMPLE_PASSAGE]), _EXAMPLE[1])]
        )
        index = retriever_for(Path(self.corpus or DATA / "sec"), retriever)
        prepared = []
        for case in cases:
            started, clock = time.time(), time.perf_counter()
            snippets = tuple(index.retrieve(case.prompt, k=retriever.k))
            span = Span(started, 1000 * (time.perf_counter() - clock))
            messages = framing.messages(_ask(case.prompt, snippets))
            prepared.append(replace(case, messages=messages, snippets=snippets, retrieval=span))
        inputs = {"corpus_hash": index.corpus_hash, **framing.inputs}
        return Workload(tuple(prepared), inputs, tuple(index.warnings))

    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        sources = [snippet.id for snippet in case.snippets]
        answer = read_prose(text, sources, question=question_of(case))
        passages = [_passage(snippet) for snippet in case.snippets]
        if missing := unsupported_figures(text, passages, sources):
            answer = replace(answer, details={**answer.details, "unsupported_figures": missing})
        return marked(answer, case, text, tolerance_pct)


def _passage(snippet: Snippet) -> str:
    """Rows from the middle of a table mean nothing without its column heads."""
    head = snippet.metadata.get("table_head")
    return f"{head}\n{snippet.text}" if head else snippet.text


def _ask(question: str, snippets: Iterable[Snippet]) -> str:
    passages = [f"[{snippet.id}] {_passage(snippet)}" for snippet in snippets]
    return "\n\n".join([*passages, f"Question: {question}"])
