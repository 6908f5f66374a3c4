import math

import pytest
import torch

from davnet import ops, recipes
from davnet.inference.postprocessing import Postprocessing
from davnet.structures import PointSet, Votes
from tests.heads.handmade import cubes, proposals_of, targets_of


@pytest.mark.parametrize(
    ("name", "count"), [("votenet-sunrgbd", 951_506), ("votenet-scannet", 953_828), ("iassd-kitti", 2_697_642)]
)
def test_models_have_the_published_number_of_parameters(name, count):
    assert sum(parameter.numel() for parameter in recipes.get(name).model.build().parameters()) == count


@pytest.mark.parametrize(
    ("name", "epochs", "rate", "drops"),
    [
        ("votenet-sunrgbd", 180, 0.001, [80, 120, 160]),
        ("votenet-scannet", 180, 0.001, [80, 120, 160]),
        ("davnet-sunrgbd", 200, 0.001, [120, 160, 180]),
        ("davnet-scannet", 180, 0.01, [120, 160]),
    ],
)
def test_schedules_are_the_published_ones(name, epochs, rate, drops):
    schedule = recipes.get(name).schedule
    assert (schedule.epochs, schedule.batch_size, schedule.weight_decay) == (epochs, 8, 0)
    assert schedule.steps is schedule.minutes is schedule.gradient_clip is None
    rates = [schedule.replace(steps=epochs).learning_rate_at(epoch) for epoch in range(epochs)]
    assert [epoch for epoch in range(1, epochs) if rates[epoch] != rates[epoch - 1]] == drops
    assert (rates[0], rates[-1]) == pytest.approx((rate, rate / 10 ** len(drops)))


@pytest.mark.parametrize("model", ["votenet", "davnet"])
@pytest.mark.parametrize(
    ("benchmark", "classes", "oriented", "points", "flip_y", "degrees", "scale"),
    [("sunrgbd", 10, True, 20_000, False, 30, (0.85, 1.15)), ("scannet", 18, False, 40_000, True, 5, (1, 1))],
)
def test_inputs_are_the_published_ones(model, benchmark, classes, oriented, points, flip_y, degrees, scale):
    recipe = recipes.get(f"{model}-{benchmark}")
    task, inputs, moves = recipe.model.task, recipe.model.preprocessing, recipe.augmentation
    assert (len(task.classes), task.oriented) == (classes, oriented)
    assert (inputs.points, inputs.height, inputs.colour) == (points, True, False)
    assert (moves.flip_x, moves.flip_y, moves.rotation, moves.scale) == (True, flip_y, math.radians(degrees), scale)


@pytest.mark.parametrize(("benchmark", "ends"), [("sunrgbd", [1] * 7), ("scannet", [1, 1, 1, 2, 2, 2])])
def test_davnet_is_votenet_with_the_published_distributions(benchmark, ends):
    votenet, davnet = (recipes.get(f"{model}-{benchmark}").model for model in ("votenet", "davnet"))
    assert votenet.differences(davnet.replace(refiner=None)) == []
    refiner = davnet.build().refiner
    assert len(refiner.encoder.grid) == 4 * 4 * 4
    assert refiner.regression.positions.shape[1] == 41
    assert refiner.regression.positions[:, [0, -1]].tolist() == [[-1, end] for end in ends]
    assert refiner.quality.standard_deviation


@pytest.mark.parametrize("name", [name for name in recipes.names() if name.endswith(("sunrgbd", "scannet"))])
def test_the_benchmark_protocol_is_kept_for_scoring_alone(name):
    model = recipes.get(name).model
    assert model.postprocessing == Postprocessing()
    votenet = Postprocessing(
        min_confidence=0.05, min_points=5, nms_iou=0.25, nms_on_hulls=True, nms_within_class=True, every_class=True
    )
    tr3d = Postprocessing(min_confidence=0.01, min_points=0, nms_iou=0.5, nms_from_above=True, nms_each_class=True)
    assert model.protocol == (tr3d if name.startswith("tr3d") else votenet)


DAVNETS = ["davnet-sunrgbd", "davnet-scannet", "davnet-sparse-sunrgbd", "davnet-sparse-scannet"]


@pytest.mark.parametrize("name", DAVNETS)
def test_a_vote_that_misses_by_centimetres_is_pulled_as_hard_as_in_votenet(name):
    model, seeds = recipes.get(name).model, PointSet.from_input(torch.zeros(1, 1, 3))
    xyz = torch.full((1, 1, 3), 0.08, requires_grad=True)
    terms = model.vote_loss.build(model.task)(Votes(seeds, xyz, seeds.features), seeds, targets_of(cubes([[0, 0, 0]])))
    terms["vote"].backward()
    assert xyz.grad.flatten().tolist() == [10, 10, 10]


@pytest.mark.parametrize("name", DAVNETS)
@pytest.mark.parametrize("error", [0, 0.3])
def test_the_refiners_range_never_makes_a_first_stage_box_worse(name, error):
    model, priors = recipes.get(name).model, torch.tensor([0.4, 1.07, 1.69]).expand(1, 500, 3)
    refiner = model.refiner.build(8, 8, model.task.replace(oriented=True))
    sizes = priors * 6 ** (1.5 * torch.rand(1, 500, 3) - 0.5)
    wanted = torch.cat([torch.randn(1, 500, 3), sizes, 6 * torch.rand(1, 500, 1) - 3], dim=-1)
    first = wanted + error * torch.cat([sizes, sizes, torch.ones(1, 500, 1)], dim=-1) * (2 * torch.rand(1, 500, 7) - 1)
    # Half of them describe the same solid crosswise.
    first[:, ::2] = first[:, ::2, [0, 1, 2, 4, 3, 5, 6]] + torch.tensor([0, 0, 0, 0, 0, 0, math.pi / 2])
    proposals, ends = proposals_of(first, size_priors=priors), refiner.regression.positions
    best = refiner.code.decode(refiner.code.encode(wanted, proposals).clamp(ends[:, 0], ends[:, -1]), proposals)
    before, after = (ops.paired_box_iou_3d(each.double(), wanted.double()) for each in (first, best))
    assert (after >= before - 1e-4).all()
