from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet
from davnet.cli.options import Columns, Data, Device, Plugins, Split, Unit, Up, import_plugins, scan_format


def recall(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Data,
    split: Split = "val",
    classes: Annotated[list[str] | None, typer.Option("--class", help="Count only this class. Repeatable.")] = None,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Print, for each sampler, the share of objects that keep a point and the share of points on objects."""
    from davnet.metrics.evaluation import scenes_for

    import_plugins(plugins)
    detector = davnet.load(model, device)
    given = scan_format(unit, up, columns)
    scenes = scenes_for(detector, data, split, given if given.model_fields_set else None)
    rich.print(davnet.sampling_recall(detector, scenes, classes=classes))
