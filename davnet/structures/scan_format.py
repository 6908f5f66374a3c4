"""How a user's files differ from our conventions, and the conversion both ways."""

import re
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator

from davnet.config import Config
from davnet.structures.detections import Detections
from davnet.structures.scene import Floats, PointCloud

type Unit = Literal["m", "cm", "mm", "ft", "us-ft", "in"]
type Axis = Literal["z", "y", "x", "-z", "-y", "-x"]

METRES: dict[Unit, float] = {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937, "in": 0.0254}
UNIT_NAMES: dict[Unit, str] = {"mm": "millimetres", "cm": "centimetres", "in": "inches", "ft": "feet", "m": "metres"}

# Our x, y and z, as the file's axes counted from 1. Each is a rotation, so no turn changes its sense.
_AXES: dict[Axis, tuple[int, int, int]] = {
    "z": (1, 2, 3),
    "y": (1, -3, 2),
    "x": (2, 3, 1),
    "-z": (1, -2, -3),
    "-y": (1, 3, -2),
    "-x": (2, -3, -1),
}


class ScanFormat(Config):
    """The unit, up axis and columns of scans and their boxes. A box's sizes follow the file's axes.

    Its yaw is about ``up``.
    """

    unit: Unit = "m"
    up: Axis = "z"
    columns: str | None = None
    """What the columns of a raw, text or NumPy scan are, as in ``"x,y,z,intensity,_"``, or just how many."""

    @property
    def rotation(self) -> Floats:
        """(3, 3): from the file's axes to ours."""
        axes = np.array(_AXES[self.up])
        turned: Floats = np.eye(3)[np.abs(axes) - 1] * np.sign(axes)[:, None]
        return turned

    @property
    def metres(self) -> tuple[float, float, float]:
        """The length of the file's unit along our x, y and z."""
        return (METRES[self.unit],) * 3

    @property
    def box_matrix(self) -> Floats:
        """(7, 7): from the file's boxes to ours."""
        matrix = np.eye(7)
        matrix[:3, :3] = np.diag(self.metres) @ self.rotation
        matrix[3:6, 3:6] = np.abs(matrix[:3, :3])
        return matrix

    def overridden(self, **fields: Any) -> Self:
        """A copy with the ``fields`` that are not None. Those never given stay out of ``model_fields_set``."""
        given = {name: value for name, value in fields.items() if value is not None}
        if not given:
            return self
        changed = self.replace(given)
        changed.model_fields_set.intersection_update({*self.model_fields_set, *given})
        return changed

    @property
    def states_unit(self) -> bool:
        """Whether the unit was given, and so overrules a file's header."""
        return "unit" in self.model_fields_set

    def as_default(self) -> Self:
        """A copy whose unit a file's header may overrule."""
        default = self.model_copy()
        default.model_fields_set.discard("unit")
        return default

    def with_heights_in(self, unit: str | None) -> "ScanFormat":
        """This format, for a file whose header gives heights in ``unit``."""
        if unit in (None, self.unit):
            return self
        return MixedUnits.model_validate(dict(self) | {"height_unit": unit})

    def column_names(self) -> list[str] | None:
        """The names in ``columns``, or None if it is unset or only a count."""
        return None if self.columns is None or self.columns.isdecimal() else self.columns.split(",")

    def column_count(self) -> int | None:
        """How many columns a row has, or None if ``columns`` is unset."""
        return None if self.columns is None else len(self.column_names() or ()) or int(self.columns)

    def our_points(self, cloud: PointCloud) -> PointCloud:
        """``cloud``, from the file's unit and axes to metres with z up."""
        if (self.metres, self.up) == ((1, 1, 1), "z"):
            return cloud
        # Vectors follow the axes, but keep their unit: they need not be lengths.
        features = cloud.rotated(self.rotation).features if cloud.features else {}
        return replace(cloud, xyz=cloud.xyz @ self.box_matrix[:3, :3].T, features=features)

    def our_boxes(self, boxes: Floats) -> Floats:
        """``boxes`` (K, 7), from the file's unit and axes to metres with z up."""
        ours: Floats = boxes @ self.box_matrix.T
        return ours

    def their_boxes(self, boxes: Floats) -> Floats:
        """``boxes`` (K, 7), from metres with z up to the file's unit and axes."""
        theirs: Floats = boxes @ np.linalg.inv(self.box_matrix).T
        return theirs

    def their_detections(self, found: Detections) -> Detections:
        """``found``, with its uncertainty and tilt, from metres with z up to the file's unit and axes."""
        return _converted(found, np.linalg.inv(self.box_matrix), self.rotation.T, self.rotation[2])

    def our_detections(self, found: Detections) -> Detections:
        """The reverse of `their_detections`."""
        return _converted(found, self.box_matrix, self.rotation, STANDARD.rotation[2])

    @field_validator("unit", "up", mode="before")
    @classmethod
    def _in_lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("columns", mode="before")
    @classmethod
    def _with_commas(cls, columns: object) -> str | None:
        if columns is None:
            return None
        text = str(columns).lower().strip()
        if text.isdecimal() and 3 <= int(text) <= 1000:
            return text
        names = list(text) if re.fullmatch("[xyzirgb_]+", text) else re.findall(r"\w+", text)
        if not {"x", "y", "z"} <= set(names):
            raise ValueError("give the number of columns, or their names with x, y and z among them")
        return ",".join(names)


class MixedUnits(ScanFormat):
    """The format of one file, whose header gives heights a unit of their own. Models never store it."""

    height_unit: Unit

    @property
    def metres(self) -> tuple[float, float, float]:
        """The length of the file's units along our x, y and z."""
        return METRES[self.unit], METRES[self.unit], METRES[self.height_unit]


STANDARD = ScanFormat()


def _converted(found: Detections, box_matrix: Floats, rotation: Floats, up: Floats) -> Detections:
    return replace(
        found,
        boxes=found.boxes @ box_matrix.T,
        uncertainty=None if found.uncertainty is None else found.uncertainty @ np.abs(box_matrix).T,
        tilt=None if found.tilt is None else rotation @ found.tilt @ rotation.T,
        up=tuple(up.tolist()),
    )
