"""A user's subclasses, parts and torch idioms work as they would in any torch model, or fail saying why."""

import importlib
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch
from lightning_fabric.utilities import move_data_to_device
from torch import nn

import davnet
from davnet import DetectorConfig, ObjectClass, ops
from davnet.backbones import Backbone, BackboneConfig, SparseUNetConfig
from davnet.config import METRES
from davnet.data import Augmentation, PreprocessingConfig
from davnet.heads import DARConfig, DenseHeadConfig, VotingConfig
from davnet.heads.dar import Regressed, Regression, RegressionConfig
from davnet.layers import SetAbstraction, SharedMLP
from davnet.losses import DistanceAssigner, NearestPointsAssignerConfig, VoteLoss, VoteLossConfig
from davnet.recipes import Recipe, Schedule
from davnet.recipes.adapting import adapted
from davnet.samplers import ClassAwareSamplerConfig, FarthestPointSampler, FarthestPointSamplerConfig
from davnet.structures import PointSet, Targets
from davnet.training.checkpoint import Checkpoint
from tests.tiny import TASK, stage, tiny_model, tiny_recipe
from tests.training.runs import after_each_step, logged, same_weights, scenes, train

TRANSFORMER = Path(__file__).parents[2] / "examples" / "transformer_head.py"
TARGETS = Targets(torch.full((2, 1, 7), 0.5), torch.tensor([[0], [-1]]))


class FarVoting(VotingConfig):
    reach: float = 1.0

    def build(self, channels, task):
        return super().build(channels, task.replace(scale=self.reach))


class RepeatedDAR(DARConfig):
    def build(self, *arguments):
        refiner = super().build(*arguments)
        refiner.passes = 3
        return refiner


class MyDetectorConfig(DetectorConfig):
    note: str = ""


class SlowSchedule(Schedule):
    def learning_rate_at(self, step):
        return 0.00125


class MyAugmentation(Augmentation):
    note: str = ""


class PointBackbone(Backbone):
    def __init__(self, channels, count, sampler):
        super().__init__()
        self.out_channels, self.count, self.sampler = 16, count, sampler
        self.mlp = SharedMLP(channels + 3, [16])

    def forward(self, points):
        features = self.mlp(torch.cat([points.xyz, points.features], dim=-1))
        return self.sampler.keep(replace(points, features=features), self.count)


class PointBackboneConfig(BackboneConfig):
    margin: float = 0.5
    size: Annotated[float, METRES] = 0.5

    def build(self, channels, task):
        return PointBackbone(channels, 64, ClassAwareSamplerConfig(widths=(8,)).build(16, task))


class StayPut(VoteLoss):
    def forward(self, votes, points, targets):
        return {"stay": (votes.xyz - votes.seeds.xyz).square().mean()}


class StayPutConfig(VoteLossConfig):
    def build(self, task):
        return StayPut()


class LinearRegression(Regression):
    def __init__(self, channels, variables):
        super().__init__()
        self.output = nn.Linear(channels, variables)

    def forward(self, features):
        return Regressed(self.output(features))


class LinearRegressionConfig(RegressionConfig):
    def build(self, channels, variables):
        return LinearRegression(channels, variables)


def test_subclasses_of_any_config_are_used_saved_resumed_and_loaded_as_themselves(tmp_path, monkeypatch):
    example = runpy.run_path(str(TRANSFORMER), run_name="resumed_transformer")
    model = MyDetectorConfig(
        task=TASK,
        preprocessing=tiny_model().preprocessing,
        backbone=PointBackboneConfig(),
        voting=FarVoting(widths=(16,), reach=3),
        vote_loss=StayPutConfig(),
        head=example["TransformerHeadConfig"](width=16, queries=8, depth=1),
        assigner=example["SetMatcherConfig"](),
        refiner=RepeatedDAR(encoder=tiny_model().refiner.encoder, regression=LinearRegressionConfig()),
        note="mine",
    )
    schedule = SlowSchedule(batch_size=2, steps=12)
    recipe = Recipe(model=model, augmentation=MyAugmentation(note="too"), schedule=schedule)
    unbroken = train(tmp_path / "unbroken", recipe)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        after_each_step(patch, lambda _, done: 1 / (done - 11))
        train(tmp_path, recipe, checkpoint_seconds=0)
    stored = Checkpoint.load(tmp_path / "checkpoint.pt").recipe
    assert (stored.augmentation, stored.schedule) == (recipe.augmentation, schedule)
    assert same_weights(train(tmp_path, stored, resume=True), unbroken)
    assert logged(tmp_path)[-1]["learning_rate"] == 0.00125
    assert logged(tmp_path)[-1].keys() >= {"stay", "overlap", "refined_box", "sampling"}

    loaded = davnet.load(tmp_path / "model.safetensors")
    assert (loaded.config.note, loaded.voting.scale, loaded.refiner.passes) == ("mine", 3, 3)
    assert loaded.config.replace({"voting.reach": 2}).voting == FarVoting(widths=(16,), reach=2)


