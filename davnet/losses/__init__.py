"""Losses, and the assignment of labelled boxes to proposals. None reads a tensor's value on the host."""

from davnet.losses.assignment import (
    Assigner,
    AssignerConfig,
    DistanceAssigner,
    DistanceAssignerConfig,
    InBoxAssigner,
    InBoxAssignerConfig,
)
from davnet.losses.box import centre_loss, classification_loss, corner_loss, objectness_loss, regression_loss
from davnet.losses.centroid import ContextualCentroidLoss, ContextualCentroidLossConfig
from davnet.losses.distribution_focal import distribution_focal_loss
from davnet.losses.focal import focal_loss
from davnet.losses.foreground import assign_points, centreness, foreground_loss
from davnet.losses.iou import distance_iou_loss, iou_prediction_loss
from davnet.losses.nearest_points import NearestPointsAssigner, NearestPointsAssignerConfig
from davnet.losses.vote import NearestCentreLoss, NearestCentreLossConfig, VoteLoss, VoteLossConfig

__all__ = [
    "Assigner",
    "AssignerConfig",
    "ContextualCentroidLoss",
    "ContextualCentroidLossConfig",
    "DistanceAssigner",
    "DistanceAssignerConfig",
    "InBoxAssigner",
    "InBoxAssignerConfig",
    "NearestCentreLoss",
    "NearestCentreLossConfig",
    "NearestPointsAssigner",
    "NearestPointsAssignerConfig",
    "VoteLoss",
    "VoteLossConfig",
    "assign_points",
    "centre_loss",
    "centreness",
    "classification_loss",
    "corner_loss",
    "distance_iou_loss",
    "distribution_focal_loss",
    "focal_loss",
    "foreground_loss",
    "iou_prediction_loss",
    "objectness_loss",
    "regression_loss",
]
