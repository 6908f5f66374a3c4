"""DAVNet with the sparse-voxel U-Net in place of PointNet++."""

from davnet.backbones import SparseUNetConfig
from davnet.recipes.published import davnet_scannet, davnet_sunrgbd
from davnet.recipes.recipe import Recipe


def davnet_sparse_sunrgbd() -> Recipe:
    """`davnet_sunrgbd` on the sparse U-Net."""
    return davnet_sunrgbd().replace({"model.backbone": SparseUNetConfig()}, name="davnet-sparse-sunrgbd")


def davnet_sparse_scannet() -> Recipe:
    """`davnet_scannet` on the sparse U-Net."""
    return davnet_scannet().replace({"model.backbone": SparseUNetConfig()}, name="davnet-sparse-scannet")
