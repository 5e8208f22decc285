"""The `retriever` config group."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class RetrieverSettings:
    mode: Literal["lexical", "dense", "hybrid"] = "lexical"
    k: int = 5
    chunk_size: int = 200
    overlap: int = 50
    model: str | None = None
