import pytest
import torch

from davnet import InputError
from davnet.samplers import CentroidAwareSamplerConfig, ClassAwareSamplerConfig
from davnet.structures import PointSet
from tests.heads.handmade import cubes, targets_of
from tests.tiny import TASK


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


def test_points_without_features_are_refused():
    with pytest.raises(InputError, match="needs features"):
        ClassAwareSamplerConfig().build(0, TASK)
