"""From a user's scan to its detections, in the user's frame."""

from typing import TYPE_CHECKING

from davnet.data import read_points
from davnet.data.scans import format_of, states_unit
from davnet.inference.pipeline import detect
from davnet.inference.plausibility import check_reading
from davnet.inference.postprocessing import Postprocessing
from davnet.inference.preparing import prepare
from davnet.structures.detections import Detections
from davnet.structures.scan_format import Axis, Unit
from davnet.structures.scene import Scan

if TYPE_CHECKING:
    from davnet.models import Detector


def predict(
    detector: "Detector",
    scan: Scan,
    unit: Unit | None,
    up: Axis | None,
    columns: str | int | None,
    tile: bool,
    postprocessing: Postprocessing | None,
    seed: int,
) -> Detections:
    """What `Detector.predict` does."""
    scan_format = format_of(scan, detector.config.scan_format, unit=unit, up=up, columns=columns)
    cloud = read_points(scan, scan_format, detector.preprocessing.features)
    check_reading(detector, cloud, scan_format, unit_stated=bool(unit) or states_unit(scan), up_stated=bool(up))
    (result,) = detect(detector, [prepare(cloud, detector.preprocessing, seed, tile)], postprocessing)
    return scan_format.their_detections(result.found)
