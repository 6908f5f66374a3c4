"""Any backbone goes with any sampler and any head."""

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric

import davnet
from davnet import samplers
from davnet.backbones import PointNet2Config, SparseUNetConfig
from davnet.data import Augmentation
from davnet.data.loading.batches import Batches
from davnet.heads import IASSDHeadConfig, VoteNetHeadConfig
from davnet.layers import BallConfig, PoolingConfig
from davnet.losses import ContextualCentroidLossConfig, InBoxAssignerConfig
from davnet.recipes import Schedule
from davnet.training.step import StepRunner
from tests.tiny import TASK, stage, tiny_model
from tests.training.runs import scenes

WIDER = (BallConfig(radius=1.0, neighbours=4, widths=(8,)),)
SAMPLERS = [each() for each in samplers.SamplerConfig._members() if each.__module__.startswith("davnet.")]
BACKBONES = {
    "single scale": lambda sampler: PointNet2Config(
        stages=(stage(128, 0.4, sampler=sampler), stage(32, 0.8, sampler=sampler)), propagations=((16,),)
    ),
    "multi scale": lambda sampler: PointNet2Config(
        stages=(stage(128, 0.4), stage(96, 0.8, sampler=sampler, more_scales=WIDER, fuse=(16,))), propagations=()
    ),
    "sparse": lambda sampler: SparseUNetConfig(
        voxel_size=0.1,
        widths=(8, 8, 8),
        blocks=1,
        seeds=128,
        sampler=sampler,
        pooling=PoolingConfig(radius=0.3, neighbours=4, widths=(8, 8)),
        out_channels=16,
    ),
}
HEADS = {
    "VoteNet": lambda sampler: {"head": VoteNetHeadConfig(clustering=stage(32, 0.4, sampler=sampler), widths=(16,))},
    "IA-SSD": lambda sampler: {
        "head": IASSDHeadConfig(
            pooling=PoolingConfig(radius=0.5, neighbours=8, widths=(16,), more_scales=WIDER),
            widths=(16,),
            count=32,
            sampler=sampler,
        ),
        "assigner": InBoxAssignerConfig(),
        "vote_loss": ContextualCentroidLossConfig(),
    },
}


def test_every_sampler_takes_part():
    assert len(SAMPLERS) == 6


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_it_takes_a_step_that_reaches_every_parameter_then_saves_and_reloads(backbone, sampler, head, tmp_path):
    parts = {"backbone": BACKBONES[backbone](sampler), "voting.count": 64, "voting.sampler": sampler}
    every_box = {"postprocessing.min_confidence": 0, "postprocessing.min_points": 0}  # They are still random.
    detector = tiny_model().replace(parts | HEADS[head](sampler) | every_box).build()
    batch = Batches(scenes(), TASK, detector.preprocessing, Augmentation(), 4, seed=0)[0]
    terms = StepRunner(detector, Schedule(), Fabric(accelerator="cpu")).step(batch, step=0)
    assert torch.stack(list(terms.values())).isfinite().all()
    assert ("sampling" in terms) == isinstance(sampler, samplers.ClassAwareSamplerConfig)
    assert [name for name, each in detector.named_parameters() if each.grad is None or not each.grad.any()] == []

    detector.save(tmp_path / "model.safetensors")
    found, again = (each.predict(scenes()[0].scan) for each in (detector, davnet.load(tmp_path / "model.safetensors")))
    assert len(found) > 0
    assert np.array_equal(found.boxes, again.boxes)
    assert np.array_equal(found.scores, again.scores)
