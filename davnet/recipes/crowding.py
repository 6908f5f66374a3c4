"""Room in a model for every object of a crowded scene."""

import math
from collections.abc import Sequence

from davnet.data.transforms.cropping import in_square
from davnet.models import DetectorConfig
from davnet.structures.scene import Scene

_PROPOSALS_A_BOX, _VOTERS_A_PROPOSAL, _SEEDS_A_VOTER, _POINTS_A_SEED = 2, 4, 2, 4
_SPARE_VOTERS = 1.5
"""For each seed that lies on an object. With fewer, the best-scored objects take them all."""
_TRIED_SQUARES = 100


def most_boxes(scenes: Sequence[Scene], crop: float | None = None) -> int:
    """In any one scene, or in a square of ``crop`` metres."""
    if crop is None:
        return max(len(scene.names) for scene in scenes)
    return max(
        len(in_square(scene.boxes, box[:2], crop / 2))
        for scene in scenes
        for box in scene.boxes[:: 1 + len(scene.boxes) // _TRIED_SQUARES]
    )


def proposal_count(model: DetectorConfig) -> int:
    """The most objects that ``model`` can find in one pass."""
    return model.head.proposal_count((model.voting and model.voting.count) or _seed_count(model))


def with_room(model: DetectorConfig, boxes: int, on_objects: float) -> DetectorConfig:
    """``model`` with enough seeds, voters and proposals. Its weights keep their shapes.

    A scene has up to ``boxes``, which hold the share ``on_objects`` of its points.
    """
    proposals = _rounded_up(_PROPOSALS_A_BOX * boxes)
    if _PROPOSALS_A_BOX * boxes > proposal_count(model):
        voters = _VOTERS_A_PROPOSAL * proposals
        model = _with_voters(_with_seeds(model, _SEEDS_A_VOTER * voters), voters)
        model = model.replace(head=model.head.with_proposals(proposals))
    return _with_voters(model, math.ceil(_SPARE_VOTERS * on_objects * _seed_count(model)))


def _with_seeds(model: DetectorConfig, seeds: int) -> DetectorConfig:
    if seeds <= _seed_count(model):
        return model
    backbone, points = model.backbone.with_seeds(seeds, max(model.preprocessing.points, _POINTS_A_SEED * seeds))
    return model.replace({"backbone": backbone, "preprocessing.points": points})


def _with_voters(model: DetectorConfig, voters: int) -> DetectorConfig:
    if model.voting is None or model.voting.count is None or model.voting.count >= voters:
        return model
    return model.replace({"voting.count": min(_rounded_up(voters), _seed_count(model))})


def _seed_count(model: DetectorConfig) -> int:
    return model.backbone.seed_count(model.preprocessing.points)


def _rounded_up(count: int) -> int:
    return 32 * math.ceil(count / 32)
