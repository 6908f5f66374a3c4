"""The network that joins a detector's parts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from davnet.backbones import Backbone
from davnet.data.transforms.preprocessing import Preprocessing
from davnet.errors import DavnetError
from davnet.files import PathLike, as_path
from davnet.heads import DAR, BaseHead, Refinement, Voting
from davnet.heads.dar import Spread
from davnet.inference.postprocessing import Postprocessing
from davnet.inference.predicting import predict
from davnet.losses import Assigner, VoteLoss
from davnet.models.model_file import write_model_file
from davnet.samplers import sampling_losses
from davnet.structures import LossTerms, PointSet, Proposals, SamplingStep, Targets, Votes
from davnet.structures.detections import Detections
from davnet.structures.scan_format import Axis, Unit
from davnet.structures.scene import Scan

if TYPE_CHECKING:
    from davnet.models.config import DetectorConfig


@dataclass(frozen=True)
class DetectorOutput:
    """What each stage made of a batch, in training and in evaluation alike."""

    points: PointSet
    seeds: PointSet
    votes: Votes | None
    head: Any
    """The head's own output type."""
    proposals: Proposals
    """All of the first stage's."""
    kept: Tensor | None
    """(B, M): the indices of those that go on, if the head limits their number."""
    refinement: Refinement | None

    def sampling_steps(self) -> tuple[SamplingStep, ...]:
        """From the backbone's first to the head's."""
        steps = list(self.seeds.history)
        for step in (*(self.votes.seeds.history if self.votes else ()), *self.proposals.history):
            if not any(step is known for known in steps):
                steps.append(step)
        return tuple(steps)


