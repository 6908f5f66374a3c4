import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from davnet.layers import SharedMLP


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("bias", [True, False])
def test_it_is_linear_batch_norm_and_relu_on_the_last_dimension(training, bias):
    mlp = SharedMLP(5, [7, 4], bias).train(training)
    plain = nn.Sequential(*(part for layer in copy.deepcopy(mlp) for part in (layer.linear, layer.norm, nn.ReLU())))
    features = torch.randn(2, 3, 6, 5)
    assert_close(mlp(features), plain(features.view(-1, 5)).view(2, 3, 6, mlp.out_channels))
    assert_close(mlp[1].norm.running_var, plain[4].running_var)
    assert (mlp[0].linear.bias is not None) == bias
