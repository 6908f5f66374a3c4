"""Without its C++ kernels the package still installs and works, and says so once."""

import importlib.machinery
import json
import os
import shutil
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import pytest
import torch

from davnet import ops
from davnet.ops import cpu

ROOT = Path(__file__).parents[1]
EXTENSION = "_davnet_cpu"

USE_THE_OPERATORS = """
import json, warnings
import torch

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    from davnet import ops

    points = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]])
    boxes = torch.tensor([[0.0, 0, 0, 3, 1, 1, 0], [1, 0, 0, 3, 1, 1, 0]])
    results = [ops.farthest_point_sample(points, 3).tolist(), ops.box_iou_3d(boxes, boxes).tolist()]
print(json.dumps({"results": results, "warnings": [str(each.message) for each in caught], "file": ops.__file__}))
"""


def assert_names_cause_and_cure(messages, cause):
    assert len(messages) == 1
    assert cause in messages[0]
    assert "compiler" in messages[0]
    assert "pip install" in messages[0]


@pytest.fixture
def extension_folder(tmp_path, monkeypatch):
    """The only place where the extension is looked for, from now on."""

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            if name != EXTENSION:
                return None
            if spec := importlib.machinery.PathFinder.find_spec(name, [str(tmp_path)]):
                return spec
            raise ModuleNotFoundError(f"No module named {name!r}")

    cpu.extension()
    monkeypatch.delitem(sys.modules, EXTENSION, raising=False)
    monkeypatch.setattr(sys, "meta_path", [Finder, *sys.meta_path])
    cpu.extension.cache_clear()
    yield tmp_path
    cpu.extension.cache_clear()


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        pytest.param(".txt", "", "No module named", id="missing"),
        pytest.param(importlib.machinery.EXTENSION_SUFFIXES[0], "not a library", EXTENSION + ".", id="corrupt"),
        pytest.param(".py", "raise RuntimeError('built for another ABI')", "another ABI", id="fails to start"),
    ],
)
def test_an_unusable_extension_gives_one_warning_and_the_right_results(extension_folder, suffix, content, cause):
    (extension_folder / (EXTENSION + suffix)).write_text(content)
    points = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert ops.farthest_point_sample(points, 3).tolist() == [[0, 2, 1]]
        assert ops.ball_query(points, points, 1.5, 2).tolist() == [[[0, 1], [0, 1], [2, -1]]]
    assert_names_cause_and_cure([str(each.message) for each in caught], cause)


def python(*arguments, cwd, **environment):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def test_a_wheel_builds_without_a_compiler_and_runs_on_the_references(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in ("davnet", "csrc"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    python("-m", "pip", "wheel", "--no-deps", "--no-cache-dir", str(source), cwd=tmp_path, CXX=shutil.which("false"))
    with zipfile.ZipFile(next(tmp_path.glob("davnet-*.whl"))) as wheel:
        wheel.extractall(installed)
    assert not list(installed.rglob(f"{EXTENSION}*"))
    assert (installed / "davnet/py.typed").exists()
    assert (installed / "davnet/views/templates/page.html").exists()
    assert (installed / "davnet/csrc/geometry.h").exists()
    assert (installed / "davnet/csrc/cuda/sampling.cu").exists()

    # -S keeps an editable install's import hook out; this environment's own extension must be hidden by name.
    script = f"import sys; sys.modules[{EXTENSION!r}] = None\n{USE_THE_OPERATORS}"
    report = json.loads(python("-S", "-c", script, cwd=installed, PYTHONPATH=os.pathsep.join(sys.path)))
    assert Path(report["file"]).is_relative_to(installed)
    assert report["results"] == [[[0, 2, 1]], [[1, 0.5], [0.5, 1]]]
    assert_names_cause_and_cure(report["warnings"], EXTENSION)
