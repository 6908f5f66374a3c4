"""VoteNet as it is usually written: dense grouped tensors through Conv2d and BatchNorm2d, eager, in float32.

It shares davnet's sampling, neighbour search, losses and optimiser, so that it loses nothing on those.
"""

import torch
from torch import nn

from davnet import ops
from davnet.layers import BallPooling
from davnet.ops.mlp import DenseLayer


class ClassicPooling(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.radius, self.neighbours = fused.radius, fused.neighbours
        self.layers = nn.Sequential()
        for layer in fused.mlp:
            convolution = nn.Conv2d(layer.linear.in_features, layer.linear.out_features, 1, bias=False)
            convolution.weight.data = layer.linear.weight.data[..., None, None]
            self.layers.extend([convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)])

    def forward(self, xyz, features, centres):
        indices = ops.ball_query(xyz.detach(), centres.detach(), self.radius, self.neighbours)
        indices = torch.where(indices < 0, indices[..., :1], indices)
        offsets = (ops.group(xyz, indices) - centres[:, :, None]) / self.radius
        grouped = torch.cat([offsets, ops.group(features, indices)], dim=-1).permute(0, 3, 1, 2)
        return nn.functional.max_pool2d(self.layers(grouped), (1, self.neighbours))[..., 0].transpose(1, 2)


class ClassicDense(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.layers = nn.Sequential(fused.linear, fused.norm, nn.ReLU(inplace=True))

    def forward(self, features):
        return self.layers(features.flatten(0, -2)).unflatten(0, features.shape[:-1])


def make_classic(module):
    """Swap the fused layers of an untrained detector for classic ones with the same weights."""
    for name, child in module.named_children():
        classic = {BallPooling: ClassicPooling, DenseLayer: ClassicDense}.get(type(child), make_classic)
        setattr(module, name, classic(child))
    return module
