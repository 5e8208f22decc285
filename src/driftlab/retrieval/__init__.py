"""Search filings for the RAG task, with the same ranking on every run.

Start at `retriever`, the public interface. To build the cached `index`, `corpus` extracts each
file's text (`documents`, `markup`, `cleaning`), finds its 10-K Items (`sections`) and its company
(`filers`), and splits it into passages (`chunking`). For each question, `ranking` combines BM25
scores (`lexical`, `postings`, `glossary`) with optional embedding scores (`dense`).
"""
