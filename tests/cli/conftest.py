import sys
import warnings

import pytest

from davnet.cli import main
from davnet.data import write_folder
from tests.tiny import tiny_recipe
from tests.training.runs import scenes, train


@pytest.fixture
def davnet_command(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, in an empty folder, and returns all that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["davnet", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        text = "".join(capsys.readouterr()) + str(raised.value.code or "")
        assert bool(raised.value.code) == fails, text
        return text

    return run


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "rooms"
    write_folder(root, {"train": scenes(5)[:3], "val": scenes(5)[3:]})
    return root


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.json"
    path.write_text(tiny_recipe().model_dump_json())
    return path


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(out, steps=200)
    return out / "model.safetensors"