def test_a_stored_class_never_loads_as_its_namesake_in_another_module_unasked(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "exp2.py").write_text("from davnet.heads import VotingConfig\nclass Mine(VotingConfig): ...\n")
    (tmp_path / "exp1.py").write_text("from exp2 import Mine\n")
    stored = {**tiny_model().model_dump(), "voting": {"type": "exp1.Mine"}}
    try:
        moved = importlib.import_module("exp2").Mine
        with pytest.raises(ValueError, match=r"unknown type 'exp1\.Mine'.*import it into exp1"):
            DetectorConfig.model_validate(stored)
        importlib.import_module("exp1")
        assert type(DetectorConfig.model_validate(stored).voting) is moved
    finally:
        for name in ("exp1", "exp2"):
            sys.modules.pop(name, None)


MODELS = {
    "pointnet": tiny_model(),
    "sparse": tiny_model().replace(backbone=SparseUNetConfig(voxel_size=0.1, widths=(8, 8), blocks=1, seeds=64)),
}


@pytest.mark.parametrize("name", MODELS)
def test_sync_batch_norm_gives_the_same_results_and_every_norm_is_called(name):
    detector, points = MODELS[name].build(), torch.rand(2, 512, 4)
    expected, called = detector.infer(points).votes.xyz, set()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(detector)
    norms = {each for each in converted.modules() if isinstance(each, nn.SyncBatchNorm)}
    torch.testing.assert_close(converted.infer(points).votes.xyz, expected, rtol=1e-4, atol=1e-4)
    for norm in norms:
        norm.register_forward_hook(lambda module, *_: called.add(module))
    converted.eval()(points)
    assert called == norms


@pytest.mark.parametrize("part", ["mlp", "mlp.1", "mlp.1.linear", "mlp.1.norm"])
def test_a_hook_inside_a_fused_layer_is_called(part):
    detector, seen = tiny_model().build(), []
    detector.backbone.stages[0].pooling.get_submodule(part).register_forward_hook(lambda *each: seen.append(each[2]))
    detector(torch.rand(2, 512, 4))
    assert [each.numel() for each in seen] == [2 * 128 * 8 * 16]


def test_update_bn_averages_the_batches_statistics():
    detector, batches = tiny_model().build(), [torch.rand(2, 512, 4), 3 * torch.rand(2, 512, 4)]
    norm, means = detector.backbone.stages[0].pooling.mlp[0].norm, []
    for loader in (batches[:1], batches[1:], batches):
        torch.optim.swa_utils.update_bn(loader, detector)
        means.append(norm.running_mean.clone())
    torch.testing.assert_close(means[2], (means[0] + means[1]) / 2)
    assert means[0].any()


def test_lightning_can_move_targets():
    assert move_data_to_device((torch.zeros(1), TARGETS), "meta")[1].boxes.is_meta


def test_seeds_that_were_moved_are_sampled_again():
    ordered = FarthestPointSampler().keep(PointSet.from_input(torch.rand(1, 99, 3)), 50)
    moved = replace(ordered, xyz=torch.rand(1, 50, 3))
    assert torch.equal(FarthestPointSampler()(moved, 9).indices, ops.farthest_point_sample(moved.xyz, 9))


def test_a_backbone_that_drops_its_samplers_history_is_told():
    detector = tiny_model().replace(backbone=PointBackboneConfig()).build()
    assert "sampling" in detector.loss(detector(torch.rand(2, 512, 4)), TARGETS)
    detector.backbone.register_forward_hook(lambda _, __, seeds: PointSet(seeds.xyz, seeds.features, seeds.source))
    with pytest.raises(ValueError, match=r"loss of backbone\.sampler did not reach"):
        detector.loss(detector(torch.rand(2, 512, 4)), TARGETS)


