"""From what the user asks for to a run."""

import copy
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import torch

from davnet.data import DataSource
from davnet.data.batches import Batches
from davnet.detector import Detector, DetectorConfig
from davnet.errors import InputError
from davnet.files import PathLike
from davnet.recipes import Recipe
from davnet.scan_format import STANDARD, ScanFormat
from davnet.training.checkpoint import Checkpoint
from davnet.training.data import RunData
from davnet.training.length import count_steps
from davnet.training.loop import Loop
from davnet.training.planning import check_labels, new_recipe, resumed_recipe
from davnet.training.run import Run
from davnet.training.run_folder import RunFolder
from davnet.training.step import Execution, Learner
from davnet.training.team import Team
from davnet.training.transfer import initialise, read_start


def train(
    recipe: Recipe | str,
    data: DataSource,
    out: PathLike,
    *,
    val: DataSource | None = None,
    scan_format: ScanFormat | None = None,
    check: bool = True,
    steps: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    init: Detector | PathLike | None = None,
    device: str | torch.device = "auto",
    devices: int | None = None,
    precision: Literal["float32", "bf16"] = "float32",
    compile: bool = False,
    cuda_graphs: bool = False,
    workers: int | None = None,
    checkpoint_seconds: float = 30,
    progress: bool = True,
) -> Detector:
    """Train a recipe, or the one of that name, on a folder's ``train`` split or on a list of scenes.

    The folder ``out`` gets the model, a checkpoint, the resolved recipe, the logs and a report. ``val``, by default the
    folder's ``val`` split or else a fifth of an undivided folder, is scored now and then, and at the end.
    ``scan_format`` gives the files' unit, up axis and columns. ``check`` first compares the labels with the points.

    ``steps``, ``minutes``, ``batch_size``,
    ``seed`` and ``overrides``, such as ``{"schedule.learning_rate": 0.002}``, change the recipe. ``resume``
    continues from the checkpoint in ``out``, if there is one. ``init`` gives a new run its first weights.

    The run uses a GPU if there is one. Several ``devices`` share each batch, and each runs its own copy of the
    calling script. ``workers`` processes load the batches: by default up to eight for each GPU, and none on a CPU.
    """
    started = time.monotonic()
    if steps is not None and minutes is not None:
        raise InputError("give steps or minutes, not both")
    shortcuts = {"schedule.steps": steps, "schedule.minutes": minutes, "schedule.batch_size": batch_size, "seed": seed}
    changes = {path: value for path, value in shortcuts.items() if value is not None} | dict(overrides or {})
    execution = Execution(precision=precision, compile=compile, cuda_graphs=cuda_graphs)
    folder, team = RunFolder(Path(out)), Team(device, devices)

    with ExitStack() as claim:
        team.on_first(lambda: claim.enter_context(folder.claimed(resume)))
        stored = team.on_first(lambda: Checkpoint.load(folder.checkpoint) if folder.checkpoint.exists() else None)
        start = read_start(init) if init is not None and not stored else None
        before = stored.recipe.model if stored else start.config if start else None
        run_data = RunData.read(data, val, _scan_format(scan_format, recipe, before), before.split if before else None)
        scenes, changes = run_data.train, changes | {"model.scan_format": run_data.scan_format}
        if stored:
            recipe = resumed_recipe(recipe, scenes, changes, stored)
        else:
            changes["model.split"] = run_data.split_record()
            recipe = new_recipe(recipe, scenes, changes, team.size * team.on_gpu, before)
        check_labels(recipe.model.task, scenes)
        if check and not stored:
            team.on_first(lambda: run_data.check(progress))
        torch.manual_seed(recipe.seed)
        detector = recipe.model.build()
        if compile and not detector.backbone.static_shapes:
            raise InputError("model.backbone has shapes that change with each scan, so train it without compiling")
        if start:
            initialise(detector, start)

        schedule = recipe.schedule
        batches = Batches(
            scenes,
            recipe.model.task,
            detector.preprocessing,
            recipe.augmentation,
            schedule.batch_size,
            recipe.seed,
            share=(team.rank, team.size),
            static=team.on_gpu or compile,
        )
        loop = Loop(batches, team, team.loader_workers() if workers is None else workers)
        total = count_steps(
            schedule, loop, lambda: Learner(copy.deepcopy(detector), schedule, team.fabric, execution), started
        )
        recipe = recipe.replace({"schedule.steps": total})
        learner = Learner(detector, recipe.schedule, team.fabric, execution)
        Run(recipe, learner, loop, folder, run_data).complete(stored, checkpoint_seconds, progress)
    return detector.eval()


def _scan_format(given: ScanFormat | None, recipe: Recipe | str, before: DetectorConfig | None) -> ScanFormat:
    """What ``given`` leaves unset is as in the recipe, or else in the model that the run goes on from."""
    known = STANDARD if isinstance(recipe, str) else recipe.model.scan_format
    known = before.scan_format if before and known == STANDARD else known
    return known.replace(given.model_dump(exclude_unset=True)) if given else known
