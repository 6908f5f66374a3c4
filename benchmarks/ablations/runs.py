"""One training for each row and seed. A result is kept on disk, so that rows and reruns share it."""

import functools
import hashlib
import json
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

import davnet
from benchmarks.ablations.beliefs import measure_beliefs
from davnet.data import simulate_rooms
from davnet.files import write_json
from davnet.heads.dar import DistributionRegression

ROOMS, FEW_ROOMS = "simulated rooms", "thirty simulated rooms"
TRAIN_ROOMS, VAL_ROOMS = {ROOMS: 1200, FEW_ROOMS: 30}, 200


@functools.cache
def scenes_of(data):
    if data in TRAIN_ROOMS:
        return simulate_rooms(TRAIN_ROOMS[data], seed=100), simulate_rooms(VAL_ROOMS, seed=101)
    return tuple(davnet.data.read_dataset(data, split) for split in ("train", "val"))


@dataclass(frozen=True)
class Run:
    data: str
    recipe: davnet.recipes.Recipe

    def key(self):
        return hashlib.sha256((Path(self.data).name + self.recipe.model_dump_json()).encode()).hexdigest()[:16]

    def result(self, folder):
        """The scores of each stage's output, the seconds of training, and a full DAVNet's beliefs."""
        path = Path(folder) / f"{self.key()}.json"
        if not path.exists():
            write_json(path, self._measure())
        return json.loads(path.read_bytes())

    def _measure(self):
        torch.set_num_threads(1)
        train, val = scenes_of(self.data)
        with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
            started = time.monotonic()
            detector = davnet.train(self.recipe, train, out, device="cpu", progress=False, check=False)
        result = {"seconds": time.monotonic() - started, "last": davnet.evaluate(detector, val).headline()}
        if refiner := detector.refiner:
            if self.data == ROOMS and refiner.quality and isinstance(refiner.regression, DistributionRegression):
                result["beliefs"] = measure_beliefs(detector, val)
            refiner.auxiliary = True
            result["first"] = davnet.evaluate(detector, val).headline()
        return result
