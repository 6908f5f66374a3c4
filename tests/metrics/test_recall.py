import numpy as np
import pytest

import davnet
from davnet import InputError, Scene
from davnet.samplers import Sampler, SamplerConfig, Selection
from tests.tiny import tiny_model


class Leftmost(Sampler):
    def forward(self, points, count):
        return Selection(points.xyz[..., 0].argsort(dim=1)[:, :count])


class LeftmostConfig(SamplerConfig):
    def build(self, channels, task):
        return Leftmost()


def row_of_points():
    """512 points a metre apart. A chair holds points 0-15, a table points 64-79, and another chair none."""
    xyz = np.arange(512.0)[:, None] * [1, 0, 0] - [100, 0, 0]
    boxes = [(-92.5, 0, 0, 16, 1, 1), (-28.5, 0, 0, 16, 1, 1), (0, 9, 0, 1, 1, 1)]
    return [Scene(xyz, boxes, ["Chair", "table", "chair"])]


@pytest.fixture
def detector():
    places = "backbone.stages.0.sampler", "backbone.stages.1.sampler"
    return tiny_model().replace(dict.fromkeys(places, LeftmostConfig())).build()


def test_each_stage_reports_the_objects_and_points_that_it_kept(detector):
    recall = davnet.sampling_recall(detector, row_of_points())
    assert recall.objects == 2
    assert [tuple(vars(each).values()) for each in recall.stages[:3]] == [
        ("input", 512, 100, 6.25),
        ("Leftmost", 128, 100, 25),
        ("Leftmost", 32, 50, 50),
    ]
    assert (recall.stages[3].sampler, detector.training) == ("FarthestPointSampler", True)


def test_one_class_can_be_counted_alone(detector):
    assert davnet.sampling_recall(detector, row_of_points(), classes=["TABLE"]).stages[2].objects_kept == 0
    with pytest.raises(InputError, match="classes sofa"):
        davnet.sampling_recall(detector, row_of_points(), classes=["sofa"])
