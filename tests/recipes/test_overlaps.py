import numpy as np
import pytest
import torch

from davnet import Scene, recipes
from davnet.data import read_dataset
from davnet.inference.postprocessing import Postprocessing
from davnet.training.planning import new_recipe
from tests.tiny import tiny_model

POINTS = np.random.default_rng(0).uniform(-2, 2, (500, 3))


def pair(iou, names):
    """Two unit cubes, one above the other."""
    return Scene(POINTS, [[0, 0, 0, 1, 1, 1], [0, 0, (1 - iou) / (1 + iou), 1, 1, 1]], names)


def kept(rules, scene):
    labels = torch.tensor(np.unique(scene.names, return_inverse=True)[1])
    return len(rules.rank(torch.tensor(scene.boxes), torch.tensor([0.9, 0.8]), torch.eye(2)[labels])[0])


RIDER, TWO_RIDERS = ["bicycle", "rider"], ["rider", "rider"]


@pytest.mark.parametrize("start", [None, tiny_model(), recipes.get("iassd-kitti").model], ids=["new", "tiny", "iassd"])
def test_riders_on_bicycles_are_both_kept_but_duplicates_are_not(start):
    rules = new_recipe("auto", [pair(0.3, RIDER)] * 3, {}, start=start).model.postprocessing
    assert [kept(rules, pair(iou, RIDER)) for iou in (0.3, 0.4, 0.8)] == [2, 2, 1]
    assert kept(rules, pair(0.3, TWO_RIDERS)) == 1


@pytest.mark.parametrize(("iou", "names"), [(0.5, TWO_RIDERS), (0.5, RIDER), (1, RIDER)])
def test_whatever_the_labels_overlap_by_is_kept(iou, names):
    rules = recipes.auto([pair(iou, names)]).model.postprocessing
    assert kept(rules, pair(iou, names)) == 2
    assert kept(rules, pair(0.8, TWO_RIDERS)) == 1


def test_a_rare_class_that_always_overlaps_is_kept():
    rules = recipes.auto([pair(0, ["car", "car"])] * 300 + [pair(0.3, RIDER)] * 3).model.postprocessing
    assert kept(rules, pair(0.3, RIDER)) == 2


def test_stacked_objects_end_an_initial_models_nms_from_above():
    scene = pair(0, TWO_RIDERS)
    assert (
        kept(new_recipe("auto", [scene], {}, start=recipes.get("iassd-kitti").model).model.postprocessing, scene) == 2
    )


@pytest.mark.parametrize("slips", [[pair(0.7, TWO_RIDERS)], [pair(0.7, RIDER)], [pair(1, TWO_RIDERS)] * 30])
@pytest.mark.filterwarnings("ignore:.*duplicate")
def test_one_stray_box_or_rows_typed_twice_loosen_nothing(slips):
    assert recipes.auto([pair(0.1, RIDER)] * 30 + slips).model.postprocessing == Postprocessing()


@pytest.mark.parametrize("name", ["tabletop", "nyu-rooms", "kitti-mini"])
def test_real_sets_with_few_boxes_and_overlaps_get_the_plain_model(real_data, name):
    model = recipes.auto(read_dataset(real_data / name, "train")).model
    width = model.backbone.stages[0].widths[0]
    assert (model.voting.count, model.head.clustering.count) == (32 * width, 8 * width)
    assert model.postprocessing == Postprocessing()
