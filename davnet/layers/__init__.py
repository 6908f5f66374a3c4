"""The layers that backbones and heads share. Features are channels-last throughout."""

from davnet.layers.feature_propagation import FeaturePropagation
from davnet.layers.mlp import OutputLayer, SharedMLP, Widths
from davnet.layers.pooling import BallPooling
from davnet.layers.set_abstraction import SetAbstraction, SetAbstractionConfig

__all__ = [
    "BallPooling",
    "FeaturePropagation",
    "OutputLayer",
    "SetAbstraction",
    "SetAbstractionConfig",
    "SharedMLP",
    "Widths",
]
