"""A failure here means that Hydra has moved something that hydra_internals.py relies on."""

import importlib
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode

from driftlab.core import resources
from driftlab.core.errors import DriftlabError
from tests.support import ROOT

PRIVATE_NAMES = [
    "hydra._internal.callbacks:Callbacks",
    "hydra._internal.config_loader_impl:ConfigLoaderImpl",
    "hydra._internal.core_plugins.file_config_source:FileConfigSource.load_config",
    "hydra._internal.utils:create_config_search_path",
    "hydra.core.plugins:Plugins.instantiate_launcher",
    "hydra.core.utils:JobRuntime.set",
    "hydra.core.utils:setup_globals",
    "hydra.version:setbase",
]


@pytest.fixture
def internals():
    """Imported late, so that a moved module fails its own test and not the whole file."""
    return importlib.import_module("driftlab.config.hydra_internals")


def load(internals, *overrides, task_file=None):
    if task_file:
        Path("mine/task").mkdir(parents=True)
        Path("mine/task/sql.yaml").write_text(task_file)
    loader = internals.create_loader(resources.CONF, Path("mine") if task_file else None)
    return loader, loader.load_configuration("config", list(overrides), RunMode.MULTIRUN)


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_hydra_still_has_the_private_name(name):
    assert callable(resolve_name(name))


def test_the_users_folder_is_searched_before_the_shipped_one(internals):
    assert load(internals, "task=sql", task_file="name: mine")[1].task == {"name": "mine"}


def test_hydra_reads_the_users_files_through_the_alias_limit(internals):
    lines = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
    with pytest.raises(DriftlabError, match="aliases expand past"):
        load(internals, "task=sql", task_file=f"a0: &a0 x\n{lines}")


def test_a_launcher_can_be_created(internals):
    loader, config = load(internals, "hydra/launcher=joblib")
    assert type(internals.create_launcher(loader, config, print)).__name__ == "JoblibLauncher"


def test_hydras_error_still_names_an_unknown_key(internals):
    with pytest.raises(ConfigCompositionException) as raised:
        load(internals, "repeets=2")
    assert internals.unknown_key(raised.value) == "repeets"


def test_no_other_module_imports_a_private_part_of_hydra():
    private = re.compile(r"^\s*(?:from|import) (?:hydra|omegaconf)[\w.]*\._", re.M)
    files = (ROOT / "src/driftlab/config").glob("*.py")
    users = [file.name for file in files if private.search(file.read_text("utf-8"))]
    assert users == ["hydra_internals.py"]
