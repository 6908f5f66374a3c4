"""The one config that describes a training run."""

from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from davnet.config import Config
from davnet.data import Augmentation
from davnet.files import PathLike, as_path
from davnet.metrics import Metric
from davnet.models import DetectorConfig
from davnet.recipes.config_files import read_config, write_config
from davnet.recipes.schedule import Schedule
from davnet.recipes.schema import config_schema
from davnet.structures.names import class_key


class Recipe(Config):
    """Everything but the data that decides what a training run produces."""

    name: str = "custom"
    model: DetectorConfig
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule()
    metric: Metric | None = None
    """What validation scores by. If None, `davnet.metrics.default_metric`."""
    background: tuple[str, ...] = ()
    """Classes that its benchmark labels but does not score."""
    seed: NonNegativeInt = 0

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """From a ``.yaml`` or ``.yml`` file, or from JSON, such as the ``recipe.json`` that every run saves.

        A file never imports or runs code: a ``type`` of your own must already be imported.
        """
        return read_config(cls, as_path(path))

    def to_file(self, path: PathLike, *, schema: str | None = None) -> None:
        """Write YAML or JSON, by the suffix. ``schema`` is the path from a YAML file to a saved `file_schema`."""
        write_config(self, as_path(path), schema)

    @classmethod
    def file_schema(cls) -> dict[str, Any]:
        """A JSON Schema for recipe files. It covers the ``type`` and fields of every component that is imported."""
        return config_schema(cls)

    @model_validator(mode="after")
    def _pastes_known_classes(self) -> Self:
        names, pasting = self.model.task.names, self.augmentation.pasting
        for name in pasting.fill_to if pasting else ():
            if class_key(name) not in map(class_key, names):
                raise ValueError(f"augmentation.pasting.fill_to has {name!r}, but the classes are {', '.join(names)}")
        return self
