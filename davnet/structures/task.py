"""What a detector is asked to find."""

from typing import Self

import torch
from pydantic import Field, PositiveFloat, field_validator, model_validator
from torch import Tensor

from davnet.config import Config
from davnet.structures.names import class_name


class ObjectClass(Config):
    """One class of object."""

    name: str = Field(min_length=1)
    """As it was given or stored. Use `Task.names`."""
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """The size prior: typical full ``(dx, dy, dz)`` in metres."""

    @field_validator("name", mode="before")
    @classmethod
    def _as_text(cls, name: object) -> str:
        cleaned = class_name(name, "name")
        # Text stays as it is, so that a stored model with one name in two Unicode forms still loads.
        storable = isinstance(name, str) and name.encode(errors="replace").decode() == name
        return str(name) if storable else cleaned


class Task(Config):
    """Facts about the objects. The detector's builder hands them to every component."""

    classes: tuple[ObjectClass, ...] = Field(min_length=1)
    oriented: bool = True
    """Whether boxes have a yaw. If not, none is learned and every prediction has yaw 0."""
    scale: PositiveFloat = 1.0
    """The length, in metres, that networks and losses treat as 1. It is 1 for furniture."""

    @property
    def names(self) -> tuple[str, ...]:
        """The classes' names, in the order of their indices."""
        return tuple(class_name(each.name) for each in self.classes)

    def size_priors(self) -> Tensor:
        """(classes, 3), in metres."""
        return torch.tensor([each.size for each in self.classes])

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if len({each.name.casefold() for each in self.classes}) < len(self.classes):
            raise ValueError(f"classes: names must differ by more than letter case, got {self.names}")
        return self
