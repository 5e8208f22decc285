import shlex
import subprocess
import sys

import pytest

import driftlab
from driftlab.cli.parser import parse

COMMANDS = (
    "run",
    "resume",
    "sync",
    "analyze",
    "compare",
    "diagnose",
    "verify",
    "approve",
    "pack",
    "history",
    "init",
    "keygen",
    "report",
    "ui",
    "app",
)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_ends_in_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    program, *example = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert (program, parse(example).command) == ("driftlab", command)


def test_settings_are_told_from_runs_wherever_they_stand():
    options = parse(["compare", "a", "tracking.enabled=false", "--json", "b"])
    assert (options.items, options.overrides) == (["a", "b"], ["tracking.enabled=false"])


def test_the_entry_point_imports_nothing_heavy():
    script = "import sys, driftlab.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"hydra", "numpy", "pydantic", "openai", "mlflow"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(driftlab, name).__name__ == name for name in dir(driftlab))
