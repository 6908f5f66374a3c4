from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Plugins, import_plugins
from davnet.errors import InputError


def export(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    out: Annotated[Path | None, typer.Option(help="The program to write.  [default: MODEL.pt2]")] = None,
    plugins: Plugins = None,
) -> None:
    """Write a torch.export program that runs from points to boxes. davnet.load_program reads it."""
    import_plugins(plugins)
    out = out or model.with_suffix(".pt2")
    if out.exists():
        raise InputError(f"{out} already exists; remove it, or choose another --out")
    davnet.export(davnet.load(model), out)
    typer.echo(f"Saved {out}")
