import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import davnet
from davnet import Scene
from tests.data.folders import write, write_las_in_feet
from tests.training.runs import files, scenes


@pytest.fixture
def perfect(davnet_command, data_folder):
    """Every label as a prediction."""
    Path("found").mkdir()
    for path in (data_folder / "labels").iterdir():
        Path("found", path.name).write_text(path.read_text().replace("\n", " 0.9\n"))
    return Path("found")


def test_a_model_and_its_saved_predictions_score_alike(davnet_command, model_file, data_folder):
    expected = davnet.evaluate(davnet.load(model_file), data_folder).as_dict()
    assert expected["mAP@0.25"] > 0
    text = davnet_command("eval", model_file, "--data", data_folder, "--json", "model.json", "--batch-size", 2)
    assert all(word in text for word in ("chair", "table", f"{expected['mAP@0.25']:.1f}"))
    davnet_command("predict", model_file, *data_folder.glob("points/val*"), "--out", "found")
    davnet_command("eval", "--predictions", "found", "--data", data_folder, "--json", "saved.json")
    assert json.loads(Path("model.json").read_text()) == json.loads(Path("saved.json").read_text()) == expected


def test_labels_as_predictions_score_100_without_any_scan(davnet_command, data_folder, perfect):
    shutil.copytree(data_folder, "data", ignore=shutil.ignore_patterns("points"))
    davnet_command("eval", "--predictions", perfect, "--data", "data", "--json", "new/scores.json")
    by_class = {"chair": 100, "table": 100}
    expected = {"AP@0.25": by_class, "mAP@0.25": 100, "AP@0.5": by_class, "mAP@0.5": 100}
    assert json.loads(Path("new/scores.json").read_text()) == expected


def test_only_the_chosen_split_needs_predictions(davnet_command, data_folder, perfect):
    (perfect / "train000002.txt").unlink()
    command = "eval", "--predictions", perfect, "--data", data_folder
    davnet_command(*command)
    assert "train000002.txt: no such file" in davnet_command(*command, "--split", "train", fails=True)


def test_scores_on_an_undivided_set_come_with_a_caution(davnet_command, data_folder, perfect):
    shutil.copytree(data_folder, "data", ignore=shutil.ignore_patterns("ImageSets"))
    assert "trained on or not" in davnet_command("eval", "--predictions", perfect, "--data", "data")


@pytest.mark.parametrize("sources", [(), ("model.safetensors", "--predictions", "found")])
def test_exactly_one_of_model_and_predictions_is_needed(davnet_command, data_folder, sources):
    assert "either a model or --predictions" in davnet_command("eval", *sources, "--data", data_folder, fails=True)


@pytest.mark.parametrize(
    ("option", "target", "message"),
    [
        ("--json", "model.json", "would be overwritten"),
        ("--json", "hard-link.json", "would be overwritten"),
        ("--json", "kept/room0.json", "would be overwritten"),
        ("--json", "linked/room1.json", "inputs are read from there"),
        ("--json", "data/ImageSets/val.txt", "inputs are read from there"),
        ("--json", "scores.csv", "name a .json file"),
        ("--save", "model.json", "new or empty"),
        ("--save", "new/../kept", "new or empty"),
        ("--save", "linked/found", "inputs are read from there"),
        ("--save", "data/ImageSets", "inputs are read from there"),
    ],
)
def test_no_output_takes_the_place_of_an_input(davnet_command, model_file, option, target, message):
    write(Path("data"), scenes(2))
    shutil.copy(model_file, "model.json")
    Path("hard-link.json").hardlink_to("model.json")
    Path("linked").symlink_to("data/labels")
    Path("data/labels/room0.txt").unlink()
    davnet.data.write_labels("kept/room0.json", scenes(1)[0].boxes, scenes(1)[0].names)
    Path("data/labels/room0.json").symlink_to(Path("kept/room0.json").resolve())
    before = files(Path())
    assert message in davnet_command("eval", "model.json", "--data", "data", option, target, fails=True)
    assert files(Path()) == before


def test_scores_never_replace_a_prediction_but_may_lie_beside_them(davnet_command, data_folder, perfect):
    command = "eval", "--predictions", perfect, "--data", data_folder, "--json"
    for _ in range(2):
        davnet_command(*command, perfect / "scores.json")
    saved = perfect / "val000000.txt"
    davnet.data.write_detections(saved.with_suffix(".json"), davnet.data.read_detections(saved))
    saved.unlink()
    assert "would be overwritten" in davnet_command(*command, saved.with_suffix(".json"), fails=True)


def test_saved_predictions_of_an_undivided_set_have_no_test_split(davnet_command, data_folder, perfect):
    shutil.copytree(data_folder, "data", ignore=shutil.ignore_patterns("ImageSets"))
    command = "eval", "--predictions", perfect, "--data", "data", "--split", "test"
    assert "no split 'test'" in davnet_command(*command, fails=True)


def test_results_are_saved_and_scored_in_the_unit_of_the_scans_header(davnet_command, model_file):
    feet = [Scene(each.scan / 0.3048, each.boxes / 0.3048, each.names, each.id) for each in scenes(2)]
    write_las_in_feet(write(Path("data"), feet), feet)
    davnet_command("eval", model_file, "--data", "data", "--save", "found", "--json", "model.json")
    davnet_command("eval", "--predictions", "found", "--data", "data", "--json", "saved.json")
    expected = davnet.load(model_file).predict(scenes(1)[0].scan).boxes[0, :6] / 0.3048
    np.testing.assert_allclose(davnet.data.read_detections("found/room0.txt").boxes[0, :6], expected, atol=0.05)
    scores = json.loads(Path("model.json").read_text())
    assert json.loads(Path("saved.json").read_text()) == scores
    assert scores["mAP@0.25"] > 0


def test_latin_1_names_and_paths_from_the_home_folder_work(davnet_command, model_file, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(Path("data"), [Scene(each.scan, each.boxes, each.names, os.fsdecode(b"T\xfcr")) for each in scenes(1)])
    davnet_command("eval", model_file, "--data=~/data", "--save=~/found")
    davnet_command("eval", "--predictions=~/found", "--data=~/data", "--json=~/scores.json")
    assert sorted(path.name for path in Path().iterdir()) == ["data", "found", "scores.json"]
