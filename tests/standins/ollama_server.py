"""A real Ollama on loopback, with a models folder of its own that holds one small model."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import free_port

HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_NAME = "smollm2:135m-test"
_MODELFILE = '''FROM {folder}
TEMPLATE """{{{{- range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
SYSTEM You are a helpful AI assistant named SmolLM, trained by Hugging Face
PARAMETER stop <|im_end|>
'''


class RealOllama(NamedTuple):
    url: str
    model: str
    models_folder: Path


@contextmanager
def serving(command, port, log, env=None):
    """Run `command` until the block ends, which starts once it listens on `port`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 60
        while not _listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield
    finally:
        with suppress(ProcessLookupError):  # its own group, so its model runners go too
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def real_ollama(parallel=4):
    program = shutil.which("ollama")
    if program is None:
        pytest.skip("ollama is not on PATH; conda-forge has it as ollama=*=cpu*")
    from huggingface_hub import snapshot_download

    weights = snapshot_download(HUB_MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="ollama-", ignore_cleanup_errors=True) as name:
        home = Path(name)
        env = os.environ | {
            "HOME": name,
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_NUM_PARALLEL": str(parallel),
            "OLLAMA_NO_CLOUD": "1",
        }
        # Plain files: the hub's cache holds links, and maybe other formats of the weights.
        folder = shutil.copytree(weights, home / "weights", ignore=shutil.ignore_patterns("onnx"))
        (home / "Modelfile").write_text(_MODELFILE.format(folder=folder))
        with serving([program, "serve"], port, home / "log", env):
            create = [program, "create", _NAME, "-f", str(home / "Modelfile")]
            created = subprocess.run(create, env=env, capture_output=True, text=True, check=False)
            assert created.returncode == 0, created.stderr[-2000:]
            yield RealOllama(f"http://127.0.0.1:{port}", _NAME, home / "models")


def _listens(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0
