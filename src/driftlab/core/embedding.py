"""Sentence embeddings, for dense retrieval and for `semantic_similarity`."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from driftlab.core.errors import DriftlabError, needs_extra

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

# A tokenizer mutates its padding state, so only one thread may use it at a time.
_LOCK = threading.Lock()
_SPARE_TOKENS = 8  # room for special tokens, and for a split word to tokenize differently
_NOISY_LOGGERS = ("sentence_transformers", "transformers", "huggingface_hub", "httpx", "httpx2")


def embed(texts: Sequence[str], model: str) -> NDArray[np.float32]:
    """Return one unit vector per text. `model` is a sentence-transformers name or folder.

    A text that is too long for the model is split into equal chunks, whose vectors are averaged.
    """
    with _LOCK:
        encoder = _load(model)
        if not texts:
            return np.empty((0, encoder.get_embedding_dimension() or 0), np.float32)
        parts = [_split_to_fit(without_surrogates(text), encoder) for text in texts]
        rows = encoder.encode(
            list(chain(*parts)), batch_size=16, normalize_embeddings=True, show_progress_bar=False
        )
    starts = np.cumsum([0, *map(len, parts[:-1])])
    sums = np.add.reduceat(np.asarray(rows, np.float32), starts)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12), np.float32)


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, which servers do send and tokenizers reject."""
    return text.encode("utf-8", "replace").decode()


def _split_to_fit(text: str, encoder: "SentenceTransformer") -> list[str]:
    if not (limit := encoder.max_seq_length) or limit == math.inf:
        return [text]
    spans = encoder.tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )["offset_mapping"]
    if len(spans) + encoder.tokenizer.num_special_tokens_to_add() <= limit:
        return [text]
    count = math.ceil(len(spans) / max(1, limit - _SPARE_TOKENS))
    cuts = [0, *(spans[len(spans) * part // count][0] for part in range(1, count)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


@cache
def _load(model: str) -> "SentenceTransformer":
    with needs_extra("local", "Embedding text"):
        from sentence_transformers import SentenceTransformer

    with loading_model("embedding", model):
        # In half precision, a vector would depend noticeably on the other texts in its batch.
        encoder: SentenceTransformer = SentenceTransformer(model, model_kwargs={"dtype": "float32"})
    return encoder


@contextmanager
def loading_model(role: str, model: str) -> Iterator[None]:
    """Silence a model's loading output, and turn any failure into a one-line `DriftlabError`."""
    try:
        with _quiet():
            yield
    except Exception as error:  # The hub, tokenizers and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DriftlabError(
            f"Cannot load the {role} model {model!r}: {cause.rstrip('.')}. "
            "Give a sentence-transformers model's name on the Hugging Face hub, or its folder."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide loading messages and progress bars, then restore the user's logging settings."""
    from transformers.utils import logging as bars

    levels = {logger: logger.level for logger in map(logging.getLogger, _NOISY_LOGGERS)}
    shown = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if shown:
            bars.enable_progress_bar()