def test_a_backbone_that_misstates_its_channels_is_told():
    detector = tiny_model().build()
    detector.backbone.out_channels = 5
    with pytest.raises(ValueError, match=r"PointNet2\.out_channels is 5"):
        detector(torch.rand(2, 512, 4))


def test_only_fields_marked_as_metres_follow_the_objects_size():
    small = TASK.replace(classes=[ObjectClass(name=c.name, size=[side / 10 for side in c.size]) for c in TASK.classes])
    model = adapted(tiny_model().replace(backbone=PointBackboneConfig()), small)
    lengths = model.backbone.margin, model.backbone.size, model.head.clustering.radius, model.assigner.positive_within
    assert lengths == pytest.approx((0.5, 0.05, 0.04, 0.03))


type Length = Annotated[float, METRES]


def test_a_length_may_be_optional_aliased_or_one_of_several():
    class Lengths(VotingConfig):
        optional: Annotated[float, METRES] | None = 1
        pair: tuple[Length, ...] = (1, 2)
        listed: Annotated[list[float], METRES] = [4]  # noqa: RUF012

    assert Lengths().scaled(0.5) == Lengths(optional=0.5, pair=(0.5, 1), listed=[2])


def test_preprocessing_may_have_fields_of_its_own():
    class Mine(PreprocessingConfig):
        note: str = ""

    assert tiny_model().replace(preprocessing=Mine(points=256)).build().preprocessing.points == 256


def test_a_dataset_for_ones_own_loop_refuses_labels_of_other_classes():
    with pytest.raises(davnet.InputError, match=r"labels' are \['object'\]"):
        davnet.data.SceneDataset([(each.scan, each.boxes) for each in scenes()], TASK, PreprocessingConfig())


@pytest.mark.parametrize("voting", [None, VotingConfig(widths=(16,))], ids=["seeds", "votes"])
@pytest.mark.parametrize("head", [tiny_model().head, DenseHeadConfig(most_proposals=20)], ids=["VoteNet", "dense"])
def test_either_kind_of_head_works_with_voting_or_without(head, voting):
    detector = tiny_model().replace(head=head, voting=voting, assigner=NearestPointsAssignerConfig()).build()
    terms = detector.loss(detector(torch.rand(2, 512, 4)), TARGETS)
    sum(terms.values()).backward()
    assert ("vote" in terms) == (voting is not None)
    assert all(each.grad is not None for each in detector.parameters())


def test_a_detector_takes_finished_modules():
    pooling = stage(8, 1).build_pooling(1)
    backbone = davnet.backbones.PointNet2(
        [SetAbstraction(FarthestPointSamplerConfig().build(1, TASK), 40, pooling)], []
    )
    detector = davnet.Detector(backbone, davnet.heads.DenseHead(16, TASK.size_priors()), DistanceAssigner(1, 1))
    output = detector(torch.rand(2, 99, 4))
    assert (detector.decode(output).boxes.shape, detector.loss(output, TARGETS)["box"] > 0) == ((2, 40, 7), True)
    with pytest.raises(davnet.DavnetError, match="DetectorConfig"):
        detector.predict(np.zeros((9, 3)))


def test_the_usual_first_guesses_work_or_say_what_to_write():
    detector, scan = tiny_model().build(), scenes()[0].scan
    scores = detector.predict(scan).scores
    assert detector.predict(scan, min_score=scores[1]).scores.tolist() == scores[:2].tolist()
    for points in (scan, torch.tensor(scan)):
        with pytest.raises((TypeError, ValueError), match=r"detector\.predict\(scan\)"):
            detector(points)
    with pytest.raises(davnet.InputError, match=r"schedule\.lr.*learning_rate"):
        tiny_recipe().replace({"schedule.lr": 0.1})


def test_the_transformer_example_is_short_and_learns(tmp_path):
    assert len(TRANSFORMER.read_text().splitlines()) < 200
    model = runpy.run_path(str(TRANSFORMER), run_name="transformer_head")["model_for"](TASK)
    smaller = {"preprocessing.points": 256, "backbone.stages": [stage(64, 0.5)], "head.queries": 8, "head.width": 32}
    recipe = tiny_recipe().replace({"model": model.replace(smaller), "augmentation.rotation": 0})
    train(tmp_path, recipe, steps=100)
    assert davnet.evaluate(davnet.load(tmp_path / "model.safetensors"), scenes(8)[5:]).mean_ap(0.25) > 80
