"""Scores a model on scans with each of a sensor's usual faults, and times the cleaning.

python -m benchmarks.robustness MODEL --data tabletop
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import rich
from rich.table import Table

import davnet
from benchmarks.faults import FAULTS
from davnet.metrics import indoor_scores

AS_STATED = {"unit": "m", "up": "z"}
"""Stating them turns off the search for another unit or up axis."""


def mean_ap(detector, scenes, clouds, fault, draws, **options):
    """At IoU 0.25, over several draws of the fault and of the points. A scan that is refused has no detections."""
    scores = []
    for draw in range(draws):
        found = []
        for i, cloud in enumerate(clouds):
            xyz, restore = fault(cloud.xyz, detector.config.task.scale, np.random.default_rng([draw, i]))
            scan = replace(cloud, xyz=xyz) if len(xyz) == len(cloud) else xyz
            try:
                found.append(restore(detector.predict(scan, seed=draw, **options)))
            except davnet.InputError:
                found.append(detector.predict(xyz[:0]))
        scores.append(next(iter(indoor_scores(scenes, found).headline().values())))
    return np.mean(scores)


def without_cleaning(detector):
    """It still drops the rows at the origin, which is done as a scan is read."""
    off = {"preprocessing.storeys": False, "preprocessing.upright": False, "preprocessing.view": None}
    plain = detector.config.replace(off).build().eval()
    plain.load_state_dict(detector.state_dict())
    return plain


def predict_milliseconds(detector, plain, clouds):
    """With and without cleaning: the mean over the scans of the best of three times, taken in turns."""
    times = np.zeros((len(clouds), 3, 2))
    for scan, attempt, side in np.ndindex(times.shape):
        started = time.perf_counter()
        if side:
            plain.predict(clouds[scan], **AS_STATED)
        else:
            detector.predict(clouds[scan])
        times[scan, attempt, side] = time.perf_counter() - started
    return 1000 * times.min(axis=1).mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--split", default="val")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--only", default="", help="Leave out the faults whose names lack this text.")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*dropped")

    detector = davnet.load(arguments.model)
    plain = without_cleaning(detector)
    scenes = davnet.data.read_dataset(arguments.data, arguments.split, detector.config.scan_format)
    clouds = [davnet.data.read_points(scene.scan) for scene in scenes]
    table = Table("scans", "mAP@0.25", "without cleaning")
    for name, fault in FAULTS.items():
        if name == "clean" or arguments.only in name:
            cleaned = mean_ap(detector, scenes, clouds, fault, arguments.draws)
            as_they_are = mean_ap(plain, scenes, clouds, fault, arguments.draws if name == "clean" else 1, **AS_STATED)
            table.add_row(name, f"{cleaned:.1f}", f"{as_they_are:.1f}")
    with_cleaning, without = predict_milliseconds(detector, plain, clouds)
    table.caption = f"predict takes {with_cleaning:.1f} ms, or {without:.1f} ms without cleaning"
    rich.print(table)


if __name__ == "__main__":
    main()
