"""Training on labels that lack something."""

import math

import pytest

from davnet import InputError, Scene
from tests.training.runs import files, logged, scenes, train


def renamed(*names):
    return [Scene(scene.scan, scene.boxes[: len(names)], names) for scene in scenes()]


@pytest.mark.parametrize("recipe", [None, "auto", "votenet-sunrgbd"])
def test_a_set_without_boxes_stops_before_the_first_step(tmp_path, recipe):
    with pytest.raises(InputError, match="none of the 5 scenes has a box"):
        train(tmp_path, recipe, renamed())
    assert not files(tmp_path)


def test_batches_without_boxes_still_teach_objectness(tmp_path):
    # The one labelled scan has no points, so no batch holds a box.
    data = [*renamed(), Scene([], scenes()[0].boxes, ["chair", "table"])]
    train(tmp_path, data=data, steps=30)
    first, *_, last = logged(tmp_path)
    assert all(map(math.isfinite, last.values()))
    assert last["vote"] == 0
    assert last["objectness"] < 0.5 * first["objectness"]


def test_a_class_without_boxes_is_named_and_does_no_harm(tmp_path):
    with pytest.warns(UserWarning, match="no boxes, and will not be learned: table$"):
        train(tmp_path, data=renamed("Chair"), val=renamed("Chair"))
    assert all(math.isfinite(value) for row in logged(tmp_path) for value in row.values())


def test_a_class_that_the_model_lacks_is_named(tmp_path):
    with pytest.warns(UserWarning, match="background: lamp$"):
        train(tmp_path, data=renamed("chair", "lamp") + scenes(1), steps=1)


def test_labels_that_share_no_class_with_the_model_stop_the_run(tmp_path):
    with pytest.raises(InputError, match=r"'chair', 'table'.*'lamp'"):
        train(tmp_path, data=renamed("lamp"))


def test_val_scenes_without_boxes_do_not_end_the_run(tmp_path):
    with pytest.warns(UserWarning, match="none of the 5 val scenes has a box"):
        train(tmp_path, val=renamed(), steps=1)
    assert (tmp_path / "model.safetensors").exists()
    assert not (tmp_path / "scores.json").exists()
