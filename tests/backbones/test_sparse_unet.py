import pytest
import torch
from pydantic import ValidationError

from davnet.backbones import SparseUNetConfig
from davnet.layers.sparse import voxelise
from davnet.structures import PointSet
from tests.tiny import TASK

CONFIG = SparseUNetConfig(voxel_size=0.125, widths=(8, 8, 8), blocks=1, seeds=64, out_channels=8)


def floor(scenes=1):
    """One voxel thick, and at negative coordinates."""
    return torch.rand(scenes, 800, 4) * torch.tensor([3, 2, 0.1, 1]) - torch.tensor([5, 4, 1, 0])


def features(network, points):
    return network(PointSet.from_input(points)).features


def test_a_voxel_holds_the_mean_of_its_points():
    xyz = torch.tensor([[[-0.25, 0.5, 0.5], [0.25, 0.5, 0.5], [-0.75, 0.5, 0.5]]])
    voxels = voxelise(xyz, torch.tensor([[[1.0], [7], [3]]]), size=1)
    assert voxels.rows.tolist() == [[0, 1, 0]]
    assert voxels.features.tolist() == [[0, 0, 0, 2], [-0.25, 0, 0, 7]]


def test_a_flat_floor_at_negative_coordinates_trains_and_gives_what_it_does_anywhere_else():
    network, points = CONFIG.build(1, TASK), floor(2)
    found = features(network, points)
    torch.testing.assert_close(found, features(network, points + torch.tensor([6, 5, 2, 0])), rtol=1e-3, atol=1e-3)
    found.square().sum().backward()
    assert all(each.grad.isfinite().all() and each.grad.any() for each in network.parameters())


@pytest.mark.parametrize("distance", [1e4, -1e4, 1e12])
def test_a_stray_point_far_away_changes_nothing_nearby(distance):
    network, near = CONFIG.build(1, TASK).eval(), floor()
    near[0, -1, :3] = 20 if distance > 0 else -20  # On the same side of the floor.
    far = near.clone()
    far[0, -1, :3] = distance
    found, expected = network(PointSet.from_input(far)), network(PointSet.from_input(near))
    on_floor = found.source != 799
    assert torch.equal(found.source, expected.source)
    torch.testing.assert_close(found.features[on_floor], expected.features[on_floor])
    assert torch.tensor(voxelise(far[..., :3], far[..., 3:], 0.125, 2).grid.shape).prod() < 2**31


def test_a_scene_gives_the_same_alone_and_in_a_batch():
    network, points = CONFIG.build(1, TASK).eval(), floor(2)
    points[0, :, :3] -= 7.3
    torch.testing.assert_close(features(network, points)[1:], features(network, points[1:]))


def test_a_seed_level_that_does_not_exist_is_named():
    with pytest.raises(ValidationError, match="seed_level is 3"):
        CONFIG.replace(seed_level=3)


def test_the_origin_of_z_changes_nothing():
    network = SparseUNetConfig(voxel_size=0.1, widths=(8, 8), seeds=20).build(0, TASK).double().eval()
    xyz, lift = torch.rand(2, 300, 3).double(), torch.tensor([0, 0, 0.13])
    low, high = (network(PointSet.from_input(each)) for each in (xyz, xyz + lift))
    torch.testing.assert_close(high.features, low.features)
