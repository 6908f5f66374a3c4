import pytest
import torch
from pydantic import ValidationError

from davnet.samplers import CentroidAwareSamplerConfig, ClassAwareSamplerConfig, Selection, sampling_losses
from davnet.structures import PointSet
from tests.heads.handmade import cubes, targets_of
from tests.tiny import TASK, tiny_model


def offsets_of_kept_points(config):
    """After learning to find a unit cube, which holds an eighth of the points, from their distance to its centre."""
    xyz = 2 * torch.rand(2, 800, 3) - 1
    points = PointSet.from_input(torch.cat([xyz, xyz.abs()], dim=-1))
    sampler, targets = config.build(3, TASK), targets_of(*[cubes([[0, 0, 0]])] * 2)
    optimiser = torch.optim.Adam(sampler.parameters(), 0.03)
    for _ in range(80):
        optimiser.zero_grad()
        kept = sampler.keep(points, 20)
        sampling_losses(sampler, kept.history, targets)[-1]["sampling"].backward()
        optimiser.step()
    return kept.xyz.abs().amax(dim=-1)


def test_class_aware_sampling_learns_to_keep_points_on_objects():
    assert offsets_of_kept_points(ClassAwareSamplerConfig()).max() < 0.5


@pytest.mark.parametrize("soft_target", [False, True])
def test_centroid_aware_sampling_learns_to_keep_central_points(soft_target):
    # Drawn evenly from the cube, the mean would be 0.375.
    assert offsets_of_kept_points(CentroidAwareSamplerConfig(soft_target=soft_target)).mean() < 0.3


def test_points_without_features_are_refused_when_the_config_is_made():
    with pytest.raises(ValidationError, match=r"backbone\.stages\.0\.sampler needs features"):
        tiny_model().replace({"preprocessing.height": False, "backbone.stages.0.sampler": CentroidAwareSamplerConfig()})


def test_a_learned_sampler_of_clusters_sees_the_votes_outside_training_too():
    detector, seen = tiny_model().replace({"head.clustering.sampler": ClassAwareSamplerConfig()}).build(), []
    detector.head.clustering.sampler.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    assert detector.infer(torch.rand(1, 512, 4)).votes.features is seen[0].features


def test_instance_labels_say_which_points_are_on_objects():
    points, sampler = PointSet.from_input(torch.zeros(1, 2, 4)), ClassAwareSamplerConfig().build(1, TASK)
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    targets = targets_of(cubes([[0, 0, 0]]), instances=torch.tensor([[1, -1]]))
    sampler.loss(points, Selection(points.source, logits=logits), targets)["sampling"].backward()
    assert (logits.grad[0, :, 0] < 0).tolist() == [True, False]


@pytest.mark.parametrize("spread", [False, True])
def test_spread_picks_reach_small_doubtful_objects_and_skip_the_background(spread):
    # A large sure object at x = 0, a small doubtful one at x = 3, and background beyond.
    xyz = 0.1 * torch.rand(1, 300, 3)
    xyz[0, :, 0] += torch.cat([torch.zeros(200), torch.full((2,), 3), torch.linspace(5, 20, 98)])
    logits = torch.cat([torch.full((200,), 5.0), torch.full((2,), -1.0), torch.full((98,), -5.0)])
    sampler = ClassAwareSamplerConfig(spread=spread).build(1, TASK)
    sampler.output.register_forward_hook(lambda *_: logits[None, :, None])
    kept = sampler.keep(PointSet.from_input(torch.cat([xyz, xyz[..., :1]], dim=-1)), 20)
    assert set(kept.xyz[0, :, 0].long().tolist()) == ({0, 3} if spread else {0})
    assert len(kept.source.unique()) == 20
