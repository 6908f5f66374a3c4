import importlib.metadata
import subprocess
import sys

import pytest

COMMANDS = ["demo", "train", "eval", "predict", "convert"]


def test_help_lists_the_commands_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "davnet", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy"}
    assert all(f"  {name} " in process.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(davnet_command, name):
    assert f"Usage: davnet {name}" in davnet_command(name, "--help")


def test_version(davnet_command):
    assert davnet_command("--version").strip() == f"davnet {importlib.metadata.version('davnet')}"
