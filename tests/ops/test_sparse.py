from itertools import product

import pytest
import torch

from davnet.ops.sparse import convolve, voxel_neighbours


def keys_of(cells):
    return (cells * torch.tensor([100, 10, 1])).sum(dim=1)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_the_table_names_each_voxels_neighbours(each_order, count):
    cells = torch.randint(9, (count, 3)).unique(dim=0)
    rows = {tuple(cell): row for row, cell in enumerate(cells.tolist())}
    expected = [
        [rows.get(tuple(cell), -1) for cell in (cells + torch.tensor(step)).tolist()]
        for step in product((-1, 0, 1), repeat=3)
    ]
    assert each_order.run(voxel_neighbours, keys_of(cells), 100, 10).tolist() == expected


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(0, 4, 4), (1, 1, 1), (300, 5, 7), (600, 16, 36)])
def test_convolution_matches_the_reference(native, rows, inputs, outputs):
    table = torch.randint(-50, 50, (8, rows)).clamp(min=-1).int()
    features, weight = torch.randn(50, inputs), torch.randn(outputs, 2, 2, 2, inputs)
    native.assert_matches_reference(convolve, features, weight, table, tolerance=1e-4)
    gradient = torch.randn(rows, outputs)
    native.assert_matches_reference(torch.ops.davnet.correlate_rows, features, gradient, table, tolerance=1e-4)


def test_convolution_has_the_right_gradients(backend):
    table = voxel_neighbours(keys_of(torch.randint(3, (10, 3))).unique(), 100, 10)
    backend.gradcheck(convolve, torch.randn(table.shape[1], 2), torch.randn(1, 3, 3, 3, 2), table)


def test_a_row_out_of_range_never_reads_other_memory(backend):
    arguments = torch.ones(3, 2), torch.ones(2, 1, 1, 1, 2), torch.tensor([[3]], dtype=torch.int32)
    if backend.checks_indices:
        with pytest.raises(IndexError):
            backend.run(convolve, *arguments)
    else:
        assert backend.run(convolve, *arguments).isnan().all()
