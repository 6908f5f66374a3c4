import json
from pathlib import Path

import pytest

from davnet.data import read_dataset
from davnet.data.layouts import kitti
from tests.data.layouts.kitti.frames import CAR, write_frames
from tests.tiny import tiny_recipe


@pytest.fixture
def model(davnet_command):
    write_frames(Path("kitti"), count=2)
    write_frames(Path("kitti"), count=2, split="train")
    recipe = tiny_recipe(kitti.TASK.replace(classes=kitti.TASK.classes[:1]))
    changes = {"model.preprocessing.intensity": True, "model.postprocessing": {"min_confidence": 0, "min_points": 0}}
    Path("tiny.json").write_text(recipe.replace(changes).model_dump_json())
    assert "3d R40" in davnet_command("train", "tiny.json", "--data", "kitti", "--out", "run")
    return "run/model.safetensors"


def test_saved_results_score_as_the_model_did_and_are_never_overwritten(davnet_command, model):
    command = "eval", model, "--data", "kitti", "--save", "results"
    davnet_command(*command, "--json", "model.json")
    assert {len(line.split()) for line in Path("results/000001.txt").read_text().splitlines()} == {16}
    davnet_command("eval", "--predictions", "results", "--data", "kitti", "--json", "saved.json")
    assert Path("model.json").read_text() == Path("saved.json").read_text()
    shown = "--scene", "000001", "--predictions", "results/000001.txt", "--out", "view.html"
    assert "Saved" in davnet_command("show", "kitti", *shown)
    assert "camera" in davnet_command("show", "kitti/training/velodyne/000001.bin", *shown[2:], fails=True)
    assert "new or empty" in davnet_command(*command, fails=True)


def test_the_test_split_gets_results_without_labels(davnet_command, model):
    write_frames(Path("kitti"), labels=None, part="testing", split="test", count=3)
    davnet_command("eval", model, "--data", "kitti", "--split", "test", "--save", "results")
    assert len(list(Path("results").iterdir())) == 3


@pytest.mark.parametrize("official", [True, False])
def test_labels_as_results_score_100_in_either_format(davnet_command, official):
    scenes = read_dataset(write_frames(Path("kitti"), count=41), "val")
    Path("found").mkdir()
    for scene in scenes:
        row = CAR if official else " ".join([*map(str, scene.boxes[0]), "Car"])
        Path("found", f"{scene.id}.txt").write_text(f"{row} 0.9\n")
    davnet_command("eval", "--predictions", "found", "--data", "kitti", "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["3d_R40"] == {"Car": [100] * 3}
