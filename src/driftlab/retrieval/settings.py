"""The settings of the `retriever` config group."""

from dataclasses import dataclass
from typing import Literal, get_args

from driftlab.core.errors import DriftlabError

Mode = Literal["lexical", "dense", "hybrid"]
DEFAULT_MODEL = "intfloat/e5-small-v2"


@dataclass(frozen=True, kw_only=True)
class RetrieverSettings:
    mode: Mode = "lexical"
    k: int = 5
    chunk_size: int = 200  # words
    overlap: int = 50
    model: str | None = None  # None: DEFAULT_MODEL, in the modes that use one

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise DriftlabError(
                f"retriever.mode is {self.mode!r}. Choose lexical, dense or hybrid."
            )
        require_count("retriever.k", self.k, 1)
        require_count("retriever.chunk_size", self.chunk_size, 1)
        require_count("retriever.overlap", self.overlap, 0)
        if self.overlap >= self.chunk_size:
            raise DriftlabError(
                f"retriever.overlap ({self.overlap}) must be less than retriever.chunk_size "
                f"({self.chunk_size}). Lower the overlap, or raise the size."
            )
        if self.mode == "lexical" and self.model is not None:
            raise DriftlabError(
                f"retriever.model is {self.model!r}, but the lexical mode uses no model. "
                "Choose retriever=dense or retriever=hybrid, or leave the model out."
            )


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise DriftlabError(f"{name} is {value!r}. Give a whole number, {least} or more.")
