"""Pages and pictures of scans, detections and runs. None needs a display or a network."""

import html
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from davnet.data import read_labels, read_points
from davnet.data.formatted import converted_where_needed, laid_over
from davnet.data.layouts import folder
from davnet.data.scans import FormattedScan, format_of, states_unit
from davnet.errors import InputError
from davnet.files import PathLike, as_path, atomic_write, printable, refuse_to_replace
from davnet.inference.plausibility import check_reading
from davnet.metrics.saved_results import read_results
from davnet.models import Detector
from davnet.structures.detections import Detections
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.scene import Scan, Scene
from davnet.views.content import Content, gather
from davnet.views.pages import render, scene_section

__all__ = ["View", "show"]


@dataclass(frozen=True, repr=False)
class View:
    """A drawing of one scene, as `show` returns it. A notebook displays it inline."""

    content: Content
    sources: tuple[Path, ...] = ()
    """The files that it was made from."""

    def html(self) -> str:
        """A self-contained HTML page, which needs no network."""
        return render("view.html", title=self.content.title, scene=scene_section(self.content))

    def save(self, path: PathLike) -> None:
        """Write an interactive page to a ``.html`` file, or a picture to a ``.png`` file."""
        self.check_target(path := as_path(path))
        with atomic_write(path) as file:
            if path.suffix.lower() == ".html":
                file.write(self.html().encode(errors="replace"))
            else:
                _import_matplotlib()
                from davnet.views.picture import draw  # matplotlib is slow to import.

                draw(self.content).savefig(file, format="png", dpi=110)

    def check_target(self, path: Path) -> None:
        """Raise `InputError` if ``path`` has another suffix, or would overwrite one of `sources`."""
        if path.suffix.lower() not in (".html", ".png"):
            raise InputError(f"{path}: a view is saved as .html or .png")
        refuse_to_replace(path, self.sources)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 820px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html())}"></iframe>'


def show(
    scan: Scan | Scene,
    detector: Detector | None = None,
    *,
    labels: PathLike | None = None,
    detections: Detections | PathLike | None = None,
    scan_format: ScanFormat | None = None,
    min_score: float = 0.25,
    title: str | None = None,
) -> View:
    """Draw a scan or a `Scene` in metres with z up, with its labels and detections.

    The detections are ``detections``, or else those of ``detector``, which also adds its votes, the points that each
    sampler kept, and its box distributions. Those that score under ``min_score`` are hidden. ``labels`` is a label
    file; for a scan inside a data set it defaults to that scan's own.
    """
    if detector and detections is not None:
        raise InputError("give a model or saved predictions, not both")
    sources, features = [scan, detections], detector.preprocessing.features if detector else ()
    usual, stated = detector.config.scan_format if detector else STANDARD, {}
    if scan_format:
        usual, stated = laid_over(scan_format, usual), scan_format.model_dump(exclude_unset=True)
    if isinstance(scan, Scene):
        (scan,) = converted_where_needed([scan], scan_format := scan_format or STANDARD)
        scan_format = scan.scan.scan_format if isinstance(scan.scan, FormattedScan) else scan_format
    else:
        scan_format = format_of(scan, usual, **stated)
        stated |= {"unit": scan_format.unit} if states_unit(scan) else {}
        path = as_path(scan) if isinstance(scan, str | os.PathLike) else None
        scan = Scene(read_points(scan, scan_format, features), id=path.name if path else "")
        labels = labels or (path and folder.labels_of(path))
    if isinstance(detections, Detections):
        detections = scan_format.our_detections(detections)
    elif detections is not None:
        detections = read_results(as_path(detections), scan, scan_format)
    if labels:
        scan = Scene(scan.scan, *read_labels(as_path(labels), scan_format), id=scan.id)
    if detector:
        scan = Scene(cloud := read_points(scan.scan, features=features), scan.boxes, scan.names, scan.id)
        check_reading(detector, cloud, scan_format, unit_stated="unit" in stated, up_stated="up" in stated)
    content = gather(scan, printable(title or scan.id or "Scan"), min_score, detector, detections)
    return View(content, tuple(file for each in [*sources, labels] for file in _files_of(each)))


def _files_of(source: object) -> list[Path]:
    """The files behind ``source``. A data set's scan is a ``partial`` of its files; a depth frame has images too."""
    if isinstance(source, Scene | FormattedScan):
        return _files_of(source.scan)
    if isinstance(source, partial):
        return [file for each in source.args for file in _files_of(each)]
    if not isinstance(source, str | os.PathLike):
        return []
    path = as_path(source).absolute()
    return [path, *(path.parent.parent.glob("image/*") if path.suffix.lower() == ".png" else [])]


def _import_matplotlib() -> None:
    """Import it without ``MPLBACKEND``, which Jupyter sets even for environments that lack its backend."""
    if "matplotlib" in sys.modules or not (backend := os.environ.pop("MPLBACKEND", None)):
        return
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend  # As the import would have, for the caller's own plots.
