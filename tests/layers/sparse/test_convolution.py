"""Our sparse convolutions against dense ones and against spconv."""

import pytest
import torch
from torch.nn.functional import conv3d, conv_transpose3d

from davnet.backbones import SparseUNetConfig, sparse_unet
from davnet.layers.sparse import Engine, InverseConv, SpconvEngine, StridedConv, SubmanifoldConv, VoxelGrid
from davnet.structures import PointSet
from tests.skips import NO_SPCONV
from tests.tiny import TASK

SHAPE = 2, 15, 12, 9
DENSE = {
    SubmanifoldConv: lambda volume, weight: conv3d(volume, weight.permute(0, 4, 1, 2, 3), padding=1),
    StridedConv: lambda volume, weight: conv3d(volume, weight.permute(0, 4, 1, 2, 3), stride=2),
    InverseConv: lambda volume, weight: conv_transpose3d(volume, weight.permute(4, 0, 1, 2, 3), stride=2),
}


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def grid():
    return VoxelGrid.from_cells(torch.stack([torch.randint(size, (1500,)) for size in SHAPE], dim=1), SHAPE)[0]


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("kind", DENSE)
def test_values_and_gradients_match_dense_convolution(kind, grid, threads):
    source = grid.coarser if kind is InverseConv else grid
    target = grid.coarser if kind is StridedConv else grid
    layer, features = kind(5, 19), torch.randn(len(source), 5, requires_grad=True)
    volume = torch.zeros(2, 16, 16, 16, 5).index_put(tuple(source.cells.T), features)
    expected = DENSE[kind](volume.movedim(4, 1), layer.weight).movedim(1, 4)[tuple(target.cells.T)]
    found = layer(features, Engine(grid))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    upstream = torch.randn_like(found)
    gradients = (torch.autograd.grad(each, (features, layer.weight), upstream) for each in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("threads", [1], indirect=True)
@torch.no_grad()
def test_spconvs_own_layers_give_the_same_from_the_same_state_dict(grid, threads):
    spconv = pytest.importorskip("spconv.pytorch", reason=NO_SPCONV)
    ours = SubmanifoldConv(4, 16), StridedConv(16, 24), InverseConv(24, 8)
    theirs = spconv.SparseSequential(
        spconv.SubMConv3d(4, 16, 3, bias=False),
        spconv.SparseConv3d(16, 24, 2, stride=2, bias=False, indice_key="down"),
        spconv.SparseInverseConv3d(24, 8, 2, bias=False, indice_key="down"),
    )
    theirs.load_state_dict(torch.nn.ModuleList(ours).state_dict())
    features = torch.randn(len(grid), 4)
    expected = theirs(spconv.SparseConvTensor(features, grid.cells.int().contiguous(), [16, 12, 10], 2))
    for layer in ours:
        features = layer(features, Engine(grid))
    assert torch.equal(expected.indices, grid.cells.int())
    torch.testing.assert_close(features, expected.features, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("threads", [1], indirect=True)
@torch.no_grad()
def test_one_network_gives_the_same_on_both_engines(threads, monkeypatch):
    pytest.importorskip("spconv.pytorch", reason=NO_SPCONV)
    network = SparseUNetConfig(voxel_size=0.1, widths=(8, 16, 16, 24), seed_level=0, seeds=200).build(1, TASK)
    points = PointSet.from_input(torch.randn(2, 3000, 4) * torch.tensor([1, 1, 0.1, 1]))
    ours = network(points).features
    monkeypatch.setattr(sparse_unet, "engine_for", lambda grid, _: SpconvEngine(grid))
    torch.testing.assert_close(network(points).features, ours, rtol=1e-3, atol=1e-3)


def test_spconv_is_never_chosen_on_a_cpu(grid):
    assert type(sparse_unet.engine_for(grid)) is Engine
