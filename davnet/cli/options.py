"""Options that several commands share."""

import importlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import davnet
from davnet.errors import InputError
from davnet.files import as_path

if TYPE_CHECKING:
    from davnet import ScanFormat

Data = Annotated[Path, typer.Option(help="The data set's folder. Its layout is recognised.")]
Split = Annotated[str, typer.Option(help="In an undivided folder, as the model's training divided it.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N. auto takes a GPU if there is one.")]
Unit = Annotated[
    str | None, typer.Option(help="Of the files: m, cm, mm, ft, us-ft or in.  [default: the model's, or m]")
]
Up = Annotated[str | None, typer.Option(help="The files' up axis, such as y or -y.  [default: the model's, or z]")]
Columns = Annotated[
    str | None, typer.Option(help="What a .bin, text or NumPy scan holds, as in x,y,z,intensity,_ or just 5.")
]
Workers = Annotated[int, typer.Option(min=0, help="Processes that read scans.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", help="A module or .py file that defines components of your own. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="a.b=value", help="Change a field of the recipe, to JSON or text. Repeatable."),
]


def scan_format(unit: str | None, up: str | None, columns: str | None) -> "ScanFormat":
    """With only the given options set, since those overrule a model's format and a file's header."""
    return davnet.ScanFormat().overridden(unit=unit, up=up, columns=columns)


def import_plugins(plugins: list[str] | None) -> None:
    """Import each module or ``.py`` file, so that its components are known."""
    for plugin in plugins or []:
        file = as_path(plugin).resolve() if plugin.endswith(".py") else None
        if file and not file.is_file():
            raise InputError(f"--plugin {plugin}: no such file")
        sys.path.insert(0, str(file.parent if file else Path.cwd()))
        try:
            module = importlib.import_module(file.stem if file else plugin)
        except ModuleNotFoundError as error:
            raise InputError(f"--plugin {plugin}: {error}") from error
        if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
            raise InputError(f"--plugin {plugin}: another module is already called {file.stem}; rename the file")


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """The changes, by path, that ``--set a.b=value`` asks for. A value is JSON, or else text."""
    changes = {}
    for setting in settings or []:
        path, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting}: expected a.b=value")
        try:
            changes[path.strip()] = json.loads(text)
        except json.JSONDecodeError:
            changes[path.strip()] = None if text == "None" else text
    return changes
