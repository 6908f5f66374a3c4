from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet
from davnet.cli.options import Data, Device, Plugins, Split, Workers, import_plugins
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
    batch_size: Annotated[int, typer.Option(min=1)] = 1,
    workers: Workers = 0,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Print average precision for each class: by KITTI's metric for its layout."""
    from davnet.data.datasets import dataset_splits
    from davnet.evaluation import detect_scenes
    from davnet.saved_results import save_results, score_results

    import_plugins(plugins)
    if save is not None and (model is None or any(save.glob("*"))):
        raise InputError(f"--save {save}: it needs a model, and a folder that is new or empty")
    if model is not None and predictions is None:
        detector, scenes = davnet.load(model, device), davnet.data.read_dataset(data, split)
        detections = detect_scenes(detector, scenes, batch_size=batch_size, workers=workers)
        if save is not None:
            save_results(save, scenes, detections)
            typer.echo(f"Saved the detections of {len(scenes)} scenes in {save}")
            if json is None and not any(scene.names for scene in scenes):
                return
        scores = davnet.metrics.score(scenes, detections)
    elif predictions is not None and model is None:
        scores = score_results(predictions, davnet.data.read_dataset(data, split))
    else:
        raise InputError("give either a model or --predictions")
    if not dataset_splits(data):
        typer.echo(f"{data} has no splits, so these scores are for all its scenes, trained on or not.")
    rich.print(scores)
    if json is not None:
        write_json(json, scores.as_dict())
