import itertools
import warnings

import numpy as np
import pytest

from davnet import Scene, recipes
from davnet.data.loading.batches import Batches
from davnet.training.planning import new_recipe
from tests.tiny import tiny_model


def cartons(along, across, high, side=0.4):
    centres = side * 1.05 * (np.array(list(itertools.product(range(along), range(across), range(high)))) + 0.5)
    points = centres[:, None] + side * np.random.default_rng(0).uniform(-0.5, 0.5, (len(centres), 20, 3))
    return [Scene(points.reshape(-1, 3), np.hstack([centres, np.full_like(centres, side)]))]


def first_output(recipe, scenes):
    detector = recipe.model.build()
    batch = Batches(scenes, recipe.model.task, detector.preprocessing, recipe.augmentation, 1, seed=0)[0]
    return detector.infer(batch.points), batch.targets


@pytest.mark.parametrize(("name", "start"), [("auto", None), ("auto-sparse", None), ("auto", tiny_model())])
def test_auto_has_a_proposal_in_every_one_of_400_cartons(name, start):
    scenes = cartons(10, 10, 4)
    output, targets = first_output(new_recipe(name, scenes, {"schedule.minutes": 1}, start=start), scenes)
    assert output.proposals.boxes.shape[1] >= 800
    apart = (output.votes.seeds.xyz[0, :, None] - targets.boxes[0, :, :3]).abs().amax(dim=-1)
    assert (apart.amin(dim=0) <= 0.2).all()


@pytest.mark.parametrize("name", ["votenet-sunrgbd", "davnet-sparse-scannet", "iassd-kitti"])
def test_room_is_made_in_any_initial_model_without_changing_its_weights_shapes(name):
    start = recipes.get(name).model
    model = new_recipe("auto", cartons(10, 10, 4), {}, start=start).model
    assert model.head.proposal_count(model.voting.count or model.backbone.seed_count(model.preprocessing.points)) >= 800
    ours, theirs = (each.replace(task=start.task).build().state_dict() for each in (model, start))
    assert {key: each.shape for key, each in ours.items()} == {key: each.shape for key, each in theirs.items()}


def test_thousands_of_boxes_are_trained_on_in_squares():
    recipe = recipes.auto(cartons(30, 30, 2))
    assert recipe.augmentation.crop == pytest.approx(0.42 * (256 / 2) ** 0.5, rel=0.1)
    assert 2 * 256 <= recipe.model.head.clustering.count < 1000


def test_where_objects_hold_most_of_the_points_every_seed_votes():
    model = recipes.auto(cartons(3, 3, 1)).model
    assert model.voting.count == model.backbone.seed_count(model.preprocessing.points)


@pytest.mark.parametrize(
    ("name", "scenes", "said"),
    [
        ("davnet-sunrgbd", cartons(10, 10, 4), "256 proposals, too few for a scene with 400 boxes"),
        ("iassd-kitti", cartons(10, 10, 4, side=2), "256 proposals, too few for a scene with 400 boxes"),
        ("davnet-sunrgbd", cartons(2, 2, 1, side=0.75 / 16), "16 times too large"),
        ("davnet-plus-scannet", cartons(2, 2, 1, side=0.75 * 16), "16 times too small"),
        ("iassd-kitti", cartons(2, 2, 1, side=0.12), "16 times too large"),
    ],
)
def test_a_fixed_recipe_that_does_not_fit_says_so(name, scenes, said):
    with pytest.warns(UserWarning, match=said):
        new_recipe(name, scenes, {})


@pytest.mark.parametrize(
    ("name", "side"), [("auto", 0.01), ("davnet-sunrgbd", 0.5), ("iassd-kitti", 1), ("iassd-kitti", 5)]
)
def test_a_recipe_that_fits_says_nothing(name, side):
    with warnings.catch_warnings(action="error"):
        new_recipe(name, cartons(5, 5, 2, side), {})
