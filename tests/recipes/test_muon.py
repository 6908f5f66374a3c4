import pytest
import torch

from davnet.backbones import SparseUNetConfig
from davnet.recipes import MuonConfig
from davnet.recipes.muon import Muon, hidden_weights, orthogonalised
from tests.tiny import tiny_model, tiny_recipe
from tests.training.runs import train


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_it_keeps_the_singular_vectors_and_levels_the_values(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalised((left * torch.logspace(3, 2, 12) @ right)[None])[0] @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < values.diag().min() < values.diag().max() < 1.25


def test_its_steps_are_those_of_torchs_own_up_to_bfloat16():
    ours, theirs = (torch.nn.Parameter(torch.ones(16, 24)) for _ in range(2))
    optimisers = Muon([ours], 0.1, 0.1), torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn(16, 24)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=0.005, rtol=0)


def test_output_layers_and_those_that_read_coordinates_are_left_to_adam():
    detector = tiny_model().build()
    hidden = {
        name for name, each in detector.named_parameters() if any(each is matrix for matrix in hidden_weights(detector))
    }
    assert "voting.mlp.0.linear.weight" in hidden
    assert not hidden & {"voting.output.weight", "backbone.stages.0.pooling.mlp.0.linear.weight"}


def test_a_run_with_it_changes_every_parameter(tmp_path):
    before = tiny_model().build()
    after = train(tmp_path, tiny_recipe().replace({"schedule.optimiser.type": "MuonConfig"}), init=before)
    assert not any(torch.equal(*pair) for pair in zip(before.parameters(), after.parameters(), strict=True))


def test_it_trains_sparse_convolutions_too(tmp_path):
    backbone = SparseUNetConfig(voxel_size=0.1, widths=(16, 16), blocks=1, seeds=64, out_channels=16)
    recipe = tiny_recipe().replace({"model.backbone": backbone})
    before = recipe.model.build()
    slow, fast = (
        train(tmp_path / str(k), recipe.replace({"schedule.optimiser": MuonConfig(lr_scale=k)}), init=before, steps=1)
        for k in (1, 2)
    )
    kernels = [each for each in zip(*(d.parameters() for d in (before, slow, fast)), strict=True) if each[0].dim() == 5]
    moved = [(second - start).norm() / (first - start).norm() for start, first, second in kernels[1:]]
    assert len(moved) == 3  # The first reads bare coordinates, and is left out.
    torch.testing.assert_close(torch.stack(moved), torch.full((len(moved),), 2.0), atol=0.01, rtol=0)
