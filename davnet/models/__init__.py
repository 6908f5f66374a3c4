"""The detector, its config, its files, and weights from other libraries."""

from davnet.models.config import DetectorConfig
from davnet.models.detector import Detector, DetectorOutput
from davnet.models.loading import load

__all__ = ["Detector", "DetectorConfig", "DetectorOutput", "load"]
