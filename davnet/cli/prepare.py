from pathlib import Path
from typing import Annotated

import typer

import davnet


def prepare(
    raw: Annotated[Path, typer.Argument(help="The folder of SUN RGB-D or ScanNet, as it was downloaded and unpacked.")],
    out: Annotated[Path, typer.Option(help="The folder to fill. What it already holds is not made again.")],
    workers: Annotated[int | None, typer.Option(min=0, help="Processes.  [default: one a core, up to 16]")] = None,
) -> None:
    """Prepare a benchmark's raw release for training."""
    typer.echo(f"{out} holds all {davnet.data.prepare(raw, out, workers)} scenes.")
