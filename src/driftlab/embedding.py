"""Sentence embeddings, for dense retrieval and for `semantic_similarity`."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from driftlab.errors import DriftlabError, needs_extra

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

# A tokenizer changes its own padding state as it works, so threads take turns.
_LOCK = threading.Lock()
_CHATTY = ("sentence_transformers", "transformers", "huggingface_hub", "httpx", "httpx2")


def embed(texts: Sequence[str], model: str) -> NDArray[np.float32]:
    """One unit row per text. `model` is a sentence-transformers name or folder.

    The model reads only as many tokens of a text as its own limit allows.
    """
    # Tokenizers refuse lone surrogates, which servers do send.
    valid = [text.encode("utf-8", "replace").decode() for text in texts]
    with _LOCK:
        encoder = _load(model)
        if not valid:
            return np.empty((0, encoder.get_embedding_dimension() or 0), np.float32)
        rows = encoder.encode(
            valid, batch_size=16, normalize_embeddings=True, show_progress_bar=False
        )
    return np.asarray(rows, np.float32)


@cache
def _load(model: str) -> "SentenceTransformer":
    with needs_extra("local", "Embedding text"):
        from sentence_transformers import SentenceTransformer

    try:
        with _quiet():
            # Half precision would make a vector depend visibly on its neighbours in a batch.
            encoder: SentenceTransformer = SentenceTransformer(
                model, model_kwargs={"dtype": "float32"}
            )
    except Exception as error:  # The hub, tokenizers and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DriftlabError(
            f"Cannot load the embedding model {model!r}: {cause.rstrip('.')}. "
            "Give a sentence-transformers model's name on the Hugging Face hub, or its folder."
        ) from error
    return encoder


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide loading messages and progress bars, then put the user's own settings back."""
    from transformers.utils import logging as bars

    levels = {logger: logger.level for logger in map(logging.getLogger, _CHATTY)}
    shown = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()  # type: ignore[no-untyped-call]
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if shown:
            bars.enable_progress_bar()  # type: ignore[no-untyped-call]
