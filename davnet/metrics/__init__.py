"""Scoring detections against labels."""

from collections.abc import Sequence

from davnet.metrics.indoor import IndoorScores, indoor_scores
from davnet.metrics.kitti import KittiScores, kitti_frames, kitti_scores
from davnet.structures.scene import Detections, Scene

__all__ = ["IndoorScores", "KittiScores", "Scores", "indoor_scores", "kitti_scores", "score"]

type Scores = IndoorScores | KittiScores


def score(scenes: Sequence[Scene], detections: Sequence[Detections]) -> Scores:
    """By KITTI's metric if it applies, and by plain AP otherwise."""
    if frames := kitti_frames(scenes):
        results = [frame.camera.results(found) for frame, found in zip(frames, detections, strict=True)]
        return kitti_scores([frame.objects for frame in frames], results)
    return indoor_scores(scenes, detections)
