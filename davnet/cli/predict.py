import errno
import os
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Columns, Device, Plugins, Unit, Up, import_plugins, scan_format
from davnet.errors import DavnetError, InputError
from davnet.files import child, refuse_to_replace_any

_WORTH_CORRECTING = 0.25
_NOTHING_CAN_BE_WRITTEN = errno.ENOSPC, errno.EDQUOT, errno.EROFS


class Format(StrEnum):
    """How detections are written."""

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
    from davnet.data.layouts.listing import files_by_id
    from davnet.data.scans import format_of

    import_plugins(plugins)
    given = scan_format(unit, up, columns).model_dump(exclude_unset=True)
    as_labels = format is Format.labelcloud
    results = _result_files(list(_each_file(scans)), out, format)
    if not as_labels:  # That format is meant for a folder of labels, where it passes over those that are there.
        _guard(results, out, model)
    detector = davnet.load(model, device)
    labelled = files_by_id(out, SUFFIXES) if as_labels else {}

    def write_result(result: Path, scan: Path) -> str:
        if as_labels and result.stem in labelled:
            return f"{labelled[result.stem]}: kept as it is, since it may hold corrections"
        found = detector.predict(scan, tile=tile, **given)
        found = found.above(_WORTH_CORRECTING * as_labels if min_score is None else min_score)
        if as_labels:
            their_up = format_of(scan, detector.config.scan_format, **given).up
            labelcloud.write(result, found.boxes, found.names, their_up, scan, found.tilt)
        else:
            davnet.data.write_detections(result, found)
        return f"{result}: {len(found)} objects"

    failures = 0
    for result, scan in results.items():
        try:
            outcome = write_result(result, scan)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NOTHING_CAN_BE_WRITTEN:
                raise
            cause = str(error) if isinstance(error, DavnetError) else f"{type(error).__name__}: {error}"
            typer.echo(f"error: {cause if str(scan) in cause else f'{scan}: {cause}'}", err=True)
            failures += 1
        else:
            typer.echo(outcome)
    if failures:
        raise InputError(f"{failures} of {len(results)} scans could not be used")


def _each_file(paths: list[Path]) -> Iterator[Path]:
    from davnet.data.layouts.folder import scans_in

    for path in paths:
        if not (files := scans_in(path) if path.is_dir() else [path]):
            raise InputError(f"{path}: this folder holds no scans")
        yield from files


def _result_files(scans: list[Path], out: Path, format: Format) -> dict[Path, Path]:
    """Each result's file with its scan."""
    results: dict[Path, Path] = {}
    for scan in scans:
        result = out / f"{scan.stem}.{'txt' if format is Format.rows else 'json'}"
        if results.setdefault(result, scan).resolve() != scan.resolve():
            raise InputError(f"{scan} and {results[result]} would both be written to {result}")
    return results


def _guard(results: dict[Path, Path], out: Path, model: Path) -> None:
    """Only earlier detections may be overwritten.

    Labels cannot be told by what they hold: an empty file says that its scan has no objects, and corrected
    detections may still have their scores. So they are known by their folder, under whichever name it is reached.
    """
    from davnet.data.labels import SUFFIXES
    from davnet.data.layouts.parts import SCAN_FOLDERS

    folders = _label_folders([out / "any", *results.values()])
    labels = [file for folder in folders for file in folder.iterdir() if file.suffix.lower() in SUFFIXES]
    refuse_to_replace_any(results, [model, *results.values(), *labels], cure="choose another --out")
    labelled = {file.stem for file in labels} if out.resolve() in folders else set()
    for result in results:
        if result.stem in labelled and any(result.with_suffix(each).exists() for each in SUFFIXES):
            raise InputError(f"{out} already holds the labels of {result.stem}; choose another --out")
        if result.exists() and not _holds_detections(result):
            raise InputError(f"{result} holds something other than detections; choose another --out")
    holds_scans = out.resolve().name.lower() in SCAN_FOLDERS and _label_folders([out.resolve() / "any"])
    if holds_scans and any(result.suffix == ".txt" for result in results):
        raise InputError(f"{out} holds a data set's scans, and .txt files would pass for more; choose another --out")


def _label_folders(files: list[Path]) -> set[Path]:
    """Those that hold one of the ``files``, or lie beside a folder that does."""
    from davnet.data.layouts.parts import LABEL_FOLDERS

    parents = {file.absolute().parent for file in files}
    roots = {each.parent for parent in parents for each in (parent, parent.resolve())}
    named = (
        child(root, name)
        for root in roots
        if os.access(root, os.R_OK | os.X_OK)
        for name in (*LABEL_FOLDERS, "label_2")
    )
    return {folder.resolve() for folder in named if folder.is_dir()}


def _holds_detections(path: Path) -> bool:
    try:
        davnet.data.read_detections(path)
    except InputError:
        return False
    return True
