"""The published models against a classic VoteNet, on simulated rooms that are already in memory."""

import sys
from functools import partial

import torch
from lightning_fabric import Fabric

import davnet
from benchmarks.classic_votenet import make_classic
from benchmarks.gpu_check.machine import DEVICE, NAME, ON_GPU, milliseconds
from davnet.data.batches import Batches
from davnet.training.step import Execution, Learner

BATCH_SIZE = 8 if ON_GPU else 1
GOALS = {"votenet-sunrgbd": 3, "davnet-sunrgbd": 2}
COMPILED = Execution(precision="bf16", compile=True, cuda_graphs=True)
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
    learner = Learner(detector, recipe.schedule, Fabric(accelerator=DEVICE.type, devices=1), execution)
    return partial(learner.step, batch, step=0)


def inference(name, execution=None, classic=False):
    """From a batch of points to boxes, before NMS."""
    _, detector, batch = prepare(name, classic)
    detector, points = detector.to(DEVICE).eval(), batch.points.to(DEVICE)
    bf16 = execution is not None and execution.precision == "bf16"

    def work():
        with torch.inference_mode(), torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
            return detector.decode(detector(points))

    return work


def compare(kind, executions):
    baseline = milliseconds(kind("votenet-sunrgbd", classic=True))
    print(f"{kind.__name__}, batch of {BATCH_SIZE} on {NAME}: classic VoteNet {baseline:.1f} ms")
    for name, goal in reversed(GOALS.items()):
        for execution in executions:
            taken = milliseconds(kind(name, execution))
            verdict = f" (goal {goal}x)" if kind is training_step else ""
            rate = 1000 * BATCH_SIZE / taken
            print(f"  {name}, {execution}: {taken:.1f} ms, {rate:.0f} scenes/s, {baseline / taken:.2f}x{verdict}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["warm"]:
        training_step(sys.argv[2], COMPILED)()
    elif sys.argv[1:] == ["compiled"]:
        compare(training_step, [COMPILED])
    else:
        for each in (training_step, inference):
            compare(each, [Execution(), Execution(precision="bf16")])
