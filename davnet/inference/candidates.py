"""One scan's proposals on their way to being detections, from one pass or from many tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from davnet.data.preprocessing import Sample
from davnet.postprocessing import Postprocessing
from davnet.scene import Detections


@dataclass(frozen=True)
class Candidates:
    boxes: Tensor
    """(P, 7), float64, in the scan's frame."""
    confidence: Tensor
    """(P,); 0 for those that postprocessing has ruled out."""
    class_probabilities: Tensor
    """(P, classes)"""
    uncertainty: Tensor | None
    """(P, 7)"""

    def standing(self, sample: Sample) -> Tensor:
        """The rows of those that are not ruled out, and that the ``sample`` which they came from answers for."""
        keep = (self.confidence > 0) & (not sample.empty)
        if sample.area is not None:
            low, high = torch.from_numpy(sample.area).to(keep.device)
            keep &= ((low <= self.boxes[:, :2]) & (self.boxes[:, :2] <= high)).all(dim=1)
        return keep.nonzero()[:, 0]

    def __getitem__(self, rows: Tensor) -> Self:
        fields: list[Any] = [each if each is None else each[rows].cpu() for each in vars(self).values()]
        return type(self)(*fields)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        fields: list[Any] = [each[0] if each[0] is None else torch.cat(each) for each in columns]
        return cls(*fields)

    def detections(self, rules: Postprocessing, classes: tuple[str, ...]) -> tuple[Detections, Tensor]:
        """Also the row that each came from."""
        rows, scores, labels = rules.rank(self.boxes, self.confidence, self.class_probabilities)
        spread = None if self.uncertainty is None else self.uncertainty[rows].double().numpy()
        return Detections(self.boxes[rows].numpy(), scores.double().numpy(), labels.numpy(), classes, spread), rows
