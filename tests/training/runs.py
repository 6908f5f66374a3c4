"""Small runs, and what they leave behind."""

import json

import numpy as np
import torch

import davnet
from davnet import Scene
from davnet.data.transforms.preprocessing import MEASURED
from davnet.training.step import StepRunner
from tests.tiny import TASK, tiny_recipe

UNMEASURED = {f"model.preprocessing.{name}": None for name in ("scene_width", *MEASURED)}


def scenes(count=5):
    """A chair and a table. Their points lie near their centres, so a few steps learn to find them."""
    rng = np.random.default_rng(0)
    sizes = np.array([each.size for each in TASK.classes])
    made = []
    for i in range(count):
        centres = np.column_stack([rng.uniform(-0.3, 0.3, (2, 2)) + np.array([[-1, 0], [1, 0]]), sizes[:, 2] / 2])
        blocks = centres[:, None] + sizes[:, None] * rng.uniform(-0.2, 0.2, (2, 200, 3))
        made.append(Scene(np.vstack(blocks), np.hstack([centres, sizes]), TASK.names, f"room{i}"))
    return made


VAL = scenes(6)[5:]


class At(davnet.Callback):
    """Calls ``act`` with the state after one step."""

    def __init__(self, step, act):
        self.step, self.act = step, act

    def on_step_end(self, state):
        if state.step == self.step:
            self.act(state)


def crash(_):
    raise ZeroDivisionError


def train(out, recipe=None, data=None, **options):
    return davnet.train(recipe or tiny_recipe(), data or scenes(), out, progress=False, **options)


def after_each_step(monkeypatch, act):
    """``act`` gets the runner and the number of steps done."""
    learn = StepRunner.step

    def learn_and_act(self, batch, step):
        values = learn(self, batch, step)
        act(self, step + 1)
        return values

    monkeypatch.setattr(StepRunner, "step", learn_and_act)


def logged(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def files(out):
    return {path: path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}


def same_weights(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
