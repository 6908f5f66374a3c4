"""From a batch of points to its candidates in one launch, on a GPU."""

import threading
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from davnet.inference.candidates import Candidates
from davnet.inference.postprocessing import Postprocessing
from davnet.ops.cuda.graphs import Replay, Tensors, is_built_in, settings_of

if TYPE_CHECKING:
    from davnet.models import Detector

_EAGER_CALLS = 3
"""Making a graph takes about as long as these, and a program that predicts one scan should not pay for it."""

_replays = WeakKeyDictionary["Detector", Replay]()
_one_at_a_time = threading.Lock()


def can_replay(detector: "Detector") -> bool:
    """Whether it is on a card, and sure to compute the same when its Python is skipped."""
    on_card = detector.device.type == "cuda" and not torch.is_autocast_enabled("cuda")
    return on_card and detector.backbone.static_shapes and is_built_in(detector)


def replayed_candidates(
    detector: "Detector", points: Tensor, origins: Tensor, rules: Postprocessing
) -> list[Candidates]:
    """As `Candidates.of` for the detector's output on ``points``, but on the CPU."""

    def find(inputs: Tensors) -> Tensors:
        scenes = [vars(each) for each in Candidates.of(detector, detector.infer(inputs["points"]), inputs["at"], rules)]
        return {name: torch.stack([each[name] for each in scenes]) for name, it in scenes[0].items() if it is not None}

    with _one_at_a_time, torch.inference_mode():
        replay = _replays.get(detector)
        if replay is None or replay.device != detector.device:
            replay = _replays[detector] = Replay("Prediction", detector.device, after=_EAGER_CALLS)
        outputs = replay(find, {"points": points, "at": origins}, (rules, settings_of(detector)))
        found = {name: each.cpu() for name, each in outputs.items()}
    return [Candidates(**{name: each[i] for name, each in found.items()}) for i in range(len(points))]
