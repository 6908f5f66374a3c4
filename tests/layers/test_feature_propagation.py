import pytest
import torch
from torch import nn
from torch.testing import assert_close

from davnet.layers import FeaturePropagation
from davnet.structures import PointSet


def along_x(*pairs):
    return PointSet.from_input(torch.tensor([[[x, 0.0, 0.0, feature] for x, feature in pairs]]))


@pytest.mark.parametrize(
    ("coarse", "expected"),
    [
        pytest.param([(1, 7), (9, 1000), (-2, 14), (4, 28)], 12.0, id="three nearest by inverse distance"),
        pytest.param([(0, 7), (1, 100), (2, 100)], 7.0, id="a coincident point"),
        pytest.param([(1, 4), (3, 8)], 5.0, id="fewer than three"),
    ],
)
def test_the_mlp_sees_interpolated_features_then_the_finer_level(coarse, expected):
    layer = FeaturePropagation(1, 1, [4])
    layer.mlp = nn.Identity()
    fine = along_x((0, -5))
    result = layer(along_x(*coarse), fine)
    assert_close(result.features, torch.tensor([[[expected, -5.0]]]))
    assert torch.equal(result.xyz, fine.xyz)
