"""Reading scans and labels, and making training batches of them."""

from davnet.data.datasets import DataSource, as_scenes, read_dataset
from davnet.data.labels import read_detections, read_labels, write_detections, write_labels
from davnet.data.layouts.base import DatasetSplits, Layout
from davnet.data.layouts.folder import FolderLayout, write_folder
from davnet.data.layouts.kitti.layout import KittiLayout
from davnet.data.layouts.mmdet3d import MMDetection3DLayout
from davnet.data.layouts.preparation import prepare
from davnet.data.layouts.scannet import ScanNetLayout
from davnet.data.layouts.sunrgbd import SunRGBDLayout
from davnet.data.layouts.sunrgbd_trainval import SunRGBDTrainvalLayout
from davnet.data.loading.dataset import SceneDataset
from davnet.data.loading.examples import Example, collate
from davnet.data.scans import read_points
from davnet.data.simulation import simulate_room, simulate_rooms
from davnet.data.statistics import derive_task, measure_features
from davnet.data.transforms.augmentation import Augmentation
from davnet.data.transforms.base import Transform, TransformConfig
from davnet.data.transforms.cropping import RandomCrop
from davnet.data.transforms.pasting import Pasting
from davnet.data.transforms.preprocessing import PreprocessingConfig
from davnet.structures.features import PointFeature
from davnet.structures.scene import LoadedScene

__all__ = [
    "Augmentation",
    "DataSource",
    "DatasetSplits",
    "Example",
    "FolderLayout",
    "KittiLayout",
    "Layout",
    "LoadedScene",
    "MMDetection3DLayout",
    "Pasting",
    "PointFeature",
    "PreprocessingConfig",
    "RandomCrop",
    "ScanNetLayout",
    "SceneDataset",
    "SunRGBDLayout",
    "SunRGBDTrainvalLayout",
    "Transform",
    "TransformConfig",
    "as_scenes",
    "collate",
    "derive_task",
    "measure_features",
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
