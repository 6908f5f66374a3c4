"""Trains on two CPU ranks, and saves what each ends with. Rank 1 only ever gets scenes without boxes."""

import itertools
import os
import sys
from pathlib import Path

import torch

import davnet
from davnet import Scene
from davnet.data.loading.batches import Batches
from davnet.training import clock
from tests.tiny import tiny_recipe
from tests.training.runs import scenes


def main(out, devices=None):
    data = [scene if i % 2 == 0 else Scene(scene.scan * [1, 1, 0], id=scene.id) for i, scene in enumerate(scenes(6))]
    Batches.scenes_at = lambda self, step: [2 * step % 6, 2 * step % 6 + 1]
    options = {"device": "cpu", "devices": devices and int(devices), "progress": False}
    # With one scene on each rank, batch norm hides which rank has objects, so confidence cannot be learned.
    recipe = tiny_recipe().replace({"model.postprocessing.min_confidence": 0})
    detector = davnet.train(recipe, data, out / "run", val=scenes(5), steps=150, checkpoint_seconds=0.2, **options)
    # The ranks' clocks disagree, and the first one's slows down.
    rank, ticks = int(os.environ["LOCAL_RANK"]), itertools.count()
    clock.now = lambda: (next(ticks) / 30) ** 2 if rank == 0 else 1000 * next(ticks)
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