class Detector(nn.Module):
    """Backbone, optional voting, head and optional refiner, with the parts that train them.

    It takes finished modules. Those that `DetectorConfig.build` gives it come with that ``config``, which `predict`
    and `save` need.
    """

    def __init__(
        self,
        backbone: Backbone,
        head: BaseHead[Any, Any],
        assigner: Assigner,
        *,
        voting: Voting | None = None,
        vote_loss: VoteLoss | None = None,
        refiner: DAR | None = None,
        config: "DetectorConfig | None" = None,
    ) -> None:
        super().__init__()
        if vote_loss is not None and voting is None:
            raise ValueError("vote_loss needs voting")
        # A checkpoint's optimiser state follows this order.
        self.backbone = backbone
        self.voting = voting
        self.head = head
        self.refiner = refiner
        self.vote_loss = vote_loss
        self.assigner = assigner
        self._config = config
        self._preprocessing = None if config is None else config.preprocessing.build(config.task)

    @property
    def config(self) -> "DetectorConfig":
        """What it was built from."""
        return _required(self._config)

    @property
    def preprocessing(self) -> Preprocessing:
        """Turns a scan into the points that `forward` takes."""
        return _required(self._preprocessing)

    @property
    def device(self) -> torch.device:
        """That of its weights."""
        return next(self.parameters()).device

    @property
    def static_shapes(self) -> bool:
        """Whether every shape in a training step follows from the batch's, as compiling and CUDA graphs need."""
        return all(getattr(part, "static_shapes", True) for part in self.modules() if part is not self)

    def forward(self, points: Tensor, *, auxiliary: bool = True, farthest: Tensor | None = None) -> DetectorOutput:
        """Run on ``points`` (B, N, 3 + C). ``auxiliary=False`` skips the parts that only serve training.

        ``farthest`` is as in `PointSet.from_input`.
        """
        self._check_input(points)
        cloud = PointSet.from_input(points, farthest)
        seeds = self.backbone(cloud)
        if seeds.features.shape[-1] != self.backbone.out_channels:
            raise ValueError(
                f"{type(self.backbone).__name__}.out_channels is {self.backbone.out_channels}, but its seeds have "
                f"features of shape {tuple(seeds.features.shape)}"
            )
        votes = None if self.voting is None else self.voting(seeds)
        head = self.head(self.head.read(seeds, votes))
        proposals, kept, refinement = self.head.decode(head), None, None
        if self.head.most_proposals is not None:
            best_first = proposals.confidence.detach().argsort(dim=1, descending=True, stable=True)
            kept = best_first[:, : self.head.most_proposals]
        if self.refiner is not None and (auxiliary or not self.refiner.auxiliary):
            refinement = self.refiner(seeds, proposals if kept is None else proposals.take(kept), cloud)
        return DetectorOutput(cloud, seeds, votes, head, proposals, kept, refinement)

    def infer(self, points: Tensor) -> DetectorOutput:
        """As `forward` in evaluation mode, whichever mode the detector is in, and without gradients."""
        network = _in_eval_mode(self) if any(each.training for each in self.modules()) else self
        with torch.inference_mode():
            output: DetectorOutput = network(points.to(self.device), auxiliary=False)
        return output

    def loss(self, output: DetectorOutput, targets: Targets) -> LossTerms:
        """Every part's weighted terms, whose sum training minimises. Those that two parts name alike are added."""
        assignment, parts = self.assigner(output.proposals, targets), []
        if self.vote_loss is not None:
            parts.append(self.vote_loss(output.votes, output.points, targets))
        parts.append(self.head.loss(output.head, assignment, targets))
        parts += sampling_losses(self, output.sampling_steps(), targets)
        if self.refiner is not None and output.refinement is not None:
            refined = assignment if output.kept is None else assignment.take(output.kept)
            parts.append(self.refiner.loss(output.refinement, refined, targets))
        terms: LossTerms = {}
        for part in parts:
            for name, term in part.items():
                terms[name] = terms[name] + term if name in terms else term
        return terms

    def decode(self, output: DetectorOutput) -> Proposals:
        """The last stage's boxes, before NMS."""
        if self.refiner is None or self.refiner.auxiliary or output.refinement is None:
            return output.proposals if output.kept is None else output.proposals.take(output.kept)
        return self.refiner.decode(output.refinement)

    def spread(self, output: DetectorOutput) -> Spread | None:
        """The distributions behind the boxes of `decode`, if there are any."""
        if self.refiner is None or self.refiner.auxiliary or output.refinement is None:
            return None
        return self.refiner.spread(output.refinement)

    def predict(
        self,
        scan: Scan,
        *,
        unit: Unit | None = None,
        up: Axis | None = None,
        columns: str | int | None = None,
        min_score: float = 0.0,
        tile: bool = True,
        postprocessing: Postprocessing | None = None,
        seed: int = 0,
    ) -> Detections:
        """The objects in ``scan``, an array or a file, in its own frame and unit, that score at least ``min_score``.

        ``unit``, ``up`` and ``columns`` are those of `ScanFormat`, and default to the training files'. A scan far wider
        than the training scenes is cut into tiles, unless ``tile`` is false. ``seed`` fixes which points are drawn.
        """
        return predict(self, scan, unit, up, columns, tile, postprocessing, seed).above(min_score)

    def save(self, path: PathLike) -> None:
        """Write config and weights to one safetensors file, for `davnet.load`."""
        write_model_file(as_path(path), self.config, self.state_dict())

    def _check_input(self, points: object) -> None:
        if not isinstance(points, Tensor):
            raise TypeError(
                f"calling a detector takes a batch of drawn points as a tensor, got {type(points).__name__}; to find "
                "the objects in a scan, write detector.predict(scan)"
            )
        width = 3 + self._preprocessing.channels if self._preprocessing else None
        if points.dim() != 3 or points.shape[2] != (width or points.shape[2]):
            raise ValueError(
                f"points must have shape (B, N, {width or '3 + C'}), got {tuple(points.shape)}; to find the objects in "
                "a scan, write detector.predict(scan)"
            )


def _required[Value](value: Value | None) -> Value:
    if value is None:
        raise DavnetError(
            "this detector was put together from modules, so it knows neither its classes nor how to draw a scan's "
            "points; to predict and save, build it with a DetectorConfig"
        )
    return value


def _in_eval_mode[Module: nn.Module](module: Module) -> Module:
    """A copy that shares the weights. Switching the module's own mode would disturb other threads that use it."""
    twin = object.__new__(type(module))
    children = {name: None if child is None else _in_eval_mode(child) for name, child in module._modules.items()}
    vars(twin).update(vars(module), training=False, _modules=children, _compiled_call_impl=None)
    return twin
