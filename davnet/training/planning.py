"""Resolving a run's recipe before its first step."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from davnet import recipes
from davnet.backbones import SparseUNetConfig
from davnet.data.statistics import (
    check_classes,
    derive_task,
    measure_features,
    survey_scans,
    typical_side,
)
from davnet.data.transforms.preprocessing import MEASURED
from davnet.errors import InputError
from davnet.models import DetectorConfig
from davnet.recipes import Recipe
from davnet.recipes.adapting import adapted
from davnet.recipes.automatic import able_to_find, weight_decay_for
from davnet.recipes.crowding import most_boxes, proposal_count
from davnet.structures.scene import Scene
from davnet.structures.task import Task
from davnet.training.checkpoint import Checkpoint, fingerprint
from davnet.training.measuring import measured_preprocessing

_INPUT = "model.preprocessing."
_FEATURES = f"{_INPUT}features"
_UNLIKE_SCALE = 30
_NEW_DEFAULTS = (
    "model.refiner.offsets_from: cluster -> residual",
    "model.vote_loss.beta: 1.0 -> 0.0",
    "model.backbone.from_floor: False -> True",
)
"""How the same program's recipe differs since format 1. Such a run goes on with the settings that it stored."""
_UNSUITED_RADII = 4


def new_recipe(
    recipe: Recipe | str,
    scenes: Sequence[Scene],
    changes: Mapping[str, Any],
    gpus: int = 0,
    start: DetectorConfig | None = None,
) -> Recipe:
    """``recipe`` with ``changes``, and with its preprocessing measured on ``scenes``.

    ``start`` is the model that the weights will come from. ``auto`` keeps its layers, so that they fit.
    """
    derived = recipe in ("auto", "auto-sparse")
    if isinstance(recipe, str):
        recipe = recipes.get(recipe, scenes, changes.get("schedule.minutes"), gpus)
        sparse = start and isinstance(start.backbone, SparseUNetConfig)
        if start and (recipe.name == "auto" or (recipe.name == "auto-sparse" and sparse)):
            model = adapted(start, recipe.model.task)
            recipe = recipe.replace(
                model=able_to_find(model, scenes, survey_scans(scenes), recipe.augmentation.max_width())
            )
    # A length given now replaces the recipe's own, in whichever unit that was.
    if changes.keys() & {"schedule.steps", "schedule.minutes", "schedule.epochs"}:
        recipe = recipe.replace({"schedule.steps": None, "schedule.minutes": None})
    recipe = recipe.replace(changes)
    if derived and recipe.schedule.steps and "schedule.weight_decay" not in changes:
        recipe = recipe.replace({"schedule.weight_decay": weight_decay_for(recipe.schedule.steps)})
    # auto takes intensity wherever it finds it, so its models must not demand it unless the user did.
    unasked = recipe.name in ("auto", "auto-sparse") and not changes.get(f"{_INPUT}intensity")
    measured = measured_preprocessing(recipe, scenes, unasked and recipe.model.preprocessing.intensity)
    _warn_if_unsuited(recipe, scenes)
    # The measured features already hold what the user stated about them.
    stated = [path for path in changes if path.startswith(_INPUT) and not path.startswith(_FEATURES)]
    return recipe.replace(
        {_INPUT + name: value for name, value in measured.items()} | {path: changes[path] for path in stated}
    )


def resumed_recipe(
    recipe: Recipe | str, scenes: Sequence[Scene], changes: Mapping[str, Any], checkpoint: Checkpoint
) -> Recipe:
    """The stored recipe, provided that nothing asked for now contradicts it."""
    stored = checkpoint.recipe
    asked = stored.replace(changes, name=recipe) if isinstance(recipe, str) else new_recipe(recipe, scenes, changes)
    if asked.schedule.steps is None:
        asked = asked.replace({"schedule.steps": stored.schedule.steps, "schedule.plan": stored.schedule.plan})
    features = measure_features(asked.model.preprocessing.features, scenes)
    asked = asked.replace({"model.split": stored.model.split, _FEATURES: features})
    # A run that began before these were measured goes on without them.
    unmeasured = [name for name in MEASURED if getattr(stored.model.preprocessing, name) is None]
    asked = asked.replace({_INPUT + name: None for name in unmeasured if _INPUT + name not in changes})
    # A plan may go on differently, as long as it agrees on the steps that have been taken.
    so_far = [each.replace(schedule=each.schedule.as_planned_at(checkpoint.step)) for each in (stored, asked)]
    differences = [line for line in so_far[0].differences(so_far[1]) if not line.startswith("schedule.plan")]
    if stored.model.preprocessing.storeys is None:
        differences = [line for line in differences if line not in _NEW_DEFAULTS]
    if so_far[0].schedule.plan != so_far[1].schedule.plan:
        differences.append("schedule.plan: the steps so far were planned otherwise")
    if fingerprint(scenes) != checkpoint.data:
        differences.append(f"data: {checkpoint.data} -> {fingerprint(scenes)}")
    if differences:
        raise InputError(
            "cannot resume with changed settings (to change them, start a new run from this one with --init):\n  "
            + "\n  ".join(differences)
        )
    return stored.replace(schedule=asked.schedule)


def check_labels(task: Task, scenes: Sequence[Scene]) -> None:
    """Raise `InputError` if the labels have none of the task's classes or a far larger scale; warn of others."""
    check_classes(task, scenes)
    if (ratio := derive_task(scenes).scale / task.scale) > _UNLIKE_SCALE:
        raise InputError(
            f"the labelled objects are {ratio:,.0f} times the size that this recipe is made for; if the files are in "
            "millimetres or centimetres, pass --unit mm or --unit cm"
        )


def _warn_if_unsuited(recipe: Recipe, scenes: Sequence[Scene]) -> None:
    """A fixed recipe keeps its own counts and radii, whatever it is trained on."""
    boxes, proposals = most_boxes(scenes, recipe.augmentation.max_width()), proposal_count(recipe.model)
    if boxes > proposals:
        warnings.warn(
            f"the recipe {recipe.name} makes {proposals} proposals, too few for a scene with {boxes} boxes; "
            "train 'auto', which makes room for all",
            stacklevel=4,
        )
    side, suited = typical_side(scenes), recipe.model.head.suited_side()
    if suited and (ratio := max(side / suited, suited / side)) > _UNSUITED_RADII:
        warnings.warn(
            f"the radii of the recipe {recipe.name} are about {ratio:,.0f} times too "
            f"{'small' if side > suited else 'large'} for these objects, whose sides are about {side:.3g} m; "
            "train 'auto', which scales them, or pass --unit if the files are not in metres",
            stacklevel=4,
        )
