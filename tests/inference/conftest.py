from dataclasses import replace

import pytest
import torch

from tests.tiny import tiny_model


@pytest.fixture
def crate_finder():
    """Stands in for a trained model, with the same weaknesses.

    It puts an upright box around each group of points that is 0.1 to 1 m above the floor, by its height feature. It is
    sure of a group that measures 0.6 m each way, as a crate does.
    """
    detector = (
        tiny_model().replace({"preprocessing.scene_width": 6, "preprocessing.points": 2048, "refiner": None}).build()
    )

    def decode(output):
        xyz, height, found = output.points.xyz[0], output.points.features[0, :, 0], output.proposals
        raised = xyz[(height > 0.1) & (height < 1)]
        boxes, confidence = torch.zeros_like(found.boxes), torch.zeros_like(found.confidence)
        for row in range(32):
            if len(raised):
                own = (raised - raised[0]).abs().amax(dim=1) < 0.7
                low, high = raised[own].aminmax(dim=0)
                boxes[0, row, :6], raised = torch.cat([(low + high) / 2, high - low]), raised[~own]
                confidence[0, row] = 0.9 if (high - low - 0.6).abs().max() < 0.15 else 0.1
        return replace(found, boxes=boxes, confidence=confidence, class_probabilities=found.class_probabilities.round())

    detector.decode = decode
    return detector
