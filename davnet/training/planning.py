"""Settling a run's recipe before its first step."""

import copy
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from lightning_fabric import Fabric

from davnet import recipes
from davnet.data.batches import Batches
from davnet.data.statistics import class_names, require_boxes
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.recipes import Recipe, Schedule
from davnet.scene import Scene
from davnet.task import Task
from davnet.training.checkpoint import Checkpoint, fingerprint
from davnet.training.step import Learner

_WARM_UP_STEPS = 2


def new_recipe(recipe: Recipe | str, scenes: Sequence[Scene], changes: Mapping[str, Any]) -> Recipe:
    if isinstance(recipe, str):
        recipe = recipes.get(recipe, scenes, changes.get("schedule.minutes"))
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


def count_steps(schedule: Schedule, detector: Detector, batches: Batches, fabric: Fabric, started: float) -> int:
    """For a schedule in minutes, counted from ``started``, this times a few steps on a copy of the detector."""
    if schedule.steps is not None:
        return schedule.steps
    if schedule.minutes is None:
        return math.ceil(schedule.epochs * len(batches.scenes) / schedule.batch_size)
    budget = 60 * schedule.minutes
    learner = Learner(copy.deepcopy(detector), schedule, fabric)
    ends: list[float] = []
    while len(ends) <= _WARM_UP_STEPS or ends[-1] - ends[0] < min(0.02 * budget, 15):
        for value in learner.step(batches[len(ends)], step=0).values():
            value.item()  # Waits for the device.
        ends.append(time.monotonic())
    later = ends[max(_WARM_UP_STEPS - 1, len(ends) // 4) :]
    return max(1, int((started + budget - later[-1]) * (len(later) - 1) / (later[-1] - later[0])))
