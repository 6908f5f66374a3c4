import numpy as np
import pytest
import torch

from davnet import Detections, InputError, Scene
from davnet.data.labels import read_detections, write_detections
from davnet.structures.task import ObjectClass, Task

BOX = [1, 2, 3, 4, 5, 6, 0.5]
COMPOSED, DECOMPOSED = "T\u00fcr", "Tu\u0308r"


def task_of(*names):
    return Task(classes=[ObjectClass(name=name, size=(1, 1, 1)) for name in names])


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (torch.tensor(0), "0"),
        (torch.tensor([3.0], requires_grad=True), "3"),
        (np.float32(12), "12"),
        (np.uint8(7), "7"),
        (DECOMPOSED, COMPOSED),
        (DECOMPOSED.encode(), COMPOSED),
        (b"T\xfcr", COMPOSED),
        ("T\udcfcr", COMPOSED),
        ("chair\r\n", "chair"),
        ("dining\ttable", "dining table"),
        ("\ufeffdining\u00a0\ntable", "dining table"),
        ("\x1b[31mcar\x1b[0m", "car"),
        ("c\x1ba\x00r", "car"),
        ("1.0", "1.0"),
        ("\u0645\u06cc\u200c\u0632", "\u0645\u06cc\u200c\u0632"),
    ],
    ids=ascii,
)
def test_scenes_detections_and_tasks_agree_on_a_name(tmp_path, given, name):
    assert Scene([], [BOX], [given]).names == task_of(given).names == (name,)
    found = Detections(np.array([BOX]), np.ones(1), np.zeros(1, np.int64), (given,))
    write_detections(tmp_path / "a.txt", found)
    assert found.names == read_detections(tmp_path / "a.txt").names == [name]


@pytest.mark.parametrize("numbers", [torch.tensor([0, 2]), torch.tensor([[0], [2]]), np.array([0.0, 2.0])])
def test_class_numbers_may_come_in_one_array(numbers):
    assert Scene([], [BOX, BOX], numbers).names == ("0", "2")


def test_both_unicode_forms_are_one_class():
    assert Detections.from_rows(np.array([BOX, BOX]), [COMPOSED, DECOMPOSED], np.ones(2)).classes == (COMPOSED,)


def test_a_model_that_was_trained_on_both_forms_still_loads():
    stored = task_of(COMPOSED, DECOMPOSED).model_dump_json()
    assert Task.model_validate_json(stored).names == (COMPOSED, COMPOSED)


@pytest.mark.parametrize("name", [None, float("nan"), "", " \n", torch.tensor([0, 1])], ids=ascii)
def test_what_is_no_name_is_refused_with_its_box(name):
    with pytest.raises(InputError, match="scene hall, box 1: expected a class name"):
        Scene([], [BOX, BOX], ["chair", name], "hall")
