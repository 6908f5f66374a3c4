"""Composes a detector from a sparse backbone, IA-SSD's head, DAVNet's refinement and a sampler of its own."""

import sys

import rich

import davnet
from davnet import backbones, heads, layers, losses, samplers


class AboveFloorSampler(samplers.Sampler):
    """Keeps the points in their shuffled order, but those on the floor last."""

    def forward(self, points, count):
        height = points.xyz[..., 2] - points.xyz[..., 2].quantile(0.01, dim=1, keepdim=True)
        return samplers.Selection((height < 0.08).argsort(dim=1, stable=True)[:, :count])


class AboveFloorSamplerConfig(samplers.SamplerConfig):
    def build(self, channels, task):
        return AboveFloorSampler()


rooms, steps = davnet.data.simulate_rooms(220), int(sys.argv[1]) if sys.argv[1:] else 500
model = davnet.DetectorConfig(
    task=davnet.data.derive_task(rooms),
    preprocessing=davnet.data.PreprocessingConfig(points=4096),
    backbone=backbones.SparseUNetConfig(
        voxel_size=0.08, widths=(16, 32, 48), blocks=1, seeds=512, sampler=AboveFloorSamplerConfig(), out_channels=64
    ),
    voting=heads.VotingConfig(widths=(64,)),
    vote_loss=losses.ContextualCentroidLossConfig(),
    head=heads.IASSDHeadConfig(pooling=layers.PoolingConfig(radius=1, neighbours=16, widths=(64,)), count=64),
    refiner=heads.DARConfig(offsets_from="proposal"),
)
recipe = davnet.recipes.Recipe(model=model, schedule=davnet.recipes.Schedule(batch_size=4, learning_rate=0.005))
detector = davnet.train(recipe, rooms[20:], "runs/own-sampler", val=rooms[:20], steps=steps)
rich.print(davnet.sampling_recall(detector, rooms[:20]))
