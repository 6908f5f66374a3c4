"""`train`, which sets a run up from its arguments."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.loggers.logger import Logger

from davnet.data import DataSource
from davnet.data.loading.batches import Batches
from davnet.data.loading.seeding import seed_globals
from davnet.devices import choose_device
from davnet.errors import InputError
from davnet.files import PathLike, as_path, refuse_to_replace
from davnet.metrics import Metric
from davnet.metrics.scoring import check_metric
from davnet.models import Detector
from davnet.recipes import Recipe
from davnet.structures.scan_format import ScanFormat
from davnet.training import clock
from davnet.training.budget import Budget
from davnet.training.callbacks import Callback, TrainingState
from davnet.training.checkpoint import Checkpoint
from davnet.training.hooks import Hooks, keyed_callbacks
from davnet.training.isolation import isolated
from davnet.training.log import check_loggers
from davnet.training.loop import Loop
from davnet.training.planning import check_labels
from davnet.training.ranks import Ranks
from davnet.training.request import Request
from davnet.training.run import Run
from davnet.training.run_folder import RunFolder
from davnet.training.step import Execution, Precision, StepRunner
from davnet.training.stopping import passing_on_signals
from davnet.training.transfer import Start, initialise, read_start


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
    metric: Metric | None = None,
    val_every: int | None = None,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    resume: bool = False,
    init: Detector | PathLike | None = None,
    device: str | torch.device = "auto",
    devices: int | None = None,
    precision: Precision = "auto",
    compile: bool = False,
    cuda_graphs: bool | None = None,
    workers: int | None = None,
    checkpoint_seconds: float = 30,
    progress: bool = True,
    started: float | None = None,
) -> Detector:
    """Train a recipe, or the one of that name, on a folder's ``train`` split or on a list of scenes.

    The folder ``out`` gets the model, a checkpoint, the resolved recipe, the logs and a report. ``val``, by default the
    folder's ``val`` split or else a fifth of an undivided folder, is scored at the end, and every ``val_every`` steps
    or else every ten minutes. ``scan_format`` gives the files' unit, up axis and columns. ``check`` first compares the
    labels with the points. It returns the last step's detector, in evaluation mode.

    ``callbacks`` observe and steer the run; see `Callback`. ``loggers`` are Lightning Fabric's, and get the losses and
    scores. Neither is part of the recipe, so pass them again when resuming.

    ``steps``, ``minutes``, ``batch_size``, ``seed``, ``metric`` and ``overrides``, such as
    ``{"schedule.learning_rate": 0.002}``, change the recipe. The minutes count from this call, or from ``started``, a
    reading of `time.monotonic`. ``resume`` continues from the checkpoint in ``out``, if there is one. ``init`` gives a
    new run its first weights.

    The run uses a GPU if there is one. Several ``devices`` share each batch, and each runs its own copy of the
    calling script. ``workers`` processes load the batches: by default up to eight for each GPU, and none on a CPU.
    """
    started = clock.now() if started is None else started
    if steps is not None and minutes is not None:
        raise InputError("give steps or minutes, not both")
    if val_every is not None and (not isinstance(val_every, int) or val_every < 1):
        raise InputError(f"val_every must be a whole number of steps, at least 1, got {val_every!r}")
    check_metric(metric)
    check_loggers(loggers)
    keyed = keyed_callbacks(callbacks)
    shortcuts = {
        "schedule.steps": steps,
        "schedule.minutes": minutes,
        "schedule.batch_size": batch_size,
        "seed": seed,
        "metric": metric,
    }
    changes = {path: value for path, value in shortcuts.items() if value is not None} | dict(overrides or {})
    execution = Execution(precision=precision, compile=compile, cuda_graphs=cuda_graphs)
    folder = RunFolder(as_path(out))
    request = Request(recipe, changes, _expanded(data), _expanded(val), scan_format)

    with passing_on_signals(), isolated(choose_device(device)), ExitStack() as claim:
        ranks = Ranks(device, devices)
        ranks.enter_on_rank_zero(claim, folder.claimed(resume))
        stored = ranks.on_rank_zero(
            lambda: Checkpoint.load(folder.checkpoint) if resume and folder.checkpoint.exists() else None
        )
        if stored and (resumed := request.resumed(stored)):
            start, (recipe, run_data) = None, resumed
        else:
            refuse_to_replace(folder.checkpoint, [None if isinstance(init, Detector) else init])
            stored, start = None, None if init is None else read_start(init)
            recipe, run_data = request.new(start.config if start else None, ranks.world_size * ranks.on_gpu)
        if val_every and not run_data.val:
            raise InputError("val_every needs val scenes: give a val split, or pass val")
        check_labels(recipe.model.task, run_data.train)
        run_data.check_features(recipe.model.preprocessing)
        if check and not stored:
            ranks.on_rank_zero(lambda: run_data.check(progress))
        detector = _first_detector(recipe, start)
        if (compile or cuda_graphs) and not detector.static_shapes:
            part = next(
                name for name, each in detector.named_modules() if name and not getattr(each, "static_shapes", True)
            )
            raise InputError(
                f"model.{part} has shapes that change with each scan, so train it without compiling or CUDA graphs"
            )

        schedule = recipe.schedule
        batches = Batches(
            run_data.train,
            recipe.model.task,
            detector.preprocessing,
            recipe.augmentation,
            schedule.batch_size,
            recipe.seed,
            share=(ranks.rank, ranks.world_size),
            static=ranks.on_gpu or compile,
        )
        loop = Loop(batches, ranks, ranks.loader_workers() if workers is None else workers, val_every)
        if schedule.steps is None and schedule.minutes is None:
            schedule = schedule.replace(steps=math.ceil(schedule.epochs * len(run_data.train) / schedule.batch_size))
        runner = StepRunner(detector, schedule, ranks.fabric, execution)
        budget = None
        if stored and stored.budget and not request.fixes_steps():
            budget = Budget(**stored.budget)
        elif schedule.steps is None and schedule.minutes:
            budget = Budget(60 * schedule.minutes, spent=clock.now() - started)
        own_loggers = tuple(loggers) if ranks.rank == 0 else ()
        state = TrainingState(
            detector, runner.optimisers, folder.root, bool(run_data.val), ranks.rank, ranks.world_size, own_loggers
        )
        hooks = Hooks(keyed, state, runner, ranks)
        Run(recipe, runner, loop, folder, run_data, budget, hooks).complete(stored, checkpoint_seconds, progress)
    return detector.eval()


def _expanded[Source](source: Source) -> Source | Path:
    return as_path(source) if isinstance(source, str | os.PathLike) else source


def _first_detector(recipe: Recipe, start: Start | None) -> Detector:
    seed_globals(recipe.seed)
    torch.default_generator.manual_seed(recipe.seed)  # So that `torch.manual_seed` gives the same first weights.
    detector = recipe.model.build()
    if start:
        initialise(detector, start)
    return detector
