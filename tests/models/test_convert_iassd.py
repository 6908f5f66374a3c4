"""On a checkpoint built to the layer tables of IA-SSD's code. No real one has been at hand."""

from itertools import pairwise

import pytest
import torch
from torch import nn

import davnet
from davnet.models.convert import convert_iassd

SCALES = {
    0: [(4, 16, 16, 32), (4, 32, 32, 64)],
    1: [(67, 64, 64, 128), (67, 64, 96, 128)],
    2: [(131, 128, 128, 256), (131, 128, 256, 256)],
    5: [(259, 256, 256, 512), (259, 256, 512, 1024)],
}
FUSED = {0: 64, 1: 128, 2: 256, 5: 512}


def stack(*widths, outputs=None, layer=lambda *sizes, **bias: nn.Conv1d(*sizes, 1, **bias)):
    layers = []
    for before, after in pairwise(widths):
        layers += [layer(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU()]
        nn.init.normal_(layers[-2].running_mean, std=0.1), nn.init.normal_(layers[-2].bias)
    return nn.Sequential(*layers, *([layer(widths[-1], outputs)] if outputs else [])).eval()


@pytest.fixture(scope="module")
def theirs():
    parts = {}
    for number, scales in SCALES.items():
        parts |= {f"{number}.mlps.{i}": stack(*widths) for i, widths in enumerate(scales)}
        parts[f"{number}.aggregation_layer"] = stack(sum(each[-1] for each in scales), FUSED[number])
    parts |= {f"{number}.confidence_layers": stack(FUSED[number], FUSED[number], outputs=3) for number in (1, 2)}
    parts |= {"4.mlp_modules": stack(256, 128), "4.ctr_reg": nn.Conv1d(128, 3, 1)}
    heads = {
        "cls": stack(512, 256, 256, outputs=3, layer=nn.Linear),
        "box": stack(512, 256, 256, outputs=30, layer=nn.Linear),
    }
    return {f"backbone_3d.SA_modules.{name}": part for name, part in parts.items()} | {
        f"point_head.{name}_center_layers": part for name, part in heads.items()
    }


def converted(theirs, path, recipe="iassd-kitti", **more):
    state = {f"{name}.{key}": value for name, part in theirs.items() for key, value in part.state_dict().items()}
    torch.save({"model_state": {"global_step": torch.tensor([9]), **state, **more}, "epoch": 80}, path / "m.pth")
    return convert_iassd(path / "m.pth", davnet.recipes.get(recipe).model)


@pytest.mark.parametrize("recipe", ["iassd-kitti", "davnet-kitti"])
def test_every_weight_lands_in_the_layer_that_does_its_job(theirs, tmp_path, recipe):
    assert sum(each.numel() for part in theirs.values() for each in part.parameters()) == 2_697_642
    ours, stages = converted(theirs, tmp_path, recipe), "backbone_3d.SA_modules."
    third, voters = ours.backbone.stages[2], ours.voting.sampler
    pairs = {
        stages + "1.confidence_layers": (128, nn.Sequential(third.sampler.mlp, third.sampler.output)),
        stages + "2.confidence_layers": (256, nn.Sequential(voters.mlp, voters.output)),
        stages + "2.mlps.1": (131, third.pooling.scales[1].mlp),
        stages + "5.aggregation_layer": (1536, ours.head.pooling.fuse),
        "point_head.box_center_layers": (512, nn.Sequential(ours.head.box_mlp, ours.head.box_output)),
    }
    for name, (channels, layers) in pairs.items():
        rows = torch.randn(5, channels)
        expected = theirs[name](rows if "head" in name else rows[..., None]).flatten(1)
        torch.testing.assert_close(layers(rows), expected, rtol=1e-4, atol=1e-4)


def test_a_weight_of_another_model_is_named(theirs, tmp_path):
    with pytest.raises(davnet.InputError, match=r"m\.pth.*roi_head\.weight"):
        converted(theirs, tmp_path, **{"roi_head.weight": torch.zeros(1)})
