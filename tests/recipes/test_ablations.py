import numpy as np
import pytest
import torch

from davnet import InputError, recipes
from davnet.heads import DirectRegressionConfig, DistributionRegressionConfig
from tests.heads.handmade import cubes, targets_of
from tests.tiny import TASK, tiny_model

ROWS = recipes.ablations(tiny_model())
DIRECT, DISTRIBUTIONS = DirectRegressionConfig, DistributionRegressionConfig


def row(number):
    return next(config for name, config in ROWS.items() if name.startswith(number))


@pytest.mark.parametrize("oriented", [True, False])
@pytest.mark.parametrize("name", ROWS)
def test_every_row_trains_every_parameter_and_predicts(name, oriented):
    detector = ROWS[name].replace(task=TASK.replace(oriented=oriented)).build()
    points = torch.rand(2, 512, 4)
    output = detector(points)
    terms = detector.loss(output, targets_of(*cubes(output.proposals.anchors[:, :3].detach())))
    sum(terms.values()).backward()
    for part, parameter in detector.named_parameters():
        assert parameter.grad is not None, part
        assert parameter.grad.isfinite().all(), part
        # Batch norm cancels the bias before it, which the published layers have all the same.
        assert parameter.grad.any() or part.endswith("linear.bias"), part

    found = detector.predict(points[0, :, :3].numpy())
    assert len(found) > 0
    assert np.isfinite(found.boxes).all()


@pytest.mark.parametrize(
    ("number", "encoder", "regression", "quality", "auxiliary"),
    [
        ("3.2", True, DIRECT, False, True),
        ("3.3", True, DIRECT, False, False),
        ("3.4", True, DIRECT, True, False),
        ("3.5", True, DISTRIBUTIONS, False, True),
        ("3.6", True, DISTRIBUTIONS, False, False),
        ("3.7", True, DISTRIBUTIONS, True, False),
        ("5.2", False, type(None), True, False),
        ("5.3", True, type(None), True, False),
    ],
)
def test_rows_have_the_parts_that_the_paper_ticks(number, encoder, regression, quality, auxiliary):
    refiner = row(number).refiner
    found = refiner.encoder is not None, type(refiner.regression), refiner.quality is not None, refiner.auxiliary
    assert found == (encoder, regression, quality, auxiliary)


def test_the_baselines_have_no_refiner():
    assert row("3.1") == row("5.1") == tiny_model().replace(refiner=None)


def test_the_standard_deviation_rows_differ_in_that_alone():
    assert row("4.1").differences(row("4.2")) == ["refiner.quality.standard_deviation: False -> True"]


@pytest.mark.parametrize(("number", "runs"), [("3.2", False), ("3.3", True), ("3.5", False), ("3.6", True)])
def test_an_auxiliary_module_is_left_out_of_prediction(number, runs):
    detector, first_stage, calls = row(number).build(), row("3.1").build(), []
    first_stage.load_state_dict(detector.state_dict(), strict=False)
    detector.refiner.register_forward_hook(lambda *_: calls.append(None))
    scan = torch.rand(600, 3).numpy()
    assert np.array_equal(detector.predict(scan).boxes, first_stage.predict(scan).boxes) != runs
    assert len(calls) == runs


def test_a_model_that_lacks_a_part_cannot_be_ablated():
    with pytest.raises(InputError, match="start from a refiner"):
        recipes.ablations(row("3.6"))


def test_a_model_with_two_passes_has_every_row_too():
    assert recipes.ablations(recipes.davnet_plus_sunrgbd().model).keys() == ROWS.keys()
