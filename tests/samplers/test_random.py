import torch

from davnet.samplers import FarthestPointSampler, RandomSampler
from davnet.structures import PointSet


def test_it_follows_the_shuffled_input_and_not_an_earlier_samplers_order():
    spread = FarthestPointSampler().keep(PointSet.from_input(torch.rand(2, 300, 3)), 100)
    assert torch.equal(RandomSampler().keep(spread, 10).source, spread.source.sort(dim=1).values[:, :10])
