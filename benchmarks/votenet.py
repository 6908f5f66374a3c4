"""Times prediction and a training step against the peer in peer_votenet.py."""

import argparse
import itertools
from functools import partial

import rich
import torch
from lightning_fabric import Fabric
from rich.table import Table

import davnet
from benchmarks.timing import KEEP_MEMORY, measure
from davnet.data.batches import Batches
from davnet.training.step import Learner

BATCH_SIZE = 8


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
    learner, steps = Learner(detector, recipe.schedule, Fabric(accelerator="cpu")), itertools.count()
    return lambda: learner.step(batches[next(steps)], step=0)


def peer_prediction(data):
    from benchmarks import peer_votenet

    torch.manual_seed(0)
    return peer_votenet.predict(read_scenes(data)[2])


def peer_step(data):
    from benchmarks import peer_votenet

    torch.manual_seed(0)
    return peer_votenet.train_step(read_scenes(data))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a data set whose val split gives the scans; simulated rooms without it")
    data = parser.parse_args().data
    table = Table("work", "model", "seconds", "peak MiB", "speed-up", title=f"{torch.get_num_threads()} threads")
    for work, ours, peer, repeats in (
        ("predict", our_prediction, peer_prediction, 15),
        ("training step", our_step, peer_step, 3),
    ):
        costs = {
            "peer VoteNet": measure(partial(peer, data), repeats),
            "peer VoteNet, tuned malloc": measure(partial(peer, data), repeats, KEEP_MEMORY),
        }
        baseline = min(costs.values()).seconds
        costs |= {name: measure(partial(ours, name, data), repeats) for name in ("votenet-sunrgbd", "davnet-sunrgbd")}
        for name, cost in costs.items():
            table.add_row(work, name, f"{cost.seconds:.3f}", f"{cost.peak_mib:.0f}", f"{baseline / cost.seconds:.2f}")
        table.add_section()
    rich.print(table)


if __name__ == "__main__":
    main()
