"""Trains a voting detector and a narrow TR3D, each with DAR and without, for the same minutes on one core.

python -m benchmarks.families --data tabletop --minutes 4
"""

import argparse
import tempfile
from pathlib import Path

import torch

import davnet
from davnet.training.log import read_log


def recipes(scenes, minutes):
    """All have the input, augmentation, schedule and NMS that `auto` chooses."""
    voting = davnet.recipes.auto(scenes, minutes)
    model = davnet.recipes.narrow_tr3d(voting.model.task, voting.model.preprocessing, refined=True)
    dense = voting.replace(model=model.replace(postprocessing=voting.model.postprocessing))
    return {
        "voting": voting.replace({"model.refiner": None}),
        "voting-dar": voting,
        "tr3d": dense.replace({"model.refiner": None}),
        "tr3d-dar": dense,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with train and val splits")
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    train, val = (davnet.data.read_dataset(options.data, split) for split in ("train", "val"))
    for name, recipe in recipes(train, options.minutes).items():
        with tempfile.TemporaryDirectory() as out:
            detector = davnet.train(recipe, train, out, seed=options.seed, device="cpu", progress=False, check=False)
            steps = read_log(Path(out) / "metrics.jsonl")[-1]["step"]
        scores = davnet.evaluate(detector, val)
        print(f"{name} | {steps} steps | mAP {scores.mean_ap(0.25):.1f} and {scores.mean_ap(0.5):.1f}", flush=True)


if __name__ == "__main__":
    main()
