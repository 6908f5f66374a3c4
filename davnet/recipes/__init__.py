"""Recipes: functions that return a model, its augmentation and its schedule as one typed config."""

from collections.abc import Callable

from davnet.data import DataSource, as_scenes, derive_task
from davnet.errors import InputError
from davnet.recipes.ablations import ablations
from davnet.recipes.automatic import auto
from davnet.recipes.published import davnet_scannet, davnet_sunrgbd, votenet_scannet, votenet_sunrgbd
from davnet.recipes.recipe import Recipe
from davnet.recipes.schedule import OneCycle, Schedule, StepDecay
from davnet.recipes.sparse import davnet_sparse_scannet, davnet_sparse_sunrgbd

__all__ = [
    "OneCycle",
    "Recipe",
    "Schedule",
    "StepDecay",
    "ablations",
    "auto",
    "davnet_scannet",
    "davnet_sparse_scannet",
    "davnet_sparse_sunrgbd",
    "davnet_sunrgbd",
    "get",
    "names",
    "votenet_scannet",
    "votenet_sunrgbd",
]

_PUBLISHED: dict[str, Callable[[], Recipe]] = {
    "davnet-scannet": davnet_scannet,
    "davnet-sparse-scannet": davnet_sparse_scannet,
    "davnet-sparse-sunrgbd": davnet_sparse_sunrgbd,
    "davnet-sunrgbd": davnet_sunrgbd,
    "votenet-scannet": votenet_scannet,
    "votenet-sunrgbd": votenet_sunrgbd,
}


def names() -> list[str]:
    return ["auto", *_PUBLISHED]


def get(name: str, data: DataSource | None = None, minutes: float | None = None, gpus: int = 0) -> Recipe:
    """The recipe that the command line calls ``name``.

    ``auto`` is derived from ``data``, and sized for ``minutes`` on ``gpus``. A published recipe learns a heading only
    if ``data`` has any, and takes its classes and their sizes from ``data`` if that has some which the benchmark lacks.
    """
    if name not in names():
        raise InputError(f"there is no recipe {name!r}; choose one of {', '.join(names())}")
    if name == "auto":
        if data is None:
            raise InputError("the recipe 'auto' is derived from a data set, and none was given")
        return auto(data, minutes, gpus)
    recipe = _PUBLISHED[name]()
    if data is not None:
        found = derive_task(as_scenes(data))
        recipe = recipe.replace({"model.task.oriented": found.oriented})
        if not {name.casefold() for name in found.names} <= set(recipe.model.task.names):
            recipe = recipe.replace({"model.task.classes": found.classes})
    return recipe.replace({"schedule.minutes": minutes})
