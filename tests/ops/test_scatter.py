import pytest
import torch

from davnet.ops import scatter
from tests.skips import NO_TORCH_SCATTER


def mean_and_gradient(values, groups, count):
    values = values.clone().requires_grad_()
    means = scatter.scatter_mean(values, groups, count)
    return means, torch.autograd.grad(means.square().sum(), values)[0]


def test_each_group_gives_its_mean_and_an_empty_one_zeros():
    means, gradient = mean_and_gradient(torch.tensor([[1.0], [-5], [3]]), torch.tensor([2, 0, 2]), 4)
    assert (means.tolist(), gradient.tolist()) == ([[-5], [0], [2], [0]], [[2], [-10], [2]])


def test_torch_scatter_gives_what_torch_does(monkeypatch):
    pytest.importorskip("torch_scatter", reason=NO_TORCH_SCATTER)
    arguments = torch.randn(5000, 7), torch.randint(900, (5000,)), 1000
    assert scatter.torch_scatter() is not None
    theirs = mean_and_gradient(*arguments)
    monkeypatch.setattr(scatter, "torch_scatter", lambda: None)
    torch.testing.assert_close(mean_and_gradient(*arguments), theirs)
