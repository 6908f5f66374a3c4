"""The detector's builder."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from davnet.backbones import BackboneConfig, PointNet2Config
from davnet.config import Config
from davnet.data.splits.splitting import SplitRecord
from davnet.data.transforms.preprocessing import PreprocessingConfig
from davnet.heads import DARConfig, HeadConfig, VoteNetHeadConfig, VotingConfig
from davnet.inference.postprocessing import Postprocessing
from davnet.losses import AssignerConfig, DistanceAssignerConfig, NearestCentreLossConfig, VoteLossConfig
from davnet.models.detector import Detector
from davnet.structures.scan_format import STANDARD, ScanFormat
from davnet.structures.task import Task


class DetectorConfig(Config):
    """Everything that defines a detector but its weights. The defaults are VoteNet; a ``refiner`` makes DAVNet."""

    task: Task
    preprocessing: PreprocessingConfig = PreprocessingConfig()
    backbone: BackboneConfig = PointNet2Config()
    voting: VotingConfig | None = VotingConfig()
    """Without it, the head reads the backbone's seeds."""
    vote_loss: VoteLossConfig = NearestCentreLossConfig()
    """Unused without voting."""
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

    def build(self) -> Detector:
        """A detector with fresh weights."""
        return Detector(**self.build_parts(), config=self)

    def build_parts(self) -> dict[str, Any]:
        """The modules, by the names of `Detector`'s arguments. Each gets its channel count from the one before."""
        task = self.task
        backbone = self.backbone.build(self.preprocessing.build(task).channels, task)
        voting = self.voting.build(backbone.out_channels, task) if self.voting else None
        head = self.head.build((backbone if voting is None else voting).out_channels, task)
        return {
            "backbone": backbone,
            "voting": voting,
            "head": head,
            "refiner": self.refiner.build(backbone.out_channels, head.out_channels, task) if self.refiner else None,
            "vote_loss": self.vote_loss.build(task) if self.voting else None,
            "assigner": self.assigner.build(task),
        }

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
            votes = self.voting.kept_of(seeds, "seeds") if self.voting else seeds
            part = "head"
            self.head.check_votes(votes)
        except ValueError as error:
            raise ValueError(f"{part}.{error}") from None
        return self
