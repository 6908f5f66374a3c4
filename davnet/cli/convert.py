from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Plugins, Settings, import_plugins, parse_settings
from davnet.errors import InputError
from davnet.files import as_path, refuse_to_replace


def convert(
    checkpoint: Annotated[Path, typer.Argument(help="VoteNet's, official or mmdetection3d's; or IA-SSD's.")],
    recipe: Annotated[str, typer.Option(help="The published recipe that describes the model.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    clockwise: Annotated[
        bool | None,
        typer.Option("--clockwise/--counter-clockwise", help="Of its headings.  [default: if the file tells]"),
    ] = None,
    settings: Settings = None,
    plugins: Plugins = None,
) -> None:
    """Turn a VoteNet or IA-SSD checkpoint into a model file, or into the start of a DAVNet."""
    from davnet.models.convert import convert_iassd, convert_votenet, radii_of

    import_plugins(plugins)
    out = as_path(out)
    refuse_to_replace(out, [checkpoint])
    if out.exists():
        raise InputError(f"{out} already exists; remove it, or choose another --out")
    config = davnet.recipes.get(recipe).replace(parse_settings(settings)).model
    if not isinstance(config.head, davnet.heads.IASSDHeadConfig):
        convert_votenet(checkpoint, config, clockwise).save(out)
    elif clockwise:
        raise InputError("IA-SSD's headings turn counter-clockwise; leave out --clockwise")
    else:
        convert_iassd(checkpoint, config).save(out)
    typer.echo(f"Saved {out}")
    typer.echo("Weights do not record radii, so these were assumed. If training used others, give them with --set:")
    for name, radius in radii_of(config).items():
        typer.echo(f"  {name}={radius}")
    if config.refiner is not None:
        typer.echo("Its refiner is untrained: pass the file to 'davnet train --init' before predicting with it.")
