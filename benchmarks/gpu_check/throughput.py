"""The published models against a classic VoteNet, on simulated rooms that are already in memory."""

import sys
from functools import partial

import torch
from lightning_fabric import Fabric

import davnet
from benchmarks.classic_votenet import make_classic
from benchmarks.gpu_check.machine import DEVICE, NAME, ON_GPU, kernels_in, milliseconds
from davnet.data.loading.batches import Batches
from davnet.inference.pipeline import detect
from davnet.inference.preparing import prepare as prepare_scan
from davnet.training.step import Execution, StepRunner

BATCH_SIZE = 8 if ON_GPU else 1
GOALS = {"votenet-sunrgbd": 3, "davnet-sunrgbd": 2.5}
EAGER = Execution(precision="float32", cuda_graphs=False)
_SMALL = {
    "model.preprocessing.points": 256,
    "model.head.clustering.count": 16,
    **{f"model.backbone.stages.{i}.count": 128 >> i for i in range(4)},
}


def prepare(name, classic):
    rooms = davnet.data.simulate_rooms(BATCH_SIZE)
    recipe = davnet.recipes.get(name, rooms).replace({} if ON_GPU else _SMALL)
    torch.manual_seed(0)
    detector = recipe.model.build()
    batch = Batches(rooms, recipe.model.task, detector.preprocessing, recipe.augmentation, BATCH_SIZE, seed=0)[0]
    return recipe, make_classic(detector) if classic else detector, batch.pin_memory() if ON_GPU else batch


def training_step(name, execution=None, classic=False):
    recipe, detector, batch = prepare(name, classic)
    fabric = Fabric(accelerator=DEVICE.type, devices=1)
    return partial(StepRunner(detector, recipe.schedule, fabric, EAGER if classic else execution).step, batch, step=0)


def detection(name, classic=False):
    """From one scan's drawn points to its boxes, both on the host."""
    detector, scan = _ready_to_predict(name, classic)
    return partial(detect, detector, [prepare_scan(scan, detector.preprocessing)])


def prediction(name, classic=False):
    """With the checks, the cleaning and the drawing of points."""
    detector, scan = _ready_to_predict(name, classic)
    return partial(detector.predict, scan)


def _ready_to_predict(name, classic):
    scan = davnet.data.read_points(davnet.data.simulate_rooms(1)[0].scan)
    return prepare(name, classic)[1].to(DEVICE).eval(), scan


def measure(title, work, baseline=None):
    taken = milliseconds(work)
    print(f"  {title}: {taken:.2f} ms, {(baseline or taken) / taken:.2f}x, {kernels_in(work)} kernels")
    return taken


def compare(kind, **variants):
    print(f"{kind.__name__} on {NAME}")
    baseline = measure("classic VoteNet", kind("votenet-sunrgbd", classic=True))
    for name, goal in GOALS.items():
        measure(f"{name} (goal {goal}x)", kind(name), baseline)
    for title, execution in variants.items():
        measure(f"davnet-sunrgbd, {title}", kind("davnet-sunrgbd", execution), baseline)


if __name__ == "__main__":
    if sys.argv[1:] == ["warm"]:
        training_step("davnet-sunrgbd", Execution(compile=True))()
    elif sys.argv[1:] == ["compiled"]:
        compare(training_step, compiled=Execution(compile=True))
    else:
        compare(training_step, float32=Execution(precision="float32"), eager=Execution(cuda_graphs=False))
        compare(detection)
        compare(prediction)
