"""DAVNet with the sparse-voxel U-Net in place of PointNet++."""

from davnet.backbones import SparseUNetConfig
from davnet.recipes.published import davnet_scannet, davnet_sunrgbd
from davnet.recipes.recipe import Recipe
from davnet.task import Task


def davnet_sparse_sunrgbd() -> Recipe:
    return davnet_sunrgbd().replace({"model.backbone": SparseUNetConfig()}, name="davnet-sparse-sunrgbd")


def davnet_sparse_scannet() -> Recipe:
    return davnet_scannet().replace({"model.backbone": SparseUNetConfig()}, name="davnet-sparse-scannet")


def small_unet(task: Task, width: int, seeds: int) -> SparseUNetConfig:
    """A backbone for a short run, with ``seeds`` of ``4 * width`` channels. ``width`` is from 16 to 64."""
    # The CPU kernels work on 16 channels at a time, so anything between costs as much as the next multiple.
    widths = tuple(16 * max(1, round(factor * width / 16)) for factor in (0.7, 1.4, 2, 2.7))
    return SparseUNetConfig(voxel_size=0.06 * task.scale, widths=widths, blocks=1, seeds=seeds, out_channels=4 * width)
