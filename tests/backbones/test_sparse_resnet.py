import pytest
import torch
from torch.nn.functional import conv3d, conv_transpose3d

from davnet import ops
from davnet.backbones import SparseResNetConfig
from davnet.layers.sparse import Engine, ResamplingConv, VoxelGrid
from davnet.layers.sparse.resampling import Links
from davnet.structures import PointSet
from tests.tiny import TASK

SMALL = SparseResNetConfig(voxel_size=0.02, stem=8, widths=(8, 8, 8), blocks=(1, 2, 1), out_channels=6, least_seeds=1)


def random_grid(side):
    cells = torch.cat([torch.randint(2, (150, 1)), torch.randint(1, side, (150, 3))], dim=1)
    return VoxelGrid.from_cells(cells, (2, side, side, side))[0]


def dense(features, grid):
    return features.new_zeros((*grid.shape, features.shape[1])).index_put(tuple(grid.cells.T), features).movedim(4, 1)


def at_cells(volume, grid):
    return volume.movedim(1, 4)[tuple(grid.cells.T)]


def assert_alike(ours, theirs, *inputs):
    upstream = torch.randn_like(ours)
    found, expected = ([each, *torch.autograd.grad(each, inputs, upstream)] for each in (ours, theirs))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("side", [7, 10])
def test_going_down_is_a_dense_convolution_with_stride_two(side):
    grid, layer = random_grid(side), ResamplingConv(3, 5).double()
    features, links = torch.randn(len(grid), 3).double().requires_grad_(), Engine(grid).links
    volume = conv3d(dense(features, grid), layer.weight.movedim(4, 1), stride=2, padding=1)
    assert_alike(
        layer(features, links.to_fine, links.to_coarse), at_cells(volume, grid.coarser), features, layer.weight
    )


def test_going_up_is_a_dense_transposed_convolution_wherever_that_is_not_zero():
    coarse, layer = random_grid(9), ResamplingConv(3, 5).double()
    features, (links, fine) = (
        torch.randn(len(coarse), 3).double().requires_grad_(),
        Links.upward(coarse, (2, 18, 18, 18)),
    )
    volume = conv_transpose3d(
        dense(features, coarse), layer.weight.movedim(4, 0), stride=2, padding=1, output_padding=1
    )
    assert len(fine) == volume[:, 0].count_nonzero()
    assert_alike(layer(features, links.to_coarse, links.to_fine), at_cells(volume, fine), features, layer.weight)


def seeds_of(network, xyz):
    return network(PointSet.from_input(xyz))


def test_one_point_grows_into_the_voxels_around_its_own_in_the_inputs_frame():
    seeds = seeds_of(SMALL.replace(from_floor=False).build(0, TASK).eval(), torch.tensor([[[-5.0, 0.1, 70.0]]]))
    corner = torch.tensor([-8, 0, 109]) * 0.64  # Of the coarsest voxel.
    for level, size, reach in ((1, 0.32, 1), (0, 0.16, 3)):
        steps = size * torch.arange(-reach, reach + 1)
        torch.testing.assert_close(seeds.xyz[seeds.levels == level], corner + torch.cartesian_prod(steps, steps, steps))


def test_a_scenes_seeds_depend_neither_on_the_batch_nor_on_a_far_stray_point():
    network, small, large = SMALL.build(0, TASK).eval(), torch.rand(1, 300, 3), 3 * torch.rand(1, 300, 3) - 9
    large[0, 0] = 1e5
    alone, together = seeds_of(network, small), seeds_of(network, torch.cat([large, small]))
    real = together.real[1]
    assert real.sum() == alone.xyz.shape[1] < len(real)
    torch.testing.assert_close(together.xyz[1, real], alone.xyz[0])
    torch.testing.assert_close(together.features[1, real], alone.features[0])
    assert ops.knn(alone.xyz, together.xyz[1:], 1)[0].max() == 0  # Padding repeats real seeds.


def test_the_origin_of_z_changes_nothing():
    network, xyz, lift = (
        SMALL.build(0, TASK).double().eval(),
        torch.rand(2, 300, 3).double(),
        torch.tensor([0, 0, 0.13]),
    )
    low, high = seeds_of(network, xyz), seeds_of(network, xyz + lift)
    torch.testing.assert_close((high.xyz - lift, high.features), (low.xyz, low.features))


def test_it_trains_on_a_single_voxel():
    assert seeds_of(SMALL.build(0, TASK), torch.zeros(1, 3, 3)).features.isfinite().all()


@pytest.mark.parametrize(("changes", "field"), [({"blocks": (1, 1)}, "blocks"), ({"levels": 3}, "levels")])
def test_stages_that_do_not_fit_are_named(changes, field):
    with pytest.raises(ValueError, match=field):
        SMALL.replace(changes)
