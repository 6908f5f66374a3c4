"""A whole run, with its loader, checkpoints and scoring, and then the saved model on the CPU."""

import sys
import tempfile
import time
from pathlib import Path

import davnet
from benchmarks.gpu_check.machine import NAME, ON_GPU
from davnet.data.datasets import dataset_splits

STEPS = 1000 if ON_GPU else 5


def main(data=None):
    if data:
        train = davnet.data.read_dataset(data, "train")
        val = davnet.data.read_dataset(data, "val") if "val" in dataset_splits(data) else train
    else:
        rooms = davnet.data.simulate_rooms(450 if ON_GPU else 54)
        train, val = rooms[50:], rooms[:50]
    val = val[: 50 if ON_GPU else 2]
    recipe = davnet.recipes.auto(train, minutes=0.5, gpus=ON_GPU)
    recipe = recipe.replace({"augmentation.pasting": None})  # Too slow on a bare machine, without the C++ kernels.
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        detector = davnet.train(recipe, train, out, val=val, steps=STEPS)
        print(f"{STEPS} steps on {data or 'simulated rooms'} took {time.monotonic() - started:.0f} s on {NAME}.")
        reloaded = davnet.load(Path(out) / "model.safetensors")
    scores = [davnet.evaluate(each, val[:3]).mean_ap(0.25) for each in (detector, reloaded)]
    print("mAP@0.25 on the first scenes: {:.1f} where it trained, {:.1f} reloaded on the CPU".format(*scores))
    assert not davnet.ops.cuda.failures, davnet.ops.cuda.failures


if __name__ == "__main__":
    main(*sys.argv[1:])
