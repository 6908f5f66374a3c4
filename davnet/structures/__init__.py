"""What everything passes around: scenes, boxes, the task, and the tensors between a detector's parts."""

from davnet.structures.tensors import (
    Assignment,
    LossTerms,
    PointSet,
    Proposals,
    SamplingStep,
    Selection,
    Targets,
    Votes,
)

__all__ = ["Assignment", "LossTerms", "PointSet", "Proposals", "SamplingStep", "Selection", "Targets", "Votes"]
