"""From a batch to the network's inputs, on the training device."""

import torch

from davnet import ops
from davnet.data.loading.batches import Batch
from davnet.data.transforms.augmentation import BatchTransform
from davnet.models import Detector
from davnet.ops.cuda.graphs import Replay, Tensors
from davnet.structures import Targets


def targets_in(batch: Tensors) -> Targets:
    """The labels among a step's input tensors."""
    return Targets(batch["boxes"], batch["labels"], batch.get("instances"))


class InputPipeline:
    """Moves a batch to the detector's device, and augments it."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def __call__(self, batch: Batch) -> Tensors:
        """The ``points``, and the fields of `Targets`."""
        return self._augmented(batch.to(self.detector.device).tensors())

    def _augmented(self, batch: Tensors) -> Tensors:
        move = BatchTransform(batch["mirror"], batch["angle"], batch["scale"], batch.get("shift"))
        targets = vars(move.targets(targets_in(batch), self.detector.config.task.oriented))
        inputs = self.detector.preprocessing
        points = move.points(batch["points"], inputs.length_columns, inputs.vector_columns)
        return {"points": points} | {name: each for name, each in targets.items() if each is not None}


class OverlappedInputPipeline(InputPipeline):
    """Also finds the ``farthest`` points, and does it all on a stream of its own, beside the step before.

    That sampling takes a good part of a step's time, but only one multiprocessor for each scene.
    """

    def __init__(self, detector: Detector, farthest_count: int) -> None:
        super().__init__(detector)
        self.farthest_count = farthest_count
        self._stream = torch.cuda.Stream(detector.device, priority=-1)
        self._replay = Replay("Augmentation", detector.device)

    def __call__(self, batch: Batch) -> Tensors:
        with torch.cuda.stream(self._stream):
            inputs = {name: each.clone() for name, each in self._replay(self._sampled, batch.tensors()).items()}
        main = torch.cuda.current_stream(self._stream.device)
        main.wait_stream(self._stream)
        for each in inputs.values():
            each.record_stream(main)
        return inputs

    def _sampled(self, batch: Tensors) -> Tensors:
        inputs = self._augmented(batch)
        if self.farthest_count:
            inputs["farthest"] = ops.farthest_point_sample(inputs["points"][..., :3], self.farthest_count)
        return inputs
