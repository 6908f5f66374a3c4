"""Trains a narrow IA-SSD on KITTI frames with each sampler in its last two stages, and prints what they keep."""

import argparse
import tempfile
import warnings

import davnet
from benchmarks.ablations.models import small_iassd
from davnet import samplers

SAMPLERS = {
    "random": samplers.RandomSamplerConfig(),
    "D-FPS": samplers.FarthestPointSamplerConfig(),
    "F-FPS": samplers.FeatureSamplerConfig(),
    "fusion": samplers.FusionSamplerConfig(),
    "class-aware": samplers.ClassAwareSamplerConfig(widths=(32,), margin=0.25, weight=0.5),
    "centroid-aware": samplers.CentroidAwareSamplerConfig(widths=(32,), margin=0.25, weight=0.5, soft_target=True),
}
NEED_NO_TRAINING = "random", "D-FPS"


def measure(name, data, steps):
    recipe = small_iassd(SAMPLERS[name])
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        steps = 1 if name in NEED_NO_TRAINING else steps
        detector = davnet.train(recipe, data, out, steps=steps, progress=False)
    return davnet.sampling_recall(detector, data, classes=["Car"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder in KITTI's layout, with train and val splits")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--only", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    options = parser.parse_args()
    print("Points: cars kept / points on cars, in percent")
    for name in options.only:
        stages = measure(name, options.data, options.steps).stages
        cells = (f"{each.points}: {each.objects_kept:.1f} / {each.on_objects:.1f}" for each in stages)
        print(name, *cells, sep=" | ", flush=True)
