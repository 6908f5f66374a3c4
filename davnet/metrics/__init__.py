"""Scoring detections against labels."""

from davnet.metrics.indoor import IndoorScores, indoor_scores

__all__ = ["IndoorScores", "indoor_scores"]
