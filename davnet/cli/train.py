"""``davnet train``."""

import time
from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.evaluate import MetricName, named_metric
from davnet.cli.options import (
    Columns,
    Data,
    Device,
    Plugins,
    Settings,
    Unit,
    Up,
    import_plugins,
    parse_settings,
    scan_format,
)
from davnet.errors import InputError

_MOST_SECONDS_UNLOADING = 5


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe's name, such as auto, or a YAML or JSON file.")],
    data: Data,
    out: Annotated[Path | None, typer.Option(help="The run's folder.  [default: runs/RECIPE-DATA]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Fit the schedule into this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole run into this many minutes.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Scenes in each step, on all devices.")] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the folder.")] = False,
    init: Annotated[Path | None, typer.Option(help="A model or checkpoint to take the first weights from.")] = None,
    metric: MetricName = None,
    val_every: Annotated[
        int | None, typer.Option(min=1, help="Score val every so many steps.  [default: every ten minutes]")
    ] = None,
    patience: Annotated[
        int | None, typer.Option(min=1, help="Stop early after this many validations without a better score.")
    ] = None,
    keep_best: Annotated[
        bool, typer.Option("--keep-best", help="Also save the best model, as best.safetensors.")
    ] = False,
    monitor: Annotated[
        str | None, typer.Option(help="The score for --patience and --keep-best.  [default: the metric's first]")
    ] = None,
    minimise: Annotated[bool, typer.Option("--minimise", "--minimize", help="Lower values of it are better.")] = False,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    colour: Annotated[bool, typer.Option("--colour", "--color", help="Learn from the scans' colour too.")] = False,
    intensity: Annotated[bool, typer.Option("--intensity", help="Learn from their intensity too.")] = False,
    check: Annotated[bool, typer.Option(help="First compare the labels with the points.")] = True,
    settings: Settings = None,
    plugins: Plugins = None,
    device: Device = "auto",
    devices: Annotated[int | None, typer.Option(min=1, help="Share each batch among this many devices.")] = None,
    bf16: Annotated[
        bool | None,
        typer.Option("--bf16/--float32", help="The features' precision.  [default: bfloat16 on a GPU that has it]"),
    ] = None,
    compile: Annotated[bool, typer.Option("--compile", help="Use torch.compile.")] = False,
    cuda_graphs: Annotated[
        bool | None, typer.Option(help="Replay steps from a CUDA graph.  [default: unless you add components]")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that load batches.  [default: up to 8 a GPU; 0 on a CPU]")
    ] = None,
) -> None:
    """Train a detector, and score it on the val split, or on scenes set aside."""
    started = time.monotonic()
    import torch

    from davnet.recipes.config_files import SUFFIXES
    from davnet.training.monitors import Mode
    from davnet.training.run_folder import RunFolder

    # The minutes also cover starting Python and unloading torch at the end, which take about half as long as loading.
    started -= min((time.monotonic() - started) / 2, _MOST_SECONDS_UNLOADING)
    import_plugins(plugins)
    folder = RunFolder(out or Path("runs") / f"{Path(recipe).stem}-{data.resolve().name}")
    features = {"model.preprocessing.colour": colour, "model.preprocessing.intensity": intensity}
    if (monitor or minimise) and not (patience or keep_best):
        raise InputError("--monitor and --minimise only apply to --patience and --keep-best; give one of those")
    mode: Mode = "min" if minimise else "max"
    best = davnet.KeepBest(monitor=monitor, mode=mode) if keep_best else None
    stopping = davnet.EarlyStopping(patience, monitor=monitor, mode=mode) if patience else None
    davnet.train(
        davnet.recipes.Recipe.from_file(recipe) if recipe.lower().endswith(SUFFIXES) else recipe,
        data,
        folder.root,
        scan_format=scan_format(unit, up, columns),
        check=check,
        steps=steps,
        minutes=minutes,
        batch_size=batch_size,
        seed=seed,
        overrides={path: True for path in features if features[path]} | parse_settings(settings),
        metric=named_metric(metric),
        val_every=val_every,
        callbacks=[each for each in (best, stopping) if each],
        resume=resume,
        init=init,
        device=device,
        devices=devices,
        precision="auto" if bf16 is None else "bf16" if bf16 else "float32",
        compile=compile,
        cuda_graphs=cuda_graphs,
        workers=workers,
        started=started,
    )
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        typer.echo(f"Saved {folder.model} and {folder.report}")
        if best and best.best is not None:
            typer.echo(f"Kept {folder.root / best.filename}, which scored {best.best:.4g} at step {best.best_step}")
