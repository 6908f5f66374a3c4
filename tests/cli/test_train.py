import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import davnet
from davnet.data.layouts import sunrgbd
from davnet.recipes import Recipe
from tests.data.folders import write
from tests.data.test_formatted import theirs
from tests.tiny import tiny_model, tiny_recipe
from tests.training.runs import UNMEASURED, files, logged, scenes


@pytest.fixture
def train_tiny(davnet_command, recipe_file, data_folder):
    def run(*options, data=data_folder, **expected):
        return davnet_command("train", recipe_file, "--data", data, "--out", "run", *options, **expected)

    return run


def test_auto_needs_only_a_folder_and_resumes_by_the_same_command(davnet_command, data_folder):
    command = "train", "auto", "--data", data_folder, "--minutes", 0.005, "--batch-size", 2
    text, out = davnet_command(*command), Path("runs/auto-rooms")
    assert "mAP" in text
    assert f"Saved {out / 'model.safetensors'}" in text
    assert davnet.load(out / "model.safetensors").config.task.names == ("chair", "table")
    schedule = Recipe.from_file(out / "recipe.json").schedule
    assert (schedule.minutes, schedule.steps) == (0.005, logged(out)[-1]["step"])

    assert "--resume" in davnet_command(*command, fails=True)
    davnet_command(*command, "--resume")
    assert "schedule.minutes: 0.005 -> 2.0" in davnet_command(*command[:4], "--minutes", 2, "--resume", fails=True)


def test_options_and_settings_change_a_recipe_file(train_tiny):
    settings = "schedule.learning_rate=2e-3", "augmentation.scale=[1, 1.5]", "model.refiner=None", "name=mine"
    text = train_tiny("--steps", 2, "--batch-size", 3, "--seed", 7, *(f"--set={each}" for each in settings))
    assert "step 2 of 2: loss" in text
    changes = {"schedule.learning_rate": 0.002, "schedule.batch_size": 3, "augmentation.scale": (1, 1.5)}
    expected = tiny_recipe(steps=2).replace(changes | {"model.refiner": None}, name="mine", seed=7)
    assert Recipe.from_file("run/recipe.json").replace(UNMEASURED | {"model.split": None}) == expected


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--set=schedule.lerning_rate=0.1", "schedule.lerning_rate"),
        ("--set=model.bakbone.stages.0.radius=1", "'bakbone'"),
        ("--set=model.head.clustering.radius=-1", "clustering.radius"),
        ("--set=schedule.steps", "expected a.b=value"),
        ("--minutes=0", "minutes"),
    ],
)
def test_a_bad_setting_fails_at_once_naming_the_field(train_tiny, option, named):
    text = train_tiny(option, fails=True)
    assert text.startswith("error: ")
    assert named in text
    assert not files(Path("run"))


def test_an_unknown_recipe_lists_the_known_ones(davnet_command, data_folder):
    assert "davnet-sunrgbd" in davnet_command("train", "davnet", "--data", data_folder, fails=True)


def test_a_bad_val_label_is_found_before_training(train_tiny, data_folder):
    shutil.copytree(data_folder, "data")
    Path("data/labels/val000001.txt").write_text("0 0 0 1 1 1 0 chair\n0 0 0 1 0 1 0 chair\n")
    assert "val000001.txt, row 2: a box's sizes must be above zero" in train_tiny(data="data", fails=True)
    assert not files(Path("run"))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_damaged_scan_is_named_and_the_run_resumes_once_it_is_mended(train_tiny, data_folder, workers):
    shutil.copytree(data_folder, "data")
    Path("data/points/train000001.npy").write_bytes(b"")
    text = train_tiny("--workers", workers, data="data", fails=True)
    assert "train000001.npy: cannot be read" in text
    assert "Traceback" not in text
    train_tiny("--resume")


def test_init_takes_a_model_of_other_classes(train_tiny):
    tiny_model(sunrgbd.TASK).build().save("ten.safetensors")
    with pytest.warns(UserWarning, match=r"head\.class_output"):
        train_tiny("--init", "ten.safetensors")
    assert davnet.load("run/model.safetensors").config.task.names == ("chair", "table")


@pytest.mark.parametrize("way", [("--init", "first.safetensors"), ("--resume",)])
def test_the_unit_and_up_axis_of_the_first_model_outlast_other_options(train_tiny, way):
    theirs = davnet.ScanFormat(unit="ft", up="y", columns="x,y,z")
    for name in ("points", "labels"):
        Path("data", name).mkdir(parents=True)
    for scene in scenes(3):
        np.save(f"data/points/{scene.id}.npy", scene.scan @ np.linalg.inv(theirs.box_matrix[:3, :3]).T)
        davnet.data.write_labels(f"data/labels/{scene.id}.txt", scene.boxes, scene.names, theirs)
    if "--resume" in way:
        train_tiny("--unit", "ft", "--up", "y", "--columns", "xyz", data="data")
    tiny_model().replace(scan_format=theirs.replace(columns=None)).build().save("first.safetensors")
    train_tiny(*way, "--columns", "xyz", data="data")
    assert davnet.load("run/model.safetensors").config.scan_format == theirs


def test_latin_1_names_train_and_resume(davnet_command, recipe_file, data_folder):
    name = os.fsdecode(b"T\xfcr")
    shutil.copytree(data_folder, name, ignore=shutil.ignore_patterns("ImageSets"))
    for path in list(Path(name).glob("*/*")):
        path.rename(path.with_stem(name + path.stem))
    davnet_command("train", recipe_file, "--data", name)
    assert "Saved" in davnet_command("train", recipe_file, "--data", name, "--resume")


def test_commands_without_options_keep_the_models_unit_and_axis(davnet_command, recipe_file, train_tiny):
    stored = davnet.ScanFormat(unit="cm", up="y")
    data = write(Path("data"), theirs(stored), train=["s0", "s1"], val=["s2"])
    train_tiny("--unit", "cm", "--up", "y", "--steps", 1, data=data)
    train_tiny("--resume", "--steps", 1, data=data)
    model = "run/model.safetensors"
    davnet_command("train", recipe_file, "--data", data, "--init", model, "--steps", 1, "--out", "again")
    assert davnet.load("again/model.safetensors").config.scan_format == stored

    stated = "--unit", "cm", "--up", "y"
    assert davnet_command("recall", model, "--data", data) == davnet_command("recall", model, "--data", data, *stated)
    davnet_command("show", data, "--model", model, "--out", "plain.html")
    davnet_command("show", data, "--model", model, "--out", "stated.html", *stated)
    assert Path("plain.html").read_bytes() == Path("stated.html").read_bytes()
