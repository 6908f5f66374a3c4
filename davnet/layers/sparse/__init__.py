"""Sparse voxels and their convolutions. Features are (V, C): one row for each occupied voxel of a whole batch."""

from davnet.layers.sparse.convolution import (
    InverseConv,
    ResamplingConv,
    SparseConv,
    StridedConv,
    SubmanifoldConv,
    engine_for,
)
from davnet.layers.sparse.engine import Engine
from davnet.layers.sparse.grid import VoxelGrid
from davnet.layers.sparse.spconv_engine import SpconvEngine
from davnet.layers.sparse.voxelisation import Voxels, floor_origins, offsets_in_voxels, voxelise

__all__ = [
    "Engine",
    "InverseConv",
    "ResamplingConv",
    "SparseConv",
    "SpconvEngine",
    "StridedConv",
    "SubmanifoldConv",
    "VoxelGrid",
    "Voxels",
    "engine_for",
    "floor_origins",
    "offsets_in_voxels",
    "voxelise",
]
