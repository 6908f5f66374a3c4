import statistics

import pytest
import torch
from torch.testing import assert_close

from davnet.heads.dar import Distributions, QualityEstimator, distribution_statistics

POSITIONS = torch.linspace(-1, 1, 9)[None]
ONE_PEAK = [0.02, 0.02, 0.02, 0.15, 0.35, 0.3, 0.1, 0.02, 0.02]
TWO_PEAKS = [0.15, 0.35, 0.02, 0.02, 0.02, 0.02, 0.02, 0.3, 0.1]


def distributions(*rows):
    return Distributions(torch.tensor(rows).log()[None, :, None], POSITIONS)


def test_the_statistics_are_the_top_four_their_mean_and_the_spread_of_their_positions():
    found = distribution_statistics(distributions(ONE_PEAK, TWO_PEAKS))[0, :, 0]
    top = [0.35, 0.3, 0.15, 0.1, 0.225]
    spreads = statistics.pstdev([-0.25, 0, 0.25, 0.5]), statistics.pstdev([-1, -0.75, 0.75, 1])
    assert_close(found, torch.tensor([[*top, spread] for spread in spreads]))


@pytest.mark.parametrize("standard_deviation", [True, False])
def test_only_the_standard_deviation_tells_one_peak_from_two(standard_deviation):
    estimator = QualityEstimator(8, variables=1, standard_deviation=standard_deviation).eval()
    one, two = estimator(torch.randn(8).expand(1, 2, 8), distributions(ONE_PEAK, TWO_PEAKS))[0]
    assert ((one - two).abs() > 1e-4) == standard_deviation


def test_the_estimate_is_a_share_that_trains_both_features_and_distributions():
    features, logits = torch.randn(2, 5, 8, requires_grad=True), torch.randn(2, 5, 1, 9, requires_grad=True)
    iou = QualityEstimator(8, variables=1)(features, Distributions(logits, POSITIONS))
    iou.sum().backward()
    assert ((iou > 0) & (iou < 1)).all()
    assert features.grad.any()
    assert logits.grad.any()
