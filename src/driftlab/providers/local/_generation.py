"""Generates tokens for a left-padded batch in which each request has its own settings."""

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from driftlab.core.errors import FatalProviderError, PromptTooLongError
from driftlab.providers.local._model import Model


class BatchRow:
    """One request, and what has been generated for it."""

    def __init__(self, model: Model, request: Mapping[str, Any]) -> None:
        self.prompt = model.encode(request)
        self.tokens: list[int] = []
        # For each token, its log-probability and the likeliest tokens with theirs.
        self.scores: list[tuple[float, list[tuple[int, float]]]] = []
        self.finish_reason: str | None = None
        self._request = request
        self._end_tokens = model.end_tokens
        self._max_new_tokens = _max_new_tokens(model, len(self.prompt), request.get("max_tokens"))
        self._random = torch.Generator()
        if "seed" in request:
            self._random.manual_seed(request["seed"] % 2**64)
        else:
            self._random.seed()

    def extend(self, logits: torch.Tensor) -> None:
        token = self._choose(logits)
        if not math.isfinite(logits[token]):
            raise FatalProviderError(
                "The model's scores overflowed. Use provider.dtype=bfloat16 or float32."
            )
        if token in self._end_tokens:
            self.finish_reason = "stop"
            return
        self.tokens.append(token)
        if self._request.get("logprobs"):
            logprobs = logits.log_softmax(-1)
            top = logprobs.topk(min(self._request.get("top_logprobs", 0), len(logprobs)))
            pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
            # Ties are common in half precision, and topk orders them arbitrarily.
            ranked = sorted((p for p in pairs if math.isfinite(p[1])), key=lambda p: (-p[1], p[0]))
            self.scores.append((float(logprobs[token]), ranked))
        if len(self.tokens) >= self._max_new_tokens:
            self.finish_reason = "length"

    def _choose(self, logits: torch.Tensor) -> int:
        temperature = self._request.get("temperature", 1.0)
        best = int(logits.numpy().argmax())
        if temperature == 0 or not math.isfinite(logits[best]):
            return best
        weights = ((logits - logits[best]).double() / temperature).softmax(-1)
        top_k, top_p = self._request.get("top_k"), self._request.get("top_p", 1.0)
        if top_k or top_p < 1:
            ranked, order = weights.sort(descending=True, stable=True)
            ranked = ranked[:top_k] / ranked[:top_k].sum()
            kept = min(int((ranked.cumsum(-1) < top_p).sum()) + 1, len(ranked))
            weights[order[kept:]] = 0
        return int(torch.multinomial(weights, 1, generator=self._random))


def _max_new_tokens(model: Model, prompt: int, max_tokens: int | None) -> int:
    if prompt == 0:
        raise FatalProviderError("The prompt has no tokens. Give the model some text.")
    if model.context is None:
        if max_tokens is None:
            raise FatalProviderError("This model has no length limit of its own: set max_tokens.")
        return max_tokens
    if prompt >= model.context:
        raise PromptTooLongError(
            f"{PromptTooLongError.CAUSE}: {prompt} tokens, where prompt and "
            f"reply must fit in {model.context}. Shorten it, or choose another model."
        )
    room = model.context - (0 if model.network.config.is_encoder_decoder else prompt)
    return room if max_tokens is None else min(room, max_tokens)


@torch.inference_mode()
def generate(model: Model, rows: list[BatchRow]) -> Iterator[list[BatchRow]]:
    """After each step, yield the rows that have finished, which then leave the batch."""
    network = model.network
    batch = (_EncoderDecoderBatch if network.config.is_encoder_decoder else _Batch)(network, rows)
    while True:
        for row, logits in zip(rows, batch.step(), strict=True):
            row.extend(logits)
        yield [row for row in rows if row.finish_reason]
        unfinished = [index for index, row in enumerate(rows) if not row.finish_reason]
        if not unfinished:
            return
        if len(unfinished) < len(rows):
            batch.keep(torch.tensor(unfinished, device=network.device))
            rows = [rows[index] for index in unfinished]
        batch.tokens = torch.tensor([row.tokens[-1:] for row in rows], device=network.device)


class _Batch:
    def __init__(self, network: Any, rows: list[BatchRow]) -> None:
        self._network = network
        self._accepted = inspect.signature(network.forward).parameters
        # transformers is renaming this argument, one model at a time.
        self._cache_name = "cache" if "cache" in self._accepted else "past_key_values"
        self._cache: Any = None
        self.tokens = self._padded([row.prompt for row in rows])
        self._mask = self._padded([[1] * len(row.prompt) for row in rows])

    def step(self) -> torch.Tensor:
        """Feed `tokens`, and return each row's scores for its next one."""
        output = self._network(**self._inputs(), **{self._cache_name: self._cache}, use_cache=True)
        self._cache = output.get(self._cache_name)
        if self._cache is None:
            raise FatalProviderError(
                f"{type(self._network).__name__} keeps no attention cache, so provider local "
                "cannot generate with it. Choose a transformer that generates text."
            )
        logits: torch.Tensor = output.logits[:, -1].float().cpu()
        return logits

    def keep(self, rows: torch.Tensor) -> None:
        self._cache.reorder_cache(rows)
        self._mask = self._mask[rows]

    def _padded(self, rows: list[list[int]]) -> torch.Tensor:
        width = max(map(len, rows))
        padded = [[0] * (width - len(row)) + row for row in rows]
        return torch.tensor(padded, device=self._network.device)

    def _inputs(self) -> dict[str, Any]:
        if self._cache is not None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        positions = (self._mask.cumsum(-1) - 1).clamp(min=0)[:, -self.tokens.shape[1] :]
        optional = {"position_ids": positions, "logits_to_keep": 1}
        return {
            "input_ids": self.tokens,
            "attention_mask": self._mask,
            **{name: value for name, value in optional.items() if name in self._accepted},
        }


class _EncoderDecoderBatch(_Batch):
    def __init__(self, network: Any, rows: list[BatchRow]) -> None:
        super().__init__(network, rows)
        self._encoded = network.get_encoder()(input_ids=self.tokens, attention_mask=self._mask)[0]
        start = network.generation_config.decoder_start_token_id
        self.tokens = torch.full((len(rows), 1), start, device=network.device)

    def keep(self, rows: torch.Tensor) -> None:
        super().keep(rows)
        self._encoded = self._encoded[rows]

    def _padded(self, rows: list[list[int]]) -> torch.Tensor:
        # Encoders count positions from the first column, so their padding goes on the right.
        return super()._padded([row[::-1] for row in rows]).flip(-1)

    def _inputs(self) -> dict[str, Any]:
        return {
            "encoder_outputs": (self._encoded,),
            "attention_mask": self._mask,
            "decoder_input_ids": self.tokens,
        }
