"""A local entailment model, which judges `meaning_agreement`."""

import hashlib
import threading
from functools import cache
from pathlib import Path

from driftlab.embedding import encodable, loading
from driftlab.errors import DriftlabError, needs_extra
from driftlab.hashing import hash_json


class Judge:
    def __init__(self, model: str) -> None:
        """`model` is a cross-encoder's name on the Hugging Face hub, or its folder."""
        with needs_extra("local", "judge_model"):
            from sentence_transformers import CrossEncoder

        with loading("judge", model):
            self._encoder = CrossEncoder(model, model_kwargs={"dtype": "float32"})
        config = self._encoder.model.config
        # The order of the labels differs between models.
        labels = {str(label).lower(): int(index) for index, label in config.id2label.items()}
        if "entailment" not in labels or len(labels) < 2:
            raise DriftlabError(
                f"judge_model is {model!r}, whose labels are {', '.join(labels)}. Give a model "
                "with an 'entailment' label, such as cross-encoder/nli-deberta-v3-base."
            )
        self._label = labels["entailment"]
        self._lock = threading.Lock()
        self.model = model
        self.revision = _revision(model)

    def entails(self, premise: str, claim: str) -> float:
        """The probability that `claim` follows. 0 if the model cannot read all of both."""
        pair = encodable(premise), encodable(claim)
        # One pair at a time: in a batch, a score depends slightly on its neighbours' lengths.
        with self._lock:
            tokens = self._encoder.tokenizer(*pair, verbose=False)["input_ids"]
            if len(tokens) > self._encoder.max_seq_length:
                return 0.0
            scores = self._encoder.predict([pair], apply_softmax=True, show_progress_bar=False)
        return float(scores[0][self._label])


@cache
def load_judge(model: str) -> Judge:
    return Judge(model)


def _revision(model: str) -> str:
    """The commit of a model from the hub, or a digest of a folder's files."""
    from transformers.utils.hub import cached_file

    if not Path(model).is_dir():
        return Path(str(cached_file(model, "config.json", local_files_only=True))).parent.name
    return hash_json({path.name: _digest(path) for path in Path(model).iterdir() if path.is_file()})


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
