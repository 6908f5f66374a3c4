import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from davnet import ops
from davnet.heads import VoteNetHead, VoteNetOutput
from davnet.layers import BallPooling, SetAbstraction
from davnet.samplers import FarthestPointSampler
from davnet.structures import Votes
from tests.heads.handmade import all_positive, random_points, targets_of

PRIORS = torch.tensor([[1.0, 1.0, 1.0], [2.0, 4.0, 1.0]])
BOX = torch.tensor([[[1.0, 2.0, 3.0, 3.0, 2.0, 1.0, math.radians(90 + 22.5)]]])


def head(**settings):
    clustering = SetAbstraction(FarthestPointSampler(), 6, BallPooling(8, 0.3, 4, [8]))
    return VoteNetHead(clustering, [8], PRIORS, **{"heading_bins": 4} | settings)


def output_for_the_box():
    """Decodes to ``BOX``, with template 1 but class 0."""
    return VoteNetOutput(
        clusters=random_points(count=1, scenes=1),
        objectness_logits=torch.tensor([[[0.1, 0.9]]]).log(),
        centres=BOX[..., :3],
        heading_logits=torch.tensor([[[0.1, 0.7, 0.1, 0.1]]]).log(),
        heading_residuals=torch.tensor([9, 0.5, 9, 9]).view(1, 1, 4, 1),
        size_logits=torch.tensor([[[0.4, 0.6]]]).log(),
        size_residuals=torch.tensor([[[[9, 9, 9], [0.5, -0.5, 0]]]]),
        class_logits=torch.tensor([[[0.8, 0.2]]]).log(),
    )


def test_decoding_uses_the_likeliest_template_and_heading_bin():
    output = output_for_the_box()
    proposals = head().decode(output)
    assert_close(proposals.boxes, BOX)
    assert_close(proposals.confidence, torch.tensor([[0.9]]))
    assert_close(proposals.class_probabilities, torch.tensor([[[0.8, 0.2]]]))
    assert torch.equal(proposals.size_priors[0, 0], PRIORS[1])
    assert torch.equal(proposals.anchors, output.clusters.xyz)


def test_the_loss_has_the_published_terms_and_weights():
    wanted = BOX + torch.tensor([0.2, 0, 0, 0.6, 0, 0, math.radians(9)])
    terms = head().loss(output_for_the_box(), all_positive(wanted, label=1), targets_of(wanted[0]))
    expected = {
        "objectness": 0.5 * 0.8 * -math.log(0.9),
        "centre": 2 * 0.2**2,
        "heading_bin": 0.1 * -math.log(0.7),
        "heading_residual": 0.2**2 / 2,
        "size_template": 0.1 * -math.log(0.6),
        "size_residual": 0.3**2 / 2 / 3,
        "classification": 0.1 * -math.log(0.2),
    }
    assert {name: term.item() / 10 for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


def test_residuals_are_learned_at_the_true_bin_and_template_not_the_predicted_ones():
    mistaken = replace(output_for_the_box(), heading_logits=torch.eye(4)[None, :1], size_logits=torch.eye(2)[None, :1])
    terms = head().loss(mistaken, all_positive(BOX, label=1), targets_of(BOX[0]))
    assert terms["heading_residual"] + terms["size_residual"] < 1e-9


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("sample_seeds_in_eval", [True, False])
def test_clusters_sit_on_votes_chosen_by_seed_only_when_asked_and_evaluating(training, sample_seeds_in_eval):
    seeds = random_points()
    votes = Votes(seeds, torch.rand(2, 64, 3), seeds.features)
    clusters = head(sample_seeds_in_eval=sample_seeds_in_eval).train(training)(votes).clusters
    chosen = ops.farthest_point_sample(seeds.xyz if sample_seeds_in_eval and not training else votes.xyz, 6)
    assert torch.equal(clusters.xyz, votes.xyz[torch.arange(2)[:, None], chosen])
