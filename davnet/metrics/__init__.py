"""Scoring detections against labels."""

from davnet.metrics.base import Metric, NamedScores, Scores
from davnet.metrics.indoor import IndoorMetric, IndoorScores, indoor_scores
from davnet.metrics.kitti import KittiMetric, KittiScores, kitti_scores
from davnet.metrics.scoring import default_metric, score

__all__ = [
    "IndoorMetric",
    "IndoorScores",
    "KittiMetric",
    "KittiScores",
    "Metric",
    "NamedScores",
    "Scores",
    "default_metric",
    "indoor_scores",
    "kitti_scores",
    "score",
]
