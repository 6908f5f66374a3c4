"""The detector, which joins the components, and its builder."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import field_validator, model_validator
from torch import Tensor, nn

from davnet.backbones import BackboneConfig, PointNet2Config
from davnet.config import Config
from davnet.data import read_points
from davnet.data.scans import format_of, states_unit
from davnet.data.splits.splitting import SplitRecord
from davnet.data.transforms.preprocessing import PreprocessingConfig
from davnet.devices import choose_device
from davnet.files import PathLike, as_path, reading
from davnet.heads import DARConfig, HeadConfig, Refinement, VoteNetHeadConfig, VotingConfig
from davnet.heads.dar import Spread
from davnet.inference.pipeline import detect
from davnet.inference.plausibility import check_reading
from davnet.inference.postprocessing import Postprocessing
from davnet.inference.preparing import prepare
from davnet.losses import AssignerConfig, DistanceAssignerConfig, NearestCentreLossConfig, VoteLossConfig
from davnet.models.model_file import SizeLimit, read_model_file, write_model_file
from davnet.structures import LossTerms, PointSet, Proposals, SamplingStep, Targets, Votes
from davnet.structures.scan_format import STANDARD, Axis, ScanFormat, Unit
from davnet.structures.scene import Detections, Scan
from davnet.structures.task import Task


class DetectorConfig(Config):
    """Everything that defines a detector but its weights. The defaults are VoteNet; a ``refiner`` makes DAVNet."""

    task: Task
    preprocessing: PreprocessingConfig = PreprocessingConfig()
    backbone: BackboneConfig = PointNet2Config()
    voting: VotingConfig = VotingConfig()
    vote_loss: VoteLossConfig = NearestCentreLossConfig()
    head: HeadConfig = VoteNetHeadConfig()
    assigner: AssignerConfig = DistanceAssignerConfig()
    refiner: DARConfig | None = None
    postprocessing: Postprocessing = Postprocessing()
    """What `Detector.predict` uses."""
    protocol: Postprocessing | None = None
    """What scoring uses in its place, where a benchmark prescribes it."""
    scan_format: ScanFormat = STANDARD
    """That of the training files, and so the default for files and arrays to come."""
    split: SplitRecord | None = None
    """How training divided the data, if that had no split."""

    def build(self) -> "Detector":
        return Detector(self)

    @field_validator("scan_format")
    @classmethod
    def _only_a_default(cls, scan_format: ScanFormat) -> ScanFormat:
        return scan_format.as_default()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        part = "backbone"
        try:
            self.backbone.check_channels(self.preprocessing.build(self.task).channels)
            seeds = self.backbone.seed_count(self.preprocessing.points)
            part = "voting"
            votes = self.voting.kept_of(seeds, "seeds")
            part = "head"
            self.head.check_votes(votes)
        except ValueError as error:
            raise ValueError(f"{part}.{error}") from None
        return self


@dataclass(frozen=True)
class DetectorOutput:
    points: PointSet
    votes: Votes
    head: Any
    """The head's own output type."""
    proposals: Proposals
    """The first stage's."""
    refinement: Refinement | None

    def sampling_steps(self) -> tuple[SamplingStep, ...]:
        """From the backbone's first to the head's, if the head passed its history on."""
        return self.proposals.history or self.votes.seeds.history


