"""Pages and pictures of scans, detections and runs. None needs a display or a network."""

import html
import os
from dataclasses import dataclass
from pathlib import Path

from davnet.data import folder, read_labels, read_points
from davnet.data.scans import format_of
from davnet.detector import Detector
from davnet.errors import InputError
from davnet.files import PathLike, atomic_write
from davnet.inference.plausibility import check_reading
from davnet.saved_results import read_results
from davnet.scan_format import STANDARD, ScanFormat
from davnet.scene import Detections, Scan, Scene
from davnet.views.content import Content, gather
from davnet.views.pages import render, scene_section

__all__ = ["View", "show"]


@dataclass(frozen=True, repr=False)
class View:
    """A notebook shows it as it is."""

    content: Content

    def html(self) -> str:
        return render("view.html", title=self.content.title, scene=scene_section(self.content))

    def save(self, path: PathLike) -> None:
        """As a page for ``.html``, or a picture for ``.png``."""
        path = Path(path)
        if path.suffix.lower() not in (".html", ".png"):
            raise InputError(f"{path}: a view is saved as .html or .png")
        with atomic_write(path) as file:
            if path.suffix.lower() == ".html":
                file.write(self.html().encode(errors="replace"))
            else:
                from davnet.views.picture import draw  # matplotlib is slow to import.

                draw(self.content).savefig(file, format="png", dpi=110)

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
    """A scan or a `Scene`, in metres with z up, with its labels and with ``detections`` or those of ``detector``.

    A file that lies in a data set brings its ``labels`` along. A ``detector`` adds its votes, the points that each
    sampler kept, and its distributions.
    """
    if detector and detections is not None:
        raise InputError("give a model or saved predictions, not both")
    usual, stated = detector.config.scan_format if detector else STANDARD, {}
    if scan_format:
        stated = scan_format.model_dump(include=scan_format.model_fields_set)
    scan_format = (scan_format or STANDARD) if isinstance(scan, Scene) else format_of(scan, usual, **stated)
    if not isinstance(scan, Scene):
        path = Path(scan) if isinstance(scan, str | os.PathLike) else None
        scan = Scene(read_points(scan, scan_format), id=path.name if path else "")
        labels = labels or (path and folder.labels_of(path))
    if isinstance(detections, Detections):
        detections = scan_format.our_detections(detections)
    elif detections is not None:
        detections = read_results(Path(detections), scan, scan_format)
    if labels:
        scan = Scene(scan.scan, *read_labels(labels, scan_format), id=scan.id)
    if detector:
        scan = Scene(cloud := read_points(scan.scan), scan.boxes, scan.names, scan.id)
        check_reading(detector, cloud, scan_format, unit_stated="unit" in stated, up_stated="up" in stated)
    return View(gather(scan, title or scan.id or "Scan", min_score, detector, detections))
