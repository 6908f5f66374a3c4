from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet
from davnet.cli.options import Columns, Data, Device, Plugins, Split, Unit, Up, Workers, import_plugins, scan_format
from davnet.errors import InputError
from davnet.files import write_json


def evaluate(
    data: Data,
    model: Annotated[Path | None, typer.Argument(help="A model file.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Score this folder of saved detections instead.")] = None,
    split: Split = "val",
    json: Annotated[Path | None, typer.Option(help="Also write the scores here, in percent.")] = None,
    save: Annotated[
        Path | None, typer.Option(help="Write the detections to this new folder; for KITTI in its format.")
    ] = None,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    batch_size: Annotated[int, typer.Option(min=1)] = 1,
    workers: Workers = 0,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Print average precision for each class: by KITTI's metric for its layout."""
    from davnet.data.datasets import format_for, is_undivided
    from davnet.evaluation import detect_scenes, scenes_for
    from davnet.saved_results import list_scenes, save_results, saved_scenes, score_results

    import_plugins(plugins)
    if save is not None and (model is None or any(save.glob("*"))):
        raise InputError(f"--save {save}: it needs a model, and a folder that is new or empty")
    if (model is None) == (predictions is None):
        raise InputError("give either a model or --predictions")
    detector = davnet.load(model, device) if model else None
    their_format = format_for(data, scan_format(unit, up, columns, detector))
    if detector:
        scenes = scenes_for(detector, data, split, their_format)
        detections = detect_scenes(detector, scenes, batch_size=batch_size, workers=workers)
        if save is not None:
            save_results(save, scenes, detections, their_format)
            if is_undivided(data):
                list_scenes(save, scenes)
            typer.echo(f"Saved the detections of {len(scenes)} scenes in {save}")
            if json is None and not any(scene.names for scene in scenes):
                return
        scores = davnet.metrics.score(scenes, detections)
    else:
        scenes = davnet.data.read_dataset(data, split, their_format)
        scenes = saved_scenes(Path(predictions or ""), scenes) if is_undivided(data) else scenes
        scores = score_results(Path(predictions or ""), scenes, their_format)
    if is_undivided(data):
        record = detector.config.split if detector else None
        aside = record is not None and record.divide(scenes)[1] == scenes
        which = "the scenes that training set aside" if aside else "scenes trained on or not"
        typer.echo(f"{data} has no splits, so these scores are for {which}: {len(scenes)} in all.")
    rich.print(scores)
    if json is not None:
        write_json(json, scores.as_dict())