class Detector(nn.Module):
    """Backbone, voting, proposal head and optional refinement. It keeps its config in order to save itself."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        task = config.task
        self.preprocessing = config.preprocessing.build(task)
        self.backbone = config.backbone.build(self.preprocessing.channels, task)
        self.voting = config.voting.build(self.backbone.out_channels, task)
        self.head = config.head.build(self.voting.out_channels, task)
        channels = self.backbone.out_channels, self.head.out_channels
        self.refiner = config.refiner.build(*channels, task) if config.refiner else None
        self.vote_loss = config.vote_loss.build(task)
        self.assigner = config.assigner.build(task)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, points: Tensor, *, auxiliary: bool = True, farthest: Tensor | None = None) -> DetectorOutput:
        """Run on ``points`` (B, N, 3 + C). ``auxiliary=False`` skips the parts that only serve training.

        ``farthest`` is as in `PointSet`.
        """
        width = 3 + self.preprocessing.channels
        if points.dim() != 3 or points.shape[2] != width:
            raise ValueError(f"points must have shape (B, N, {width}), got {tuple(points.shape)}")
        cloud = PointSet.from_input(points, farthest)
        seeds = self.backbone(cloud)
        votes = self.voting(seeds)
        head = self.head(votes)
        proposals = self.head.decode(head)
        refinement = None
        if self.refiner is not None and (auxiliary or not self.refiner.auxiliary):
            refinement = self.refiner(seeds, proposals, cloud)
        return DetectorOutput(cloud, votes, head, proposals, refinement)

    def infer(self, points: Tensor) -> DetectorOutput:
        """As `forward` in evaluation mode, whichever mode the detector is in, and without gradients."""
        network = _in_eval_mode(self) if any(each.training for each in self.modules()) else self
        with torch.inference_mode():
            output: DetectorOutput = network(points.to(self.device), auxiliary=False)
        return output

    def loss(self, output: DetectorOutput, targets: Targets) -> LossTerms:
        """The terms of Eq. 6 and 7. Those that two parts name alike are added."""
        assignment = self.assigner(output.proposals, targets)
        parts = [self.vote_loss(output.votes, output.points, targets), self.head.loss(output.head, assignment, targets)]
        parts += [step.loss(targets) for step in output.sampling_steps()]
        if self.refiner is not None and output.refinement is not None:
            parts.append(self.refiner.loss(output.refinement, assignment, targets))
        terms: LossTerms = {}
        for part in parts:
            for name, term in part.items():
                terms[name] = terms[name] + term if name in terms else term
        return terms

    def decode(self, output: DetectorOutput) -> Proposals:
        """The last stage's boxes, before NMS."""
        if self.refiner is None or self.refiner.auxiliary or output.refinement is None:
            return output.proposals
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
        tile: bool = True,
        postprocessing: Postprocessing | None = None,
        seed: int = 0,
    ) -> Detections:
        """The objects in ``scan``, an array or a file, in its own frame and unit.

        ``unit``, ``up`` and ``columns`` are those of `ScanFormat`, and default to the training files'. A scan far wider
        than the training scenes is cut into tiles, unless ``tile`` is false. ``seed`` fixes which points are drawn.
        """
        scan_format = format_of(scan, self.config.scan_format, unit=unit, up=up, columns=columns)
        cloud = read_points(scan, scan_format, self.preprocessing.features)
        check_reading(self, cloud, scan_format, unit_stated=bool(unit) or states_unit(scan), up_stated=bool(up))
        (result,) = detect(self, [prepare(cloud, self.preprocessing, seed, tile)], postprocessing)
        return scan_format.their_detections(result.found)

    def save(self, path: PathLike) -> None:
        """Write config and weights to one safetensors file, for `davnet.load`."""
        write_model_file(as_path(path), self.config, self.state_dict())


def load(path: PathLike, device: str | torch.device = "cpu") -> Detector:
    """The detector in a model file, ready to predict. Import your own components first, if it has any.

    ``device`` is ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there is one.
    """
    path = as_path(path)
    config, weights = read_model_file(path, DetectorConfig)
    with reading(path, "the detector that its config describes"):
        with SizeLimit(weights), torch.random.fork_rng(devices=[]):
            detector = config.build().float()
        detector.load_state_dict(weights)
    return detector.to(choose_device(device)).eval()


def _in_eval_mode[Module: nn.Module](module: Module) -> Module:
    """A copy that shares the weights. Switching the module's own mode would disturb other threads that use it."""
    twin = object.__new__(type(module))
    children = {name: None if child is None else _in_eval_mode(child) for name, child in module._modules.items()}
    vars(twin).update(vars(module), training=False, _modules=children, _compiled_call_impl=None)
    return twin
