"""One scan's proposals on their way to being detections, from one pass or from many tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from davnet.data.transforms.preprocessing import Sample
from davnet.inference.postprocessing import Postprocessing
from davnet.structures.detections import Detections

if TYPE_CHECKING:
    from davnet.models import Detector, DetectorOutput


@dataclass(frozen=True)
class Candidates:
    """P proposals of one scan, screened but not yet through NMS."""

    boxes: Tensor
    """(P, 7), float64, in the frame of the points that were sampled."""
    confidence: Tensor
    """(P,); 0 for those that postprocessing has ruled out."""
    class_probabilities: Tensor
    """(P, classes)"""
    uncertainty: Tensor | None = None
    """(P, 7)"""

    @classmethod
    def of(cls, detector: "Detector", output: "DetectorOutput", origins: Tensor, rules: Postprocessing) -> list[Self]:
        """Each scene's screened proposals, moved by its row of ``origins`` (B, 3)."""
        found, spread = detector.decode(output), detector.spread(output)
        return [
            cls(
                found.boxes[i].double() + pad(origins[i], (0, 4)),
                rules.screen(found.boxes[i], found.confidence[i], output.points.xyz[i]),
                found.class_probabilities[i],
                None if spread is None else spread.uncertainty[i],
            )
            for i in range(len(origins))
        ]

    def rows_to_keep(self, sample: Sample) -> Tensor:
        """Indices of those that passed screening and, if ``sample`` is a tile, whose centre lies in it."""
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
        """Those of all the ``parts``, in order."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        fields: list[Any] = [each[0] if each[0] is None else torch.cat(each) for each in columns]
        return cls(*fields)

    def detections(self, rules: Postprocessing, classes: tuple[str, ...]) -> tuple[Detections, Tensor]:
        """Also the row that each came from."""
        rows, scores, labels = rules.rank(self.boxes, self.confidence, self.class_probabilities)
        spread = None if self.uncertainty is None else self.uncertainty[rows].double().numpy()
        return Detections(self.boxes[rows].numpy(), scores.double().numpy(), labels.numpy(), classes, spread), rows
