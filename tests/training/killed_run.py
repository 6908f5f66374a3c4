"""A run that SIGKILL ends. As a program it takes: folder, threads, the moment's kind and its step."""

import os
import signal
import sys
from pathlib import Path

import torch

from davnet.samplers import Sampler, SamplerConfig, Selection
from davnet.training.checkpoint import Checkpoint
from davnet.training.step import StepRunner
from tests.tiny import tiny_recipe
from tests.training.runs import train


class Shuffler(Sampler):
    """Draws from torch's generator, which a resumed run must therefore repeat."""

    def forward(self, points, count):
        return Selection(torch.rand(points.source.shape).argsort(dim=1)[:, :count])


class ShufflerConfig(SamplerConfig):
    @classmethod
    def type_name(cls):
        return "Shuffler"

    def build(self, channels, task):
        return Shuffler()


def run(out):
    recipe = tiny_recipe(steps=35).replace(
        {"model.backbone.stages.0.sampler": ShufflerConfig(), "schedule.optimiser.type": "MuonConfig"}
    )
    return train(out, recipe, resume=True, checkpoint_seconds=0)


def die_while_saving(fatal_step):
    save = Checkpoint.save

    def die_half_way(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

    def save_or_die(self, path):
        if self.step == fatal_step:
            os.fsync = die_half_way
        save(self, path)

    Checkpoint.save = save_or_die


def die_while_learning(fatal_step):
    learn = StepRunner.step

    def learn_or_die(self, batch, step):
        if step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return learn(self, batch, step)

    StepRunner.step = learn_or_die


if __name__ == "__main__":
    folder, threads, moment, step = sys.argv[1:]
    torch.set_num_threads(int(threads))
    {"saving": die_while_saving, "learning": die_while_learning}[moment](int(step))
    run(Path(folder))
