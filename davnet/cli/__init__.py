"""The ``davnet`` command. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import sys
import warnings

import typer
from pydantic import ValidationError

from davnet.cli.check import check
from davnet.cli.convert import convert
from davnet.cli.demo import demo
from davnet.cli.doctor import doctor
from davnet.cli.evaluate import evaluate
from davnet.cli.export import export
from davnet.cli.predict import predict
from davnet.cli.prepare import prepare
from davnet.cli.recall import recall
from davnet.cli.show import show
from davnet.cli.train import train
from davnet.errors import DavnetError

app = typer.Typer(
    help="3D object detection in point clouds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(check)
app.command()(train)
app.command("eval")(evaluate)
app.command()(predict)
app.command()(show)
app.command()(recall)
app.command()(prepare)
app.command()(convert)
app.command()(export)
app.command()(doctor)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="davnet")
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or error.title}: {fault['msg']}" for fault in error.errors())
        sys.exit("\n".join(f"error: {fault}" for fault in faults))
    except (DavnetError, OSError) as error:
        sys.exit(f"error: {error}")
