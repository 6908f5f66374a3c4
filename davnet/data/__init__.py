"""Reading scans and labels, and making training batches of them."""

from davnet.data.datasets import DataSource, as_scenes, read_dataset
from davnet.data.labels import read_detections, read_labels, write_detections, write_labels
from davnet.data.layouts.folder import write_folder
from davnet.data.layouts.preparation import prepare
from davnet.data.scans import read_points
from davnet.data.simulation import simulate_room, simulate_rooms
from davnet.data.statistics import derive_task
from davnet.data.transforms.augmentation import Augmentation
from davnet.data.transforms.pasting import Pasting
from davnet.data.transforms.preprocessing import PreprocessingConfig

__all__ = [
    "Augmentation",
    "DataSource",
    "Pasting",
    "PreprocessingConfig",
    "as_scenes",
    "derive_task",
    "prepare",
    "read_dataset",
    "read_detections",
    "read_labels",
    "read_points",
    "simulate_room",
    "simulate_rooms",
    "write_detections",
    "write_folder",
    "write_labels",
]
