import pytest
import torch
from torch.testing import assert_close

from davnet.heads import Voting
from tests.heads.handmade import random_points


@pytest.mark.parametrize("normalise", [False, True])
def test_a_vote_is_its_seed_plus_an_offset_and_a_feature_residual(normalise):
    voting, seeds = Voting(2, [8], normalise, scale=2.0), random_points(channels=2)
    voting.output.load_state_dict({"weight": torch.zeros(5, 8), "bias": torch.tensor([1.0, 2, 3, 4, 5])})
    votes = voting(seeds)
    features = seeds.features + torch.tensor([4, 5])
    assert_close(votes.xyz, seeds.xyz + torch.tensor([2, 4, 6]))
    assert_close(votes.features, features / features.norm(dim=-1, keepdim=True) if normalise else features)
