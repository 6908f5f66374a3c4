"""``davnet recipe``."""

import os
from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Columns, Plugins, Settings, Unit, Up, import_plugins, parse_settings, scan_format
from davnet.errors import InputError
from davnet.files import refuse_to_replace, write_json


def recipe(
    recipe: Annotated[str, typer.Argument(help="A recipe's name, such as auto, or a YAML or JSON file.")],
    data: Annotated[Path | None, typer.Option(help="The data set to fit a named recipe to. auto needs one.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new .yaml or .json file.  [default: print YAML]")] = None,
    schema: Annotated[Path | None, typer.Option(help="Also write a JSON Schema for editors to this file.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The length of the run, which auto is sized for.")] = None,
    gpus: Annotated[int, typer.Option(min=0, help="How many GPUs auto is sized for.")] = 0,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    settings: Settings = None,
    plugins: Plugins = None,
) -> None:
    """Write a recipe as YAML, to edit and then train."""
    from davnet.recipes.config_files import SUFFIXES, as_yaml
    from davnet.training.data import RunData

    import_plugins(plugins)
    if out and out.exists():
        raise InputError(f"--out {out} exists, and may hold your edits; name a new file")
    if schema:
        _check_schema(schema, out, recipe)
    given = scan_format(unit, up, columns)
    if recipe.lower().endswith(SUFFIXES):
        if data or minutes is not None or gpus or given.model_fields_set:
            raise InputError(f"{recipe} is a finished recipe, so change it with --set; the other options are for names")
        chosen = davnet.recipes.Recipe.from_file(recipe)
    else:
        scenes = RunData.read(data, None, given, None) if data else None
        chosen = davnet.recipes.get(recipe, scenes.train if scenes else None, minutes, gpus)
        chosen = chosen.replace({"model.scan_format": scenes.scan_format if scenes else given})
    chosen = chosen.replace(parse_settings(settings))

    link = Path(os.path.relpath(schema, out.parent if out else None)).as_posix() if schema else None
    if out:
        chosen.to_file(out, schema=link)
    if schema:
        write_json(schema, davnet.recipes.Recipe.file_schema())
    typer.echo(f"Saved {out}" if out else as_yaml(chosen, link).rstrip())


def _check_schema(schema: Path, out: Path | None, recipe: str) -> None:
    refuse_to_replace(schema, [recipe])
    if schema.suffix.lower() != ".json" or (out and out.resolve() == schema.resolve()):
        raise InputError(f"--schema {schema}: name a .json file of its own")
    if schema.exists() and b'"$schema"' not in schema.read_bytes():
        raise InputError(f"--schema {schema} exists and is no schema; name another file")
