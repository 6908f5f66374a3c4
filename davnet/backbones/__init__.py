"""Backbones turn input points into seeds: fewer points, each with features that describe its surroundings."""

from davnet.backbones.base import Backbone, BackboneConfig
from davnet.backbones.pointnet2 import PointNet2, PointNet2Config
from davnet.backbones.sparse_resnet import SparseResNet, SparseResNetConfig
from davnet.backbones.sparse_unet import SparseUNet, SparseUNetConfig

__all__ = [
    "Backbone",
    "BackboneConfig",
    "PointNet2",
    "PointNet2Config",
    "SparseResNet",
    "SparseResNetConfig",
    "SparseUNet",
    "SparseUNetConfig",
]
