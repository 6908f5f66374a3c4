"""Named per-point features besides colour and intensity, such as radar speed, return number or normals."""

import re
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from davnet.config import Config

_NORMALS = "normal", "normals"
_COMPONENT = re.compile(r"(n|v|normal|vel|velocity)_?[xyz](_.*)?|.+_[xyz]")
_BUILT_IN = "x", "y", "z", "colour", "color", "rgb", "intensity"


def feature_key(name: str) -> str:
    """The form in which names of features and columns are compared: ``Return Number`` is ``return_number``."""
    # CloudCompare writes this prefix before every field of its own.
    return re.sub(r"\W+", "_", name.strip().lower()).removeprefix("scalar_")


class PointFeature(Config):
    """A value at each point that the network takes as input. In a list of features, a bare name stands for one."""

    name: str = Field(min_length=1)
    kind: Literal["scalar", "vector"] = "scalar"
    """A vector has three channels, which rotate and mirror with the scene. It is the default for ``normal``, and
    for a feature with several ``columns``."""
    columns: tuple[str, ...] = Field(default=(), max_length=3)
    """Where a scan holds it, if not under its name. For a vector: its x, y and z, or only x and y if z is zero."""
    mean: float | None = None
    """Subtracted from a scalar. Training measures it, if it is None."""
    std: PositiveFloat | None = None
    """What the values are then divided by. Training measures it, if it is None: for a vector, as its RMS length."""

    @property
    def channels(self) -> int:
        """How many input channels it takes."""
        return 3 if self.kind == "vector" else 1

    @property
    def is_measured(self) -> bool:
        """Whether its scaling is settled."""
        return self.std is not None and (self.mean is not None or self.kind == "vector")

    def spellings(self) -> list[tuple[str, ...]]:
        """The groups of columns that a scan may hold it in, in order of preference."""
        if self.columns:
            return [tuple(map(feature_key, self.columns))]
        if self.kind == "scalar":
            return [(self.name,)]
        wholes = _NORMALS if self.name in _NORMALS else (self.name,)
        stems = ("n", "normal_", "normal") if self.name in _NORMALS else (f"{self.name}_", self.name)
        return [*(tuple(stem + axis for axis in "xyz") for stem in stems), *((whole,) for whole in wholes)]

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, data: Any) -> Any:
        data = {"name": data} if isinstance(data, str) else data
        if not isinstance(data, dict) or not isinstance(data.get("name"), str):
            return data
        name, columns = feature_key(data["name"]), data.get("columns") or ()
        if "kind" in data or not isinstance(columns, list | tuple):
            return data | {"name": name}
        is_vector = name in _NORMALS or len(columns) > 1
        source = feature_key(str(columns[0])) if columns else name
        if not is_vector and _COMPONENT.fullmatch(source):
            raise ValueError(
                f"{source!r} looks like one component of a vector, which must rotate with the scene. Ask for 'normal', "
                "or for the whole vector, as in {'name': 'velocity', 'columns': ['vx', 'vy', 'vz']}; or state "
                "'kind': 'scalar' if it does not depend on direction"
            )
        return data | {"name": name, "kind": "vector" if is_vector else "scalar"}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.name in _BUILT_IN:
            raise ValueError(f"{self.name!r} is built in: coordinates are always used, and set colour or intensity")
        if self.kind == "scalar" and len(self.columns) > 1:
            raise ValueError(f"the scalar {self.name!r} has one column, got {self.columns}")
        if self.kind == "vector" and self.mean:
            raise ValueError(f"the vector {self.name!r} cannot have a mean, which would not rotate with it")
        return self


def as_features(features: Iterable[Any]) -> tuple[PointFeature, ...]:
    """From names, dicts of fields or features. One name alone is one feature."""
    given = [features] if isinstance(features, str) else features
    return tuple(each if isinstance(each, PointFeature) else PointFeature.model_validate(each) for each in given)
