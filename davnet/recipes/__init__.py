"""Recipes: functions that return a model, its augmentation and its schedule as one typed config."""

from collections.abc import Callable

from davnet.data import DataSource, as_scenes, derive_task
from davnet.errors import InputError
from davnet.recipes.ablations import ablations
from davnet.recipes.automatic import auto, pasting_for
from davnet.recipes.lidar import davnet_kitti, iassd_kitti
from davnet.recipes.optimisers import AdamWConfig, MuonConfig, OptimiserConfig, OptimiserSettings
from davnet.recipes.plus import davnet_plus_kitti, davnet_plus_scannet, davnet_plus_sunrgbd
from davnet.recipes.published import davnet_scannet, davnet_sunrgbd, votenet_scannet, votenet_sunrgbd
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import CosineCycle, Decay, OneCycle, Schedule, StepDecay
from davnet.recipes.sparse import davnet_sparse_scannet, davnet_sparse_sunrgbd
from davnet.recipes.tr3d import narrow_tr3d, tr3d_scannet, tr3d_sunrgbd
from davnet.structures.names import class_key

__all__ = [
    "AdamWConfig",
    "CosineCycle",
    "Decay",
    "MuonConfig",
    "OneCycle",
    "OptimiserConfig",
    "OptimiserSettings",
    "Recipe",
    "Schedule",
    "StepDecay",
    "ablations",
    "auto",
    "davnet_kitti",
    "davnet_plus_kitti",
    "davnet_plus_scannet",
    "davnet_plus_sunrgbd",
    "davnet_scannet",
    "davnet_sparse_scannet",
    "davnet_sparse_sunrgbd",
    "davnet_sunrgbd",
    "get",
    "iassd_kitti",
    "names",
    "narrow_tr3d",
    "tr3d_scannet",
    "tr3d_sunrgbd",
    "votenet_scannet",
    "votenet_sunrgbd",
]

_FIXED: dict[str, Callable[[], Recipe]] = {
    "davnet-kitti": davnet_kitti,
    "davnet-plus-kitti": davnet_plus_kitti,
    "davnet-plus-scannet": davnet_plus_scannet,
    "davnet-plus-sunrgbd": davnet_plus_sunrgbd,
    "davnet-scannet": davnet_scannet,
    "davnet-sparse-scannet": davnet_sparse_scannet,
    "davnet-sparse-sunrgbd": davnet_sparse_sunrgbd,
    "davnet-sunrgbd": davnet_sunrgbd,
    "iassd-kitti": iassd_kitti,
    "tr3d-scannet": tr3d_scannet,
    "tr3d-sunrgbd": tr3d_sunrgbd,
    "votenet-scannet": votenet_scannet,
    "votenet-sunrgbd": votenet_sunrgbd,
}


def names() -> list[str]:
    """Those that `get` takes."""
    return ["auto", "auto-sparse", *_FIXED]


def get(name: str, data: DataSource | None = None, minutes: float | None = None, gpus: int = 0) -> Recipe:
    """The recipe that the command line calls ``name``.

    ``auto`` and ``auto-sparse`` are derived from ``data``, and sized for ``minutes`` on ``gpus``. The others learn a
    heading only if ``data`` has any, and take classes and sizes from ``data`` if it has some that the benchmark lacks.
    """
    if name not in names():
        raise InputError(f"there is no recipe {name!r}; choose one of {', '.join(names())}")
    if name not in _FIXED:
        if data is None:
            raise InputError(f"the recipe {name!r} is derived from a data set, and none was given")
        return auto(data, minutes, gpus, sparse=name == "auto-sparse")
    recipe = _FIXED[name]()
    if data is not None:
        scenes = as_scenes(data)
        found = derive_task(scenes)
        known = recipe.model.task.names + recipe.background
        recipe = recipe.replace({"model.task.oriented": found.oriented})
        if not {class_key(name) for name in found.names} <= {class_key(name) for name in known}:
            pasting = recipe.augmentation.pasting and pasting_for(scenes, found)
            recipe = recipe.replace(
                {"model.task.classes": found.classes, "augmentation.pasting": pasting}, background=()
            )
    return recipe.replace({"schedule.minutes": minutes})
