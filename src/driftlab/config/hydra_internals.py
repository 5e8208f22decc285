"""Every use of a private or undocumented part of Hydra, each with the reason for it.

pyproject.toml caps Hydra's version for this module's sake. Before raising the cap, run
tests/config/test_hydra_internals.py, which names whatever has moved.
"""

import logging
import re
from pathlib import Path

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from driftlab.files.text import read_text
from driftlab.files.yaml_rows import yaml_value

USER_SOURCE = "user"  # the name of the user's config folder in Hydra's search path


def create_loader(shipped_dir: Path, user_dir: Path | None) -> ConfigLoader:
    """Return a config loader that looks in `user_dir` first, and then in `shipped_dir`.

    The public `initialize` and `compose` cannot load a sweep, and cannot search another folder
    before the main one. They also keep one global loader, so they fail inside a user's own Hydra
    program.
    """
    version.setbase("1.3")
    setup_globals()
    JobRuntime().set("name", "driftlab")
    # Hydra logs an error before it raises it, which would repeat our own message.
    logging.getLogger("hydra.utils").disabled = True
    path = create_config_search_path(str(shipped_dir))
    if user_dir:
        path.prepend(USER_SOURCE, f"file://{user_dir.absolute()}", anchor=None)
    loader = ConfigLoaderImpl(path)
    sources = loader.get_sources()
    sources[:] = [
        _AliasLimitedSource(USER_SOURCE, source.path) if source.provider == USER_SOURCE else source
        for source in sources
    ]
    return loader


class _AliasLimitedSource(FileConfigSource):
    """Rejects a config file whose YAML aliases expand too far.

    OmegaConf expands aliases without limit, so a short file could use up all memory. Hydra has no
    public hook that runs before it reads a file.
    """

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, config_path.removesuffix(".yaml") + ".yaml")
        if file.is_file() and re.search(r"(?m)^[^#\n]*?\*\w", text := read_text(file)):
            yaml_value(text, file)  # raises if the aliases are over driftlab's limit
        return super().load_config(config_path)


def create_launcher(loader: ConfigLoader, config: DictConfig, task: TaskFunction) -> Launcher:
    """Return the launcher plug-in that `config` selects, ready to run `task`.

    The only public way to a launcher is `@hydra.main`, which reads `sys.argv` and may exit.
    """
    context = HydraContext(config_loader=loader, callbacks=Callbacks(config))
    return Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=task, config=config
    )


def unknown_key(error: Exception) -> str | None:
    """Return the key if `error` is about overriding an unknown one. Only its text names the key."""
    found = re.match(r"Could not override '([^']+)'", str(error))
    return found[1] if found else None
