import torch
from torch.testing import assert_close

from davnet.heads.dar import DirectRegression, DistributionRegression, DistributionRegressionConfig


def test_an_offset_is_the_expectation_over_its_own_range():
    regression = DistributionRegression(8, [4], ranges=[(-1, 1), (-1, 2)], bins=3)
    probabilities = torch.tensor([[0.1, 0.2, 0.3, 0.4], [0.5, 0.1, 0.1, 0.3]])
    regression.output.load_state_dict({"weight": torch.zeros(8, 4), "bias": probabilities.log().flatten() + 3})
    regressed = regression(torch.randn(2, 5, 8))
    assert_close(regressed.distributions.probabilities(), probabilities.expand(2, 5, 2, 4))
    assert_close(regressed.offsets, torch.tensor([1 / 3, 0.2]).expand(2, 5, 2))


def test_forty_intervals_have_forty_one_values_in_the_range_of_their_kind():
    config = DistributionRegressionConfig(size_range=(-1, 2), heading_range=(-0.5, 0.5))
    positions = config.build(8, variables=7).positions
    assert positions.shape == (7, 41)
    assert positions[:, [0, -1]].tolist() == [[-1, 1]] * 3 + [[-1, 2]] * 3 + [[-0.5, 0.5]]
    assert torch.equal(config.build(8, variables=6).positions, positions[:6])


def test_direct_regression_gives_offsets_of_either_sign_and_no_distributions():
    regressed = DirectRegression(8, [4], variables=6)(torch.randn(2, 5, 8))
    assert regressed.offsets.shape == (2, 5, 6)
    assert regressed.offsets.min() < 0 < regressed.offsets.max()
    assert regressed.distributions is None
