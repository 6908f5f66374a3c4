"""Trains on two CPU ranks, and saves what each ends with. Rank 1 only ever gets scenes without boxes."""

import itertools
import os
import sys
from pathlib import Path

import torch
from lightning_fabric.loggers import CSVLogger

import davnet
from davnet import Scene
from davnet.data.loading.batches import Batches
from davnet.metrics import Metric
from davnet.training import clock
from tests.tiny import tiny_recipe
from tests.training.runs import scenes


class Checksum(Metric):
    """Changes if a scene is dropped, repeated, or paired with another's detections."""

    def score(self, scenes, detections):
        pairs = zip(scenes, detections, strict=True)
        return {"checksum": sum(scene.boxes[0, 0] * abs(found.boxes).sum() for scene, found in pairs)}


class StopOnRankOne(davnet.Callback):
    def on_step_end(self, state):
        if (state.rank, state.step) == (1, 13):
            state.request_stop()


def main(out, devices=None):
    data = [scene if i % 2 == 0 else Scene(scene.scan * [1, 1, 0], id=scene.id) for i, scene in enumerate(scenes(6))]
    Batches.scenes_at = lambda self, step: [2 * step % 6, 2 * step % 6 + 1]
    options = {"device": "cpu", "devices": devices and int(devices), "progress": False}
    recipe = tiny_recipe().replace({"model.postprocessing.min_confidence": 0}, metric=Checksum())
    watching = {"callbacks": [StopOnRankOne(), davnet.KeepBest()], "loggers": [CSVLogger(out)], "val_every": 7}
    detector = davnet.train(
        recipe, data, out / "run", val=scenes(5), steps=99, checkpoint_seconds=0.2, **watching, **options
    )
    if devices:  # One launcher is enough for this. The ranks' clocks disagree, and the first one's slows down.
        rank, ticks = int(os.environ["LOCAL_RANK"]), itertools.count()
        clock.now = lambda: (next(ticks) / 15) ** 2 if rank == 0 else 1000 * next(ticks)
        timed = davnet.train(tiny_recipe(), data, out / "timed", minutes=0.25, **options)
        torch.save(dict(timed.named_parameters()), out / f"timed{rank}.pt")
    try:
        davnet.train(tiny_recipe(), data, out / "run", **options)
    except davnet.InputError as error:
        torch.save(
            {"weights": detector.state_dict(), "refusal": str(error)}, out / f"rank{os.environ['LOCAL_RANK']}.pt"
        )
    torch.distributed.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
