import numpy as np
import pytest
import torch

from davnet import InputError, Scene, recipes
from tests.heads.handmade import random_points

UPRIGHT, TURNED = [0, 0, 0, 1, 2, 3], [0, 0, 0, 1, 2, 3, 0.5]


def one_object(name, box):
    return [Scene(np.zeros((1, 3)), [box], [name])]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'davnet-sun'.*davnet-sunrgbd"):
        recipes.get("davnet-sun")


def test_auto_needs_data():
    with pytest.raises(InputError, match="derived from a data set"):
        recipes.get("auto")


def test_data_with_only_benchmark_classes_leaves_the_recipe_alone():
    assert recipes.get("davnet-sunrgbd", one_object("Chair", TURNED)) == recipes.get("davnet-sunrgbd")


def test_data_with_other_classes_replaces_the_benchmarks():
    task = recipes.get("davnet-sunrgbd", one_object("pallet", TURNED)).model.task
    assert (task.names, task.size_priors().tolist()) == (("pallet",), [[1, 2, 3]])


@pytest.mark.parametrize("recipe", ["davnet-sunrgbd", "davnet-scannet"])
@pytest.mark.parametrize("name", ["chair", "pallet"])
@pytest.mark.parametrize(("box", "oriented"), [(UPRIGHT, False), (TURNED, True)])
def test_a_heading_is_learned_exactly_when_the_labels_have_one(recipe, name, box, oriented):
    assert recipes.get(recipe, one_object(name, box)).model.task.oriented == oriented


def test_a_time_budget_goes_into_the_schedule():
    assert recipes.get("votenet-scannet", minutes=3).schedule.minutes == 3


@pytest.mark.parametrize("name", ["Car", "Tram"])
def test_kittis_own_labels_leave_its_recipes_alone(name):
    assert recipes.get("iassd-kitti", one_object(name, TURNED)) == recipes.get("iassd-kitti")


def test_pasting_follows_the_classes():
    recipe = recipes.get("iassd-kitti", one_object("pallet", TURNED))
    assert list(recipe.augmentation.pasting.fill_to) == ["pallet"]
    with pytest.raises(ValueError, match="fill_to has 'palet'"):
        recipe.replace({"augmentation.pasting.fill_to": {"palet": 3}})


@pytest.mark.parametrize("benchmark", ["sunrgbd", "scannet", "kitti"])
def test_a_plus_recipe_is_fed_and_scored_as_its_benchmarks_davnet_is(benchmark):
    plus, published = (recipes.get(f"{name}-{benchmark}").model for name in ("davnet-plus", "davnet"))
    for field in ("preprocessing", "postprocessing", "protocol"):
        assert getattr(plus, field) == getattr(published, field)


@pytest.mark.parametrize("name", ["davnet-plus-scannet", "davnet-plus-sunrgbd"])
def test_in_a_room_every_seed_of_a_plus_recipe_votes(name):
    model = recipes.get(name).model
    seeds = random_points(model.backbone.seed_count(model.preprocessing.points), scenes=1)
    assert torch.equal(model.voting.build(8, model.task)(seeds).seeds.source, seeds.source)
    assert model.head.clustering.sampler.spread
