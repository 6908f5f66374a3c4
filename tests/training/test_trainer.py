import json
import math
import struct

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import davnet
from davnet import InputError, Scene
from davnet.data import derive_task, write_folder
from davnet.recipes import Recipe
from tests.tiny import tiny_recipe
from tests.training.runs import UNMEASURED, logged, same_weights, scenes, train

STEPS = 205


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, train(out, steps=STEPS, seed=3, val=scenes(2))


def tensorboard_losses(folder):
    (file,) = folder.iterdir()
    data, losses = file.read_bytes(), {}
    while data:  # Each record is a length, its checksum, an event and its checksum.
        (length,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        losses.update((event.step, value.simple_value) for value in event.summary.value if value.tag == "loss")
    return losses


def test_the_loss_falls(run):
    losses = [row["loss"] for row in logged(run[0]) if "loss" in row]
    assert losses[-1] < 0.7 * losses[0]


def test_the_saved_model_is_the_returned_one(run):
    out, detector = run
    assert not detector.training
    assert same_weights(davnet.load(out / "model.safetensors"), detector)


def test_the_resolved_recipe_is_saved(run):
    saved = Recipe.from_file(run[0] / "recipe.json")
    assert saved.model.preprocessing.scene_width == pytest.approx(2.5, abs=0.4)
    assert saved.replace(UNMEASURED) == tiny_recipe(steps=STEPS).replace(seed=3)


def test_the_log_and_tensorboard_hold_the_same_losses_up_to_the_last_step(run):
    rows = [row for row in logged(run[0]) if "loss" in row]
    assert [row["step"] for row in rows] == [*range(10, STEPS, 10), STEPS]
    assert rows[0]["learning_rate"] > 100 * rows[-1]["learning_rate"]
    assert tensorboard_losses(run[0] / "tensorboard") == pytest.approx({row["step"]: row["loss"] for row in rows})


def test_the_final_scores_are_those_of_the_model(run):
    out, detector = run
    scores = davnet.evaluate(detector, scenes(2)).as_dict()
    assert scores["mAP@0.25"] > 50
    assert json.loads((out / "scores.json").read_text()) == scores
    assert logged(out)[-1] == {"step": STEPS, "mAP@0.25": scores["mAP@0.25"], "mAP@0.5": scores["mAP@0.5"]}


def test_the_weights_depend_on_the_seed_and_not_on_the_workers(tmp_path):
    alone = train(tmp_path / "alone")
    assert same_weights(train(tmp_path / "workers", workers=2), alone)
    assert not same_weights(train(tmp_path / "other", seed=1), alone)


def test_epochs_become_steps(tmp_path):
    train(tmp_path, overrides={"schedule.epochs": 3})
    assert logged(tmp_path)[-1]["step"] == math.ceil(3 * 5 / 2)


def test_a_run_in_minutes_stores_steps_that_repeat_it(tmp_path):
    timed = train(tmp_path / "timed", minutes=0.005)
    recipe = Recipe.from_file(tmp_path / "timed" / "recipe.json")
    assert recipe.schedule.steps == logged(tmp_path / "timed")[-1]["step"]
    assert same_weights(train(tmp_path / "again", recipe), timed)
    assert same_weights(train(tmp_path / "timed", minutes=0.005, resume=True), timed)


def test_steps_and_minutes_exclude_each_other(tmp_path):
    with pytest.raises(InputError, match="not both"):
        train(tmp_path, steps=1, minutes=1)


def test_a_list_of_arrays_is_enough_to_train(tmp_path):
    data = [(scene.scan, scene.boxes) for scene in scenes(2)]
    detector = train(tmp_path, "auto", data, steps=1, batch_size=2)
    assert detector.config.task.names == ("object",)


def test_scans_with_few_points_or_none_train(tmp_path):
    data = [
        Scene(scene.scan[:count], scene.boxes, scene.names) for scene, count in zip(scenes(3), (40, 1, 0), strict=True)
    ]
    detector = train(tmp_path, data=data, batch_size=1, steps=6)
    assert all(weight.isfinite().all() for weight in detector.state_dict().values())


def test_six_number_boxes_in_files_learn_no_heading(tmp_path):
    write_folder(tmp_path / "data", {"train": scenes(2)})
    for path in (tmp_path / "data" / "labels").iterdir():
        rows = [row.split() for row in path.read_text().splitlines()]
        path.write_text("".join(" ".join(row[:6] + row[7:]) + "\n" for row in rows))
    task = derive_task(davnet.data.read_dataset(tmp_path / "data"))
    detector = train(tmp_path / "run", tiny_recipe(task), tmp_path / "data")
    assert not [term for term in logged(tmp_path / "run")[0] if "heading" in term]
    found = detector.predict(scenes(1)[0].scan)
    assert len(found)
    np.testing.assert_array_equal(found.boxes[:, 6], 0)
