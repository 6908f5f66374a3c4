"""What earlier releases saved must open in this one. Add a folder for each new format, and never remake an old one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import davnet
from davnet.training.checkpoint import Checkpoint
from tests.training.runs import same_weights, scenes, train

pytestmark = pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda folder: folder.name
)


def test_a_stored_model_finds_what_it_did(folder):
    found = davnet.load(folder / "model.safetensors").predict(scenes()[0].scan)
    assert [*found.boxes[0], found.scores[0]] == pytest.approx(np.loadtxt(folder / "best.txt"), abs=1e-3)


def test_a_stored_run_resumes(folder, tmp_path):
    stored = Checkpoint.load(Path(shutil.copy(folder / "checkpoint.pt", tmp_path)))
    resumed = train(tmp_path, stored.recipe, resume=True)
    assert not same_weights(resumed, davnet.load(folder / "model.safetensors"))
    ended = Checkpoint.load(tmp_path / "checkpoint.pt")
    assert ended.optimisers["adam"]["state"][0]["step"] == ended.step > stored.step
