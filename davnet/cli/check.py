from pathlib import Path
from typing import Annotated

import rich
import typer

import davnet
from davnet.cli.options import Columns, Plugins, Unit, Up, import_plugins, scan_format


def check(
    data: Annotated[Path, typer.Argument(help="The data set's folder.")],
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    plugins: Plugins = None,
) -> None:
    """Count a data set's boxes and points, and name the likely mistake if the two do not fit."""
    import_plugins(plugins)
    findings = davnet.check(data, scan_format(unit, up, columns))
    rich.print(findings)
    if findings.faults:
        raise typer.Exit(1)
    typer.echo("Found no faults.")
