from pathlib import Path
from typing import Annotated

import typer

import davnet
from davnet.cli.options import Device, Plugins, import_plugins
from davnet.errors import InputError


def predict(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    scans: Annotated[list[Path], typer.Argument(help="PLY, NPY, NPZ or KITTI files.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    min_score: Annotated[float, typer.Option(min=0, max=1, help="Leave out detections that score less.")] = 0.0,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Write SCAN.txt for each scan, with rows of: x y z dx dy dz yaw name score."""
    import_plugins(plugins)
    results = _result_files(scans, out)
    detector = davnet.load(model, device)
    failures = 0
    for result, scan in results.items():
        try:
            found = detector.predict(scan).above(min_score)
        except InputError as error:
            typer.echo(f"error: {error}", err=True)
            failures += 1
        else:
            davnet.data.write_detections(result, found)
            typer.echo(f"{result}: {len(found)} objects")
    if failures:
        raise InputError(f"{failures} of {len(results)} scans could not be used")


def _result_files(scans: list[Path], out: Path) -> dict[Path, Path]:
    """Each result's file with its scan. Only earlier detections may be overwritten, and never labels."""
    results: dict[Path, Path] = {}
    for scan in scans:
        result = out / f"{scan.stem}.txt"
        if results.setdefault(result, scan) != scan:
            raise InputError(f"{scan} and {results[result]} would both be written to {result}")
        if result.exists():
            try:
                davnet.data.read_detections(result)
            except InputError:
                raise InputError(f"{result} holds something other than detections; choose another --out") from None
    return results
