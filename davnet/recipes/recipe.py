from typing import Self

from pydantic import NonNegativeInt, model_validator

from davnet.config import Config
from davnet.data import Augmentation
from davnet.files import PathLike, as_path, reading
from davnet.models import DetectorConfig
from davnet.recipes.schedule import Schedule
from davnet.structures.names import class_name


class Recipe(Config):
    """Everything but the data that decides what a training run produces."""

    name: str = "custom"
    model: DetectorConfig
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule()
    background: tuple[str, ...] = ()
    """Classes that its benchmark labels but does not score."""
    seed: NonNegativeInt = 0

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """From JSON, such as the ``recipe.json`` that every run saves."""
        with reading(path := as_path(path), "a recipe"):
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))

    @model_validator(mode="after")
    def _pastes_known_classes(self) -> Self:
        names, pasting = self.model.task.names, self.augmentation.pasting
        for name in pasting.fill_to if pasting else ():
            if class_name(name).casefold() not in map(str.casefold, names):
                raise ValueError(f"augmentation.pasting.fill_to has {name!r}, but the classes are {', '.join(names)}")
        return self
