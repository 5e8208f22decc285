"""Loads a model and its tokenizer, and keeps the latest for the next job of a sweep."""

import logging
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging as hub_logging
from transformers.utils.hub import cached_file

from driftlab.core.errors import DriftlabError, FatalProviderError
from driftlab.core.hashing import hash_file, hash_json, short_hash
from driftlab.providers.local._kernels import speed_up
from driftlab.providers.local._tool_calls import (
    assistant_message,
    for_template,
    require_tool_support,
    split_calls,
)

_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")
_UNLIMITED = 10**9  # tokenizers with no limit report a huge one

_loading = threading.Lock()
_latest: dict[tuple[object, ...], "Model"] = {}


class Model:
    def __init__(self, network: Any, tokenizer: Any, digest: str) -> None:
        self.network = network
        self._tokenizer = tokenizer
        # A fast tokenizer raises if two threads use it at once.
        self._tokenizing = threading.Lock()
        config = network.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
        self.context: int | None = limit if limit < _UNLIMITED else None
        # The only thing taken from generation_config: its sampling defaults would go unrecorded.
        ends = network.generation_config.eos_token_id
        self.end_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id}
        self.facts = {
            "model_digest": digest,
            "dtype": str(network.dtype).removeprefix("torch."),
            "device": _describe(network.device),
            "widened_matmul": speed_up(network),
            "chat_template": bool(tokenizer.chat_template),
            "sdk": f"transformers {transformers.__version__}, torch {torch.__version__}",
        }
        self.fingerprint = f"local-{short_hash(hash_json(self.facts))}"

    def encode(self, request: Mapping[str, Any]) -> list[int]:
        tokenizer, options = self._tokenizer, request.get("chat_template_kwargs", {})
        messages = [for_template(message) for message in request["messages"]]
        if tools := request.get("tools"):
            require_tool_support(tokenizer)
            options = options | {"tools": tools}
        templated = bool(tokenizer.chat_template)
        if options and not templated:
            raise FatalProviderError(
                "The model has no chat template: remove provider.params.chat_template_kwargs."
            )
        try:
            with self._tokenizing:
                if templated:
                    text = tokenizer.apply_chat_template(
                        messages, add_generation_prompt=True, tokenize=False, **options
                    )
                else:
                    text = "\n\n".join(message["content"] for message in messages)
                encoded = tokenizer(
                    text, add_special_tokens=not templated, truncation=False, verbose=False
                )
        except Exception as error:  # a template may raise anything
            raise FatalProviderError(
                f"The model's tokenizer or chat template refuses the prompt ({first_line(error)}). "
                "Change the messages, or the model."
            ) from error
        return list(encoded["input_ids"])

    def message(self, request: Mapping[str, Any], prompt: list[int], tokens: list[int]) -> Any:
        """Return the generated tokens as the assistant's message."""
        text, calls = self.decode(tokens), list[dict[str, Any]]()
        if (tools := request.get("tools")) and getattr(self._tokenizer, "response_template", None):
            with self._tokenizing, suppress(ValueError):  # a broken call stays text
                parsed = self._tokenizer.parse_response(tokens, prefix=prompt, tools=tools)
                text = parsed.get("content", "")
                calls = [call["function"] for call in parsed.get("tool_calls") or ()]
        elif tools:
            text, calls = split_calls(self.decode(tokens, special=True))
        return assistant_message(text, calls, len(request["messages"]))

    def decode(self, tokens: list[int], *, special: bool = False) -> str:
        with self._tokenizing:
            return str(
                self._tokenizer.decode(
                    tokens, skip_special_tokens=not special, clean_up_tokenization_spaces=False
                )
            )


def load(name: str, revision: str | None, dtype: str, device: str | None) -> Model:
    folder = Path(name).expanduser()
    # A folder's files can be replaced between jobs, so they are part of the key.
    files = _model_files(folder) if folder.is_dir() else []
    stamps = tuple((path.resolve(), path.stat().st_mtime_ns) for path in files)
    key = (name, revision, dtype, device, stamps)
    with _loading:
        if key not in _latest:
            _latest.clear()  # first, since two models may not fit in memory
            try:
                with _quiet():
                    _latest[key] = _load(name, revision, dtype, _device(device))
            except DriftlabError:
                raise
            except Exception as error:  # the hub, the file formats and torch each have their own
                raise FatalProviderError(
                    f"Cannot load the model {name} ({first_line(error)}). provider.model must be "
                    "a text-generation model's folder or hub name; a gated one needs HF_TOKEN."
                ) from error
        return _latest[key]


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _load(name: str, revision: str | None, dtype: str, device: torch.device) -> Model:
    folder = Path(name).expanduser()
    if folder.is_dir():
        name = str(folder)
        digest = hash_json({path.name: hash_file(path) for path in _model_files(folder)})
    else:
        # The cache's folder is named for the commit. Pinning it keeps all the files from one.
        config_file = cached_file(name, "config.json", revision=revision)
        revision = digest = Path(str(config_file)).parent.name
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    kind: Any = (
        transformers.AutoModelForSeq2SeqLM
        if config.is_encoder_decoder
        else transformers.AutoModelForCausalLM
    )
    network, report = kind.from_pretrained(
        name, config=config, dtype=getattr(torch, dtype), output_loading_info=True, **source
    )
    if missing := sorted(report["missing_keys"]):
        # transformers would fill them at random, and the run would measure that.
        raise ValueError(f"it has no weights for {missing[0]}")
    return Model(network.to(device).eval(), tokenizer, digest)


def _model_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix in _MODEL_FILES and p.is_file())


def _device(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise FatalProviderError(
            f"Cannot use provider.device={name} ({first_line(error)}). Try provider.device=cpu."
        ) from error


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    if device.type == "cpu":
        return f"cpu ({torch.backends.cpu.get_cpu_capability()})"
    return device.type


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = list(map(logging.getLogger, ("transformers", "huggingface_hub", "httpx2", "httpx")))
    levels = [logger.level for logger in loggers]
    bars = hub_logging.is_progress_bar_enabled()
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            hub_logging.disable_progress_bar()
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if bars:
            with warnings.catch_warnings(action="ignore"):
                hub_logging.enable_progress_bar()
