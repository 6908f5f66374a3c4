"""Options that several commands share."""

import importlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from davnet.errors import InputError

Data = Annotated[Path, typer.Option(help="The data set's folder. Its layout is recognised.")]
Workers = Annotated[int, typer.Option(min=0, help="Processes that read scans.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", help="A module or .py file that defines components of your own. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="a.b=value", help="Change a field of the recipe, to JSON or text. Repeatable."),
]


def import_plugins(plugins: list[str] | None) -> None:
    for plugin in plugins or []:
        folder, module = (Path(plugin).parent, Path(plugin).stem) if plugin.endswith(".py") else (Path(), plugin)
        sys.path.insert(0, str(folder.resolve()))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"--plugin {plugin}: {error}") from error


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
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
