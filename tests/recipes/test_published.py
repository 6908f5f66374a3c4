import math

import pytest

from davnet import recipes
from davnet.inference.postprocessing import Postprocessing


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
def test_davnet_is_votenet_with_smooth_votes_and_the_published_distributions(benchmark, ends):
    votenet, davnet = (recipes.get(f"{model}-{benchmark}").model for model in ("votenet", "davnet"))
    assert votenet.differences(davnet.replace(refiner=None)) == ["vote_loss.beta: 0.0 -> 1.0"]
    refiner = davnet.build().refiner
    assert len(refiner.encoder.grid) == 4 * 4 * 4
    assert refiner.regression.positions.shape[1] == 41
    assert refiner.regression.positions[:, [0, -1]].tolist() == [[-1, end] for end in ends]
    assert refiner.quality.standard_deviation


@pytest.mark.parametrize("name", [name for name in recipes.names() if name.endswith(("sunrgbd", "scannet"))])
def test_the_benchmark_protocol_is_kept_for_scoring_alone(name):
    model = recipes.get(name).model
    assert model.postprocessing == Postprocessing()
    assert model.protocol == Postprocessing(
        min_confidence=0.05, min_points=5, nms_iou=0.25, nms_on_hulls=True, nms_within_class=True, every_class=True
    )
