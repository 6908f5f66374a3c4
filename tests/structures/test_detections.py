import numpy as np
import pytest

from davnet import Detections
from davnet.structures.names import class_key

BOXES = np.arange(1.0, 22).reshape(3, 7)
FOUND = Detections.from_rows(BOXES, ["cup", "mug", "cup"], np.array([0.2, 0.9, 0.5]))


def test_iterating_and_indexing_give_single_detections_best_first():
    assert [(each.name, each.score, each.box[0]) for each in FOUND] == [
        ("mug", 0.9, 8),
        ("cup", 0.5, 15),
        ("cup", 0.2, 1),
    ]
    assert (FOUND[0].name, FOUND[-1].score, FOUND[np.int64(1)].score) == ("mug", 0.2, 0.5)
    assert np.array_equal(FOUND[1].rotation, FOUND.rotations[1])
    assert list(FOUND[:0]) == []


@pytest.mark.parametrize("rows", [slice(1, None), [1, 2], np.array([False, True, True])], ids=str)
def test_slices_lists_and_masks_give_detections(rows):
    assert FOUND[rows].scores.tolist() == [0.5, 0.2]


def test_a_bad_index_says_what_to_write():
    with pytest.raises(IndexError, match="no detection 3: 3 were found"):
        FOUND[3]
    with pytest.raises(TypeError, match=r"\.boxes"):
        FOUND["boxes"]


def test_names_are_one_class_whatever_their_case_spacing_or_unicode_form():
    assert class_key(" Große  TU\u0308R") == class_key("grosse tür") != class_key("grosse tur")
