from pathlib import Path
from typing import Self

from pydantic import NonNegativeInt

from davnet.config import Config
from davnet.data import Augmentation
from davnet.detector import DetectorConfig
from davnet.files import PathLike, reading
from davnet.recipes.schedule import Schedule


class Recipe(Config):
    """Everything but the data that decides what a training run produces."""

    name: str = "custom"
    model: DetectorConfig
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule()
    seed: NonNegativeInt = 0

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """From JSON, such as the ``recipe.json`` that every run saves."""
        with reading(Path(path), "a recipe"):
            return cls.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
