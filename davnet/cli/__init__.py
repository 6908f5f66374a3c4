"""The ``davnet`` command. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import functools
import io
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

import davnet
from davnet.cli.check import check
from davnet.cli.convert import convert
from davnet.cli.demo import demo
from davnet.cli.doctor import doctor
from davnet.cli.evaluate import evaluate
from davnet.cli.export import export
from davnet.cli.predict import predict
from davnet.cli.prepare import prepare
from davnet.cli.recall import recall
from davnet.cli.recipe import recipe
from davnet.cli.show import show
from davnet.cli.train import train
from davnet.errors import DavnetError, field_faults
from davnet.files import as_path

app = typer.Typer(
    help="3D object detection in point clouds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"davnet {davnet.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _with_home_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Shells leave the ``~`` in ``--out=~/runs`` as it is."""

    def expanded(value: object) -> object:
        if isinstance(value, list):
            return [expanded(each) for each in value]
        return as_path(value) if isinstance(value, Path) else value

    @functools.wraps(command)
    def run(**options: object) -> None:
        command(**{name: expanded(value) for name, value in options.items()})

    return run


for _command in (demo, check, recipe, train, evaluate, predict, show, recall, prepare, convert, export, doctor):
    app.command("eval" if _command is evaluate else None)(_with_home_expanded(_command))


def main() -> None:
    """Run the command line. Errors that a user can mend are printed without a traceback."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file's or class's name may not fit its encoding.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="davnet")
    except ValidationError as error:
        sys.exit("\n".join(f"error: {fault}" for fault in field_faults(error)))
    except (DavnetError, OSError) as error:
        sys.exit("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]))
