from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Columns, Device, Plugins, Unit, Up, import_plugins, scan_format
from davnet.errors import InputError

_WORTH_CORRECTING = 0.25


class Format(StrEnum):
    rows = "rows"
    json = "json"
    labelcloud = "labelcloud"


def predict(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    scans: Annotated[list[Path], typer.Argument(help="Scans, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    format: Annotated[Format, typer.Option(case_sensitive=False, help="Of the results.")] = Format.rows,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Leave out the rest.  [default: 0; 0.25 for labelcloud]")
    ] = None,
    unit: Unit = None,
    up: Up = None,
    columns: Columns = None,
    tile: Annotated[bool, typer.Option(help="Cut scans far wider than the training scenes into tiles.")] = True,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Write SCAN.txt for each scan, with rows of: x y z dx dy dz yaw name score. Or write SCAN.json."""
    from davnet.data.labels import SUFFIXES, labelcloud
    from davnet.data.listing import files_by_id

    import_plugins(plugins)
    as_labels = format is Format.labelcloud
    results = _result_files(list(_each_file(scans)), out, format)
    detector = davnet.load(model, device)
    their_format, failures = scan_format(unit, up, columns, detector), 0
    labelled = files_by_id(out, SUFFIXES) if as_labels else {}
    for result, scan in results.items():
        if as_labels and result.stem in labelled:
            typer.echo(f"{labelled[result.stem]}: kept as it is, since it may hold corrections")
            continue
        try:
            found = detector.predict(scan, tile=tile, **dict(their_format))
        except InputError as error:
            typer.echo(f"error: {error}", err=True)
            failures += 1
            continue
        found = found.above(_WORTH_CORRECTING * as_labels if min_score is None else min_score)
        if as_labels:
            labelcloud.write(result, found.boxes, found.names, their_format.up, scan)
        else:
            davnet.data.write_detections(result, found)
        typer.echo(f"{result}: {len(found)} objects")
    if failures:
        raise InputError(f"{failures} of {len(results)} scans could not be used")


def _each_file(paths: list[Path]) -> Iterator[Path]:
    from davnet.data.folder import scans_in

    for path in paths:
        if not (files := scans_in(path) if path.is_dir() else [path]):
            raise InputError(f"{path}: this folder holds no scans")
        yield from files


def _result_files(scans: list[Path], out: Path, format: Format) -> dict[Path, Path]:
    """Each result's file with its scan. Only earlier detections may be overwritten, and never labels."""
    results: dict[Path, Path] = {}
    for scan in scans:
        result = out / f"{scan.stem}.{'txt' if format is Format.rows else 'json'}"
        if results.setdefault(result, scan).resolve() != scan.resolve():
            raise InputError(f"{scan} and {results[result]} would both be written to {result}")
        replaces = result.exists() and format is not Format.labelcloud
        if replaces and (result.resolve() == scan.resolve() or not _holds_detections(result)):
            raise InputError(f"{result} holds something other than detections; choose another --out")
    return results


def _holds_detections(path: Path) -> bool:
    """An empty file among labels says that its scan has no objects."""
    from davnet.data.folder import LABEL_FOLDERS

    try:
        return bool(davnet.data.read_detections(path)) or path.resolve().parent.name.lower() not in LABEL_FOLDERS
    except InputError:
        return False
