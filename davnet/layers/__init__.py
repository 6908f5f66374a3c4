"""The layers that backbones and heads share. Features are channels-last throughout."""

from davnet.layers.feature_propagation import FeaturePropagation
from davnet.layers.multi_scale import BallConfig, MultiScalePooling, PoolingConfig
from davnet.layers.pooling import BallPooling
from davnet.layers.set_abstraction import SetAbstraction, SetAbstractionConfig
from davnet.ops.mlp import OutputLayer, SharedMLP, Widths

__all__ = [
    "BallConfig",
    "BallPooling",
    "FeaturePropagation",
    "MultiScalePooling",
    "OutputLayer",
    "PoolingConfig",
    "SetAbstraction",
    "SetAbstractionConfig",
    "SharedMLP",
    "Widths",
]
