from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Columns, Device, Plugins, Unit, Up, import_plugins, scan_format
from davnet.errors import InputError
from davnet.files import refuse_to_replace_any


def show(
    source: Annotated[Path, typer.Argument(help="A scan, or a data set's folder.")],
    model: Annotated[Path | None, typer.Option(help="Show what this model finds, and how.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The scan's labels.  [default: those in its data set]")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Saved detections, in place of a model.")] = None,
    scene: Annotated[str | None, typer.Option(help="A data set's scene.  [default: a labelled one]")] = None,
    out: Annotated[
        list[Path] | None, typer.Option(help="An .html or .png file. Repeatable.  [default: SCAN-view.html and .png]")
    ] = None,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="Leave out detections that score less.")] = 0.25,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Draw a scan with its labels and detections, as a page that works offline and as a picture."""
    from davnet.data.datasets import find_scene
    from davnet.data.formatted import laid_over

    import_plugins(plugins)
    if scene is not None and not source.is_dir():
        raise InputError(f"--scene {scene}: {source} is not a data set's folder")
    detector = davnet.load(model, device) if model else None
    given = scan_format(unit, up, columns)
    of_folder = laid_over(given, detector.config.scan_format) if detector else given
    shown = find_scene(source, scene, of_folder) if source.is_dir() else source
    view = davnet.show(shown, detector, labels=labels, detections=predictions, scan_format=given, min_score=min_score)
    name = shown.stem if isinstance(shown, Path) else shown.id
    out = out or [Path(f"{name}-view.html"), Path(f"{name}-view.png")]
    refuse_to_replace_any(out, [model])
    for path in out:
        view.check_target(path)
    for path in out:
        view.save(path)
        typer.echo(f"Saved {path}")
