from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet
from davnet.cli.options import Data, Device, Plugins, Split, import_plugins


def recall(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Data,
    split: Split = "val",
    classes: Annotated[list[str] | None, typer.Option("--class", help="Count only this class. Repeatable.")] = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Print, for each sampler, the share of objects that keep a point and the share of points on objects."""
    import_plugins(plugins)
    rich.print(davnet.sampling_recall(davnet.load(model, device), data, split, classes=classes))
