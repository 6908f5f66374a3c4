"""Times prediction and a training step against the peer in peer_votenet.py."""

import itertools
from functools import partial

import torch
from lightning_fabric import Fabric

import davnet
from benchmarks.timing import KEEP_MEMORY, Race, measure
from davnet.data.loading.batches import Batches
from davnet.training.step import StepRunner

BATCH_SIZE = 8
GOALS = {"votenet-sunrgbd": 2.5, "davnet-sunrgbd": 2}


def read_scenes(data):
    return (davnet.data.read_dataset(data, "val") if data else davnet.data.simulate_rooms(BATCH_SIZE))[:BATCH_SIZE]


def our_prediction(name, data):
    torch.manual_seed(0)
    detector = davnet.recipes.get(name).model.build().eval()
    scan = davnet.data.read_points(read_scenes(data)[2].scan).xyz
    return partial(detector.predict, scan, postprocessing=detector.config.protocol)


def our_step(name, data):
    torch.manual_seed(0)
    scenes = read_scenes(data)
    recipe = davnet.recipes.get(name, scenes)
    detector = recipe.model.build()
    batches = Batches(scenes, recipe.model.task, detector.preprocessing, recipe.augmentation, BATCH_SIZE, seed=0)
    runner, steps = StepRunner(detector, recipe.schedule, Fabric(accelerator="cpu")), itertools.count()
    return lambda: runner.step(batches[next(steps)], step=0)


def peer_prediction(data):
    from benchmarks import peer_votenet

    torch.manual_seed(0)
    return peer_votenet.predict(read_scenes(data)[2])


def peer_step(data):
    from benchmarks import peer_votenet

    torch.manual_seed(0)
    return peer_votenet.train_step(read_scenes(data))


def races(data):
    for work, ours, peer, repeats in (
        ("predict", our_prediction, peer_prediction, 25),
        ("training step", our_step, peer_step, 3),
    ):
        theirs = [measure(partial(peer, data), repeats, environment) for environment in ({}, KEEP_MEMORY)]
        for name, goal in GOALS.items():
            cost = measure(partial(ours, name, data), 2 * repeats)
            yield Race(f"{name}, {work}", "peer VoteNet", 1000 * min(theirs).seconds, 1000 * cost.seconds, goal)
            if ours is our_step:
                least = min(each.peak_mib for each in theirs)
                yield Race(f"{name}, its peak memory", "peer VoteNet", least, cost.peak_mib, 3, "MiB")
