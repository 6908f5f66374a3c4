"""A run from start to end."""

import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rich
import torch
from lightning_fabric import Fabric

from davnet.data import DataSource, as_scenes
from davnet.data.batches import Batches
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.evaluation import evaluate
from davnet.files import PathLike, write_json
from davnet.recipes import Recipe
from davnet.training.checkpoint import Checkpoint, fingerprint
from davnet.training.log import RunLog
from davnet.training.loop import Periodic, run_steps
from davnet.training.planning import check_labels, count_steps, new_recipe, resumed_recipe
from davnet.training.run_folder import RunFolder
from davnet.training.step import Learner
from davnet.training.transfer import initialise

VALIDATE_EVERY_SECONDS = 600


def train(
    recipe: Recipe | str,
    data: DataSource,
    out: PathLike,
    *,
    val: DataSource | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    init: Detector | PathLike | None = None,
    workers: int = 0,
    checkpoint_seconds: float = 30,
    progress: bool = True,
) -> Detector:
    """Train a recipe, or the one of that name, on a folder's ``train`` split or on a list of scenes.

    The folder ``out`` gets the model, a checkpoint, the resolved recipe and the logs. ``val``, scenes or a
    folder's ``val`` split, is scored now and then, and at the end. ``steps``, ``minutes``, ``batch_size``,
    ``seed`` and ``overrides``, such as ``{"schedule.learning_rate": 0.002}``, change the recipe. ``resume``
    continues from the checkpoint in ``out``, if there is one. ``init`` gives a new run its first weights.
    """
    started = time.monotonic()
    if steps is not None and minutes is not None:
        raise InputError("give steps or minutes, not both")
    shortcuts = {
        "schedule.steps": steps,
        "schedule.minutes": minutes,
        "schedule.batch_size": batch_size,
        "seed": seed,
    }
    changes = {path: value for path, value in shortcuts.items() if value is not None} | dict(overrides or {})
    scenes = as_scenes(data, "train")
    val_scenes = None if val is None else as_scenes(val, "val")
    if val_scenes and not any(scene.names for scene in val_scenes):
        warnings.warn(f"none of the {len(val_scenes)} val scenes has a box, so the run is not scored", stacklevel=2)
        val_scenes = None
    folder, fabric = RunFolder(Path(out)), Fabric(accelerator="cpu", devices=1)

    with folder.claimed(resume):
        stored = Checkpoint.load(folder.checkpoint) if folder.checkpoint.exists() else None
        recipe = resumed_recipe(recipe, scenes, changes, stored) if stored else new_recipe(recipe, scenes, changes)
        check_labels(recipe.model.task, scenes)
        torch.manual_seed(recipe.seed)
        detector = recipe.model.build()
        if init is not None and not stored:
            initialise(detector, init)
        schedule = recipe.schedule
        batches = Batches(
            scenes,
            recipe.model.task,
            detector.preprocessing,
            recipe.augmentation,
            schedule.batch_size,
            recipe.seed,
        )
        total = count_steps(schedule, detector, batches, fabric, started)
        resolved = recipe.replace({"schedule.steps": total})
        learner, labels = Learner(detector, resolved.schedule, fabric), fingerprint(scenes)

        def save_checkpoint(step: int) -> None:
            state = detector.state_dict(), learner.optimiser.state_dict()
            Checkpoint(resolved, labels, step, *state).save(folder.checkpoint)

        def validate(step: int) -> None:
            if val_scenes is not None:
                scores = evaluate(detector, val_scenes, workers=workers)
                log.write(step, {f"mAP@{threshold:g}": scores.mean_ap(threshold) for threshold in scores.ap})
                write_json(folder.scores, scores.as_dict())
                if progress and step == total:
                    rich.print(scores)

        if stored:
            detector.load_state_dict(stored.weights)
            learner.optimiser.load_state_dict(stored.optimiser)
        else:
            save_checkpoint(0)  # Before any other file, so that the run can resume from whenever it is killed.
        write_json(folder.recipe, resolved.model_dump(mode="json"))
        remaining = range(stored.step if stored else 0, total)
        with RunLog(folder, remaining.start, total, progress) as log:
            chores = [
                Periodic(save_checkpoint, checkpoint_seconds),
                Periodic(validate, VALIDATE_EVERY_SECONDS),
            ]
            run_steps(learner, batches, remaining, log, chores, workers)
            save_checkpoint(total)
            detector.save(folder.model)
            validate(total)
    return detector.eval()
