"""``davnet eval``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import rich
import typer

import davnet
from davnet.cli.options import Columns, Data, Device, Plugins, Split, Unit, Up, Workers, import_plugins
from davnet.errors import InputError
from davnet.files import as_path, refuse_to_replace, write_json

if TYPE_CHECKING:
    from davnet.metrics import Metric

MetricName = Annotated[
    str | None,
    typer.Option(
        "--metric",
        help="IndoorMetric, KittiMetric, or a plugin's module.Class.  [default: the one that suits the data]",
    ),
]


def named_metric(name: str | None) -> "Metric | None":
    """The imported metric of that type, with its default settings."""
    return None if name is None else davnet.metrics.Metric.model_validate({"type": name})


def evaluate(
    data: Data,
    model: Annotated[Path | None, typer.Argument(help="A model file.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Score this folder of saved detections instead.")] = None,
    split: Split = "val",
    metric: MetricName = None,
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
    from davnet.data.datasets import is_undivided
    from davnet.metrics.evaluation import ANY_SCENES, check_split, detect_scenes, select_scenes
    from davnet.metrics.saved_results import list_scenes, save_results, saved_scenes, score_results

    import_plugins(plugins)
    data, chosen = as_path(data), named_metric(metric)
    model, predictions, json, save = (each and as_path(each) for each in (model, predictions, json, save))
    if save is not None:
        _check_save(save, data, model)
    if json is not None:
        _check_json(json, data, [model, *(plugins or [])])
    if (model is None) == (predictions is None):
        raise InputError("give either a model or --predictions")
    given = davnet.ScanFormat().overridden(unit=unit, up=up, columns=columns)
    if model:
        detector = davnet.load(model, device)
        scenes, which = select_scenes(detector, data, split, given if given.model_fields_set else None)
        detections = detect_scenes(detector, scenes, batch_size=batch_size, workers=workers)
        if save is not None:
            save_results(save, scenes, detections)
            if which:
                list_scenes(save, scenes)
            typer.echo(f"Saved the detections of {len(scenes)} scenes in {save}")
            if json is None and not any(scene.names for scene in scenes):
                return
        scores = davnet.metrics.score(scenes, detections, chosen)
    else:
        assert predictions is not None
        check_split(data, split)
        scenes = davnet.data.read_dataset(data, split, given)
        if which := ANY_SCENES if is_undivided(data) else None:
            scenes = saved_scenes(predictions, scenes)
        if json is not None:
            refuse_to_replace(json, _saved_files(predictions, {scene.id for scene in scenes}))
        scores = score_results(predictions, scenes, metric=chosen)
    if which:
        typer.echo(f"{data} has no splits, so these scores are for {which}: {len(scenes)} in all.")
    rich.print(scores)
    if json is not None:
        write_json(json, scores.as_dict())


def _check_save(save: Path, data: Path, model: Path | None) -> None:
    _refuse_among_inputs("--save", save, data)
    real = save.resolve()
    if model is None or real.is_file() or any(real.glob("*")):
        raise InputError(f"--save {save}: it needs a model, and a folder that is new or empty")


def _check_json(json: Path, data: Path, inputs: list[Path | str | None]) -> None:
    from davnet.data.layouts.parts import input_folders

    refuse_to_replace(json, inputs)
    _refuse_among_inputs("--json", json, data)
    if json.suffix.lower() not in (".json", "") or json.is_dir():
        raise InputError(f"--json {json}: the scores are JSON, so name a .json file")
    if data.is_dir():  # A label file may itself be a link to somewhere else.
        refuse_to_replace(json, (path for folder in input_folders(data) for path in folder.rglob("*")))


def _refuse_among_inputs(option: str, output: Path, data: Path) -> None:
    from davnet.data.layouts.parts import is_among_inputs

    if data.is_dir() and is_among_inputs(output, data):
        raise InputError(f"{option} {output}: the data set's inputs are read from there; write somewhere else")


def _saved_files(predictions: Path, ids: set[str]) -> list[Path]:
    return [path for path in predictions.glob("*") if path.stem in ids or path.name.startswith(".")]
