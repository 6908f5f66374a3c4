"""Runs the examples in the README and the docs, and checks what they point to."""

import importlib
import operator
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import davnet
from davnet.cli import main

ROOT = Path(os.environ.get("DAVNET_DOCS_ROOT") or Path(__file__).parents[1])  # .ci/old-examples sets it.
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each Python block, and each davnet command of a shell block."""
    for language, text in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "python":
            yield text
        else:
            commands = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
            yield from (command for command in commands if command[:1] == ["davnet"])


def shortened(command):
    lengths = {"--minutes": "0.01", "--steps": "1", "--batch-size": "1"}
    return [lengths.get(before, word) for before, word in zip(["", *command], command, strict=False)]


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, rooms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    davnet.data.write_folder("my-data", {"train": rooms[:6], "val": rooms[6:]})
    Path("scan.npy").hardlink_to(next(Path("my-data/points").iterdir()))
    namespace = {"__name__": page.stem}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, str(page), "exec"), namespace)
            continue
        monkeypatch.setattr(sys, "argv", shortened(example))
        with pytest.raises(SystemExit) as ending:
            main()
        assert not ending.value.code, example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_equations_point_to_code_that_exists():
    places = re.findall(r"`([\w/]+)\.py`: `([\w.]+)`", (ROOT / "docs/equations.md").read_text())
    assert len(places) >= 10
    for path, name in places:
        assert callable(operator.attrgetter(name)(importlib.import_module(f"davnet.{path.replace('/', '.')}")))


def test_the_example_script_trains_and_saves_its_detector(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["own_sampler.py", "2"])
    runpy.run_path(str(ROOT / "examples/own_sampler.py"), run_name="__main__")
    assert "AboveFloorSampler" in capsys.readouterr().out
    assert Path("runs/own-sampler/model.safetensors").exists()
