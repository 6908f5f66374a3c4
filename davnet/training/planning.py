"""Settling a run's recipe before its first step."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from davnet import recipes
from davnet.data import DataSource, as_scenes
from davnet.data.statistics import class_names, require_boxes
from davnet.errors import InputError
from davnet.recipes import Recipe
from davnet.scene import Scene
from davnet.task import Task
from davnet.training.checkpoint import Checkpoint, fingerprint


def new_recipe(recipe: Recipe | str, scenes: Sequence[Scene], changes: Mapping[str, Any], gpus: int = 0) -> Recipe:
    if isinstance(recipe, str):
        recipe = recipes.get(recipe, scenes, changes.get("schedule.minutes"), gpus)
    # A length given now replaces the recipe's own, in whichever unit that was.
    if changes.keys() & {"schedule.steps", "schedule.minutes", "schedule.epochs"}:
        recipe = recipe.replace({"schedule.steps": None, "schedule.minutes": None})
    return recipe.replace(changes)


def resumed_recipe(
    recipe: Recipe | str, scenes: Sequence[Scene], changes: Mapping[str, Any], checkpoint: Checkpoint
) -> Recipe:
    """The stored recipe, provided that nothing asked for now contradicts it."""
    stored = checkpoint.recipe
    asked = stored.replace(changes, name=recipe) if isinstance(recipe, str) else new_recipe(recipe, scenes, changes)
    if asked.schedule.steps is None:
        asked = asked.replace({"schedule.steps": stored.schedule.steps})
    differences = stored.differences(asked)
    if fingerprint(scenes) != checkpoint.data:
        differences.append(f"data: {checkpoint.data} -> {fingerprint(scenes)}")
    if differences:
        raise InputError(
            "cannot resume with changed settings (to change them, start a new run from this one with --init):\n  "
            + "\n  ".join(differences)
        )
    return stored


def check_labels(task: Task, scenes: Sequence[Scene]) -> None:
    require_boxes(scenes)
    labelled = {name.casefold(): name for name in class_names(name for scene in scenes for name in scene.names)}
    wanted = {name.casefold(): name for name in task.names}
    if not labelled.keys() & wanted.keys():
        raise InputError(f"the model's classes are {list(task.names)}, but the labels' are {list(labelled.values())}")
    if unlabelled := [name for key, name in wanted.items() if key not in labelled]:
        warnings.warn(f"these classes have no boxes, and will not be learned: {', '.join(unlabelled)}", stacklevel=3)
    if unwanted := [name for key, name in labelled.items() if key not in wanted]:
        warnings.warn(f"the model lacks these classes, so they are background: {', '.join(unwanted)}", stacklevel=3)


def scenes_to_score(val: DataSource | None) -> list[Scene]:
    scenes = [] if val is None else as_scenes(val, "val")
    if scenes and not any(scene.names for scene in scenes):
        warnings.warn(f"none of the {len(scenes)} val scenes has a box, so the run is not scored", stacklevel=3)
        return []
    return scenes
