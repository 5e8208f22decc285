"""The two small models of the local judge: one for entailment, and one that finds an answer."""

import hashlib
import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

from driftlab.core.embedding import loading_model, without_surrogates
from driftlab.core.errors import DriftlabError, needs_extra
from driftlab.core.hashing import hash_json

_LONGEST_SPAN = 30  # tokens


class Inference(NamedTuple):
    """The probabilities that a claim follows from a premise, and that it contradicts it."""

    entailment: float
    contradiction: float


class EntailmentModel:
    def __init__(self, model: str) -> None:
        """`model` is a cross-encoder's name on the Hugging Face hub, or its folder."""
        with needs_extra("local", "judge_model"):
            from sentence_transformers import CrossEncoder

        with loading_model("judge", model):
            self._encoder = CrossEncoder(model, model_kwargs={"dtype": "float32"})
        config = self._encoder.model.config
        # The order of the labels differs between models.
        self._labels = {str(label).lower(): int(index) for index, label in config.id2label.items()}
        if "entailment" not in self._labels or len(self._labels) < 2:
            raise DriftlabError(
                f"judge_model is {model!r}, whose labels are {', '.join(self._labels)}. Give a "
                "model with an 'entailment' label, such as cross-encoder/nli-deberta-v3-base."
            )
        self._lock = threading.Lock()
        self.name = f"{model}@{_revision(model)}"

    def infer(self, premise: str, claim: str) -> Inference:
        """Both probabilities are 0 if the model cannot read all of both texts."""
        pair = without_surrogates(premise), without_surrogates(claim)
        # One pair at a time: in a batch, a score depends slightly on its neighbours' lengths.
        with self._lock:
            tokens = self._encoder.tokenizer(*pair, verbose=False)["input_ids"]
            if len(tokens) > self._encoder.max_seq_length:
                return Inference(0.0, 0.0)
            (scores,) = self._encoder.predict([pair], apply_softmax=True, show_progress_bar=False)
        places = (self._labels.get(label) for label in Inference._fields)
        return Inference(*(0.0 if place is None else float(scores[place]) for place in places))


class SpanModel:
    def __init__(self, model: str) -> None:
        """`model` is an extractive question-answering model, on the hub or in a folder."""
        from transformers import AutoModelForQuestionAnswering, AutoTokenizer

        with loading_model("judge's span", model):
            self._tokenizer = AutoTokenizer.from_pretrained(model)
            self._model = AutoModelForQuestionAnswering.from_pretrained(model, dtype="float32")
        self._lock = threading.Lock()
        self.name = f"{model}@{_revision(model)}"

    def find(self, question: str, reply: str) -> str:
        """The part of `reply` that most likely answers `question`."""
        import torch

        reply = without_surrogates(reply)
        with self._lock, torch.inference_mode():
            tokens = self._tokenizer(
                without_surrogates(question),
                reply,
                truncation=True,
                max_length=512,
                return_offsets_mapping=True,
                return_tensors="pt",
            )
            offsets = tokens.pop("offset_mapping")[0].tolist()
            output = self._model(**tokens)
        starts, ends = output.start_logits[0].tolist(), output.end_logits[0].tolist()
        places = [place for place, part in enumerate(tokens.sequence_ids()) if part == 1]
        spans = ((i, j) for n, i in enumerate(places) for j in places[n : n + _LONGEST_SPAN])
        first, last = max(spans, key=lambda span: starts[span[0]] + ends[span[1]])
        return reply[offsets[first][0] : offsets[last][1]]


load_entailment_model, load_span_model = cache(EntailmentModel), cache(SpanModel)


def _revision(model: str) -> str:
    """The commit of a model from the hub, or a digest of a folder's files."""
    from transformers.utils.hub import cached_file

    if not Path(model).is_dir():
        return Path(str(cached_file(model, "config.json", local_files_only=True))).parent.name
    return hash_json({path.name: _digest(path) for path in Path(model).iterdir() if path.is_file()})


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
