"""Losses, and the assignment of labelled boxes to proposals. None reads a tensor's value on the host."""

from davnet.losses.assignment import Assigner, AssignerConfig, DistanceAssigner, DistanceAssignerConfig
from davnet.losses.box import centre_loss, classification_loss, objectness_loss, regression_loss
from davnet.losses.distribution_focal import distribution_focal_loss
from davnet.losses.iou import iou_prediction_loss
from davnet.losses.vote import NearestCentreLoss, NearestCentreLossConfig, VoteLoss, VoteLossConfig

__all__ = [
    "Assigner",
    "AssignerConfig",
    "DistanceAssigner",
    "DistanceAssignerConfig",
    "NearestCentreLoss",
    "NearestCentreLossConfig",
    "VoteLoss",
    "VoteLossConfig",
    "centre_loss",
    "classification_loss",
    "distribution_focal_loss",
    "iou_prediction_loss",
    "objectness_loss",
    "regression_loss",
]
