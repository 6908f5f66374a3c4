import json
import shutil
from pathlib import Path

import pytest

import davnet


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
