import pytest
import torch
from pydantic import ValidationError

from davnet.samplers import CentroidAwareSamplerConfig, ClassAwareSamplerConfig
from davnet.structures import PointSet
from tests.heads.handmade import cubes, targets_of
from tests.tiny import TASK, tiny_model


def offsets_of_kept_points(config):
    """After learning to find a unit cube, which holds an eighth of the points, from their distance to its centre."""
    xyz = 2 * torch.rand(2, 800, 3) - 1
    points = PointSet.from_input(torch.cat([xyz, xyz.abs()], dim=-1))
    sampler, targets = config.build(3, TASK), targets_of(*[cubes([[0, 0, 0]])] * 2)
    optimiser = torch.optim.Adam(sampler.parameters(), 0.03)
    for _ in range(80):
        optimiser.zero_grad()
        kept = sampler.keep(points, 20)
        kept.history[-1].loss(targets)["sampling"].backward()
        optimiser.step()
    return kept.xyz.abs().amax(dim=-1)


def test_class_aware_sampling_learns_to_keep_points_on_objects():
    assert offsets_of_kept_points(ClassAwareSamplerConfig()).max() < 0.5


@pytest.mark.parametrize("soft_target", [False, True])
def test_centroid_aware_sampling_learns_to_keep_central_points(soft_target):
    # Drawn evenly from the cube, the mean would be 0.375.
    assert offsets_of_kept_points(CentroidAwareSamplerConfig(soft_target=soft_target)).mean() < 0.3


def test_points_without_features_are_refused_when_the_config_is_made():
    with pytest.raises(ValidationError, match=r"backbone\.stages\.0\.sampler needs features"):
        tiny_model().replace({"preprocessing.height": False, "backbone.stages.0.sampler": CentroidAwareSamplerConfig()})


def test_a_learned_sampler_of_clusters_sees_the_votes_outside_training_too():
    detector, seen = tiny_model().replace({"head.clustering.sampler": ClassAwareSamplerConfig()}).build(), []
    detector.head.clustering.sampler.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    assert detector.infer(torch.rand(1, 512, 4)).votes.features is seen[0].features
