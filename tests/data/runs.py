"""Tiny runs: what their detector is given, and whether they resume exactly."""

import pytest
import torch

import davnet
from davnet.data.loading.batches import Batches

QUIET = {"progress": False, "checkpoint_seconds": 0}


def record_inputs(monkeypatch):
    """A list that gains the points of each call of any detector."""
    inputs, forward = [], davnet.Detector.forward

    def recording(detector, points, **options):
        inputs.append(points.clone())
        return forward(detector, points, **options)

    monkeypatch.setattr(davnet.Detector, "forward", recording)
    return inputs


def train_with_a_break(recipe, data, folder, monkeypatch, **options):
    """The saved model of a run of 12 steps that broke off after 10. It must equal that of an unbroken run."""
    options = QUIET | {"steps": 12} | options
    unbroken = davnet.train(recipe, data, folder / "unbroken", **options).state_dict()
    make, steps = Batches.__getitem__, []

    def interrupted(batches, step):
        steps.append(step)
        if len(steps) == 12:
            raise KeyboardInterrupt
        return make(batches, step)

    monkeypatch.setattr(Batches, "__getitem__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        davnet.train(recipe, data, folder / "run", **options)
    davnet.train(recipe, data, folder / "run", resume=True, **options)
    assert steps[12] > 0
    resumed = davnet.load(folder / "run/model.safetensors")
    torch.testing.assert_close(resumed.state_dict(), unbroken, rtol=0, atol=0)
    return resumed
