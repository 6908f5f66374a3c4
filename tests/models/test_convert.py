import math
import re
from fractions import Fraction

import numpy as np
import pytest
import torch

import davnet
from davnet.heads.box_code import SMALLEST_SIZE
from davnet.models.convert import convert_votenet
from davnet.structures.boxes import wrap_angle

PRETRAINED_SETTINGS = {
    "model.head.clustering.radius": 0.8,
    "model.head.clustering.neighbours": 64,
    "model.voting.normalise": False,
    "model.head.sample_seeds_in_eval": False,
}
OFFICIAL_MLPS = {
    "backbone_net.sa1.mlp_module": (4, 64, 64, 128),
    "backbone_net.sa2.mlp_module": (131, 128, 128, 256),
    "backbone_net.sa3.mlp_module": (259, 128, 128, 256),
    "backbone_net.sa4.mlp_module": (259, 128, 128, 256),
    "backbone_net.fp1.mlp": (512, 256, 256),
    "backbone_net.fp2.mlp": (512, 256, 256),
    "pnet.vote_aggregation.mlp_module": (259, 128, 128, 128),
}


def official_weights(bins=12, classes=10):
    """Random weights with the names and shapes of the official model's."""
    layers = {}
    for name, widths in OFFICIAL_MLPS.items():
        for j in range(len(widths) - 1):
            layers[f"{name}.layer{j}.conv"] = torch.nn.Conv2d(widths[j], widths[j + 1], 1, bias=False)
            layers[f"{name}.layer{j}.bn.bn"] = torch.nn.BatchNorm2d(widths[j + 1])
    for name, width, outputs in (("vgen", 256, 259), ("pnet", 128, 5 + 2 * bins + 5 * classes)):
        for j in (1, 2):
            layers[f"{name}.conv{j}"] = torch.nn.Conv1d(width, width, 1)
            layers[f"{name}.bn{j}"] = torch.nn.BatchNorm1d(width)
        layers[f"{name}.conv3"] = torch.nn.Conv1d(width, outputs, 1)
    return {f"{name}.{key}": tensor for name, layer in layers.items() for key, tensor in layer.state_dict().items()}


@pytest.fixture
def convert(tmp_path):
    def convert(weights, recipe="votenet-sunrgbd"):
        torch.save({"epoch": 180, "model_state_dict": weights}, tmp_path / "checkpoint.tar")
        return convert_votenet(tmp_path / "checkpoint.tar", davnet.recipes.get(recipe).model)

    return convert


@pytest.mark.parametrize("prefix", ["", "module."], ids=["one device", "data parallel"])
@pytest.mark.parametrize(("recipe", "bins", "classes"), [("votenet-sunrgbd", 12, 10), ("votenet-scannet", 1, 18)])
def test_every_official_weight_is_used_once(convert, recipe, bins, classes, prefix):
    weights = official_weights(bins, classes)
    detector = convert({prefix + name: tensor for name, tensor in weights.items()}, recipe)
    ours, theirs = (
        np.sort(np.concatenate([tensor.abs().flatten() for tensor in each.values()]))
        for each in (detector.state_dict(), weights)
    )
    assert np.array_equal(ours, theirs)
    assert not detector.training


def test_clockwise_headings_become_counter_clockwise(convert):
    weights = official_weights()
    weights["pnet.conv3.weight"].zero_()
    bias = weights["pnet.conv3.bias"].zero_()
    bias[5 + 2], bias[5 + 12 + 2] = 1, 0.5  # Bin 2 of 12, and a quarter of a bin further.
    with torch.no_grad():
        yaw = convert(weights)(torch.rand(1, 2048, 4)).proposals.boxes[..., 6]
    torch.testing.assert_close(yaw, torch.full_like(yaw, -math.radians(67.5)))


class Logs:
    """Like mmengine's, which are pickled beside the weights."""

    loaded = False

    def __setstate__(self, state):
        Logs.loaded = True

    def __getstate__(self):
        return {"losses": np.ones(3)}


def in_mmdet3d_names(official, before_0_6=False):
    weights = {}
    for name, tensor in official.items():
        for pattern, theirs in (
            (r"backbone_net\.sa(\d)\.mlp_module", "backbone.SA_modules.{}.mlps.0"),
            (r"backbone_net\.fp(\d)\.mlp", "backbone.FP_modules.{}.mlps"),
            (r"vgen\.(?=\w+([12]))", "bbox_head.vote_module.vote_conv.{}."),
            (r"pnet\.(?=(?:conv|bn)([12]))", "bbox_head.conv_pred." + "shared_convs.layer" * (not before_0_6) + "{}."),
        ):
            if match := re.match(pattern, name):
                name = theirs.format(int(match[1]) - 1) + re.sub(r"^(conv|bn)\d", r"\1", name[match.end() :])
        name = name.replace("bn.bn", "bn").replace("vgen.conv3", "bbox_head.vote_module.conv_out")
        name = name.replace("pnet.vote_aggregation.mlp_module", "bbox_head.vote_aggregation.mlps.0")
        if not name.startswith("pnet.conv3") or before_0_6:
            weights[name.replace("pnet.conv3", "bbox_head.conv_pred.conv_out")] = tensor
        else:
            weights[name.replace("pnet.conv3", "bbox_head.conv_pred.conv_cls")] = torch.cat([tensor[:2], tensor[-10:]])
            weights[name.replace("pnet.conv3", "bbox_head.conv_pred.conv_reg")] = tensor[2:-10]
    return weights


@pytest.mark.parametrize(
    ("meta", "clockwise", "sense"),
    [
        ({"mmdet3d_version": "0.5.0"}, None, 1),
        ({"mmdet3d_version": "0.17.1"}, True, 1),
        ({"mmdet3d_version": "0.17.1"}, False, -1),
        ({"mmdet3d_version": "1.4.0"}, None, -1),
        ({"mmengine_version": "0.7.1"}, None, -1),
    ],
)
def test_mmdet3d_weights_give_the_official_boxes_with_their_own_sense_of_heading(
    convert, tmp_path, meta, clockwise, sense
):
    official = official_weights()
    weights = in_mmdet3d_names(official, "0.5.0" in meta.values())
    torch.save({"meta": meta, "logs": Logs(), "state_dict": weights}, tmp_path / "m")
    points = torch.rand(1, 2048, 4)
    expected = convert(official).infer(points).proposals
    config = davnet.recipes.get("votenet-sunrgbd").model
    found = convert_votenet(tmp_path / "m", config, clockwise).infer(points).proposals
    torch.testing.assert_close(found.boxes[..., :6], expected.boxes[..., :6])
    torch.testing.assert_close(wrap_angle(sense * found.boxes[..., 6] - expected.boxes[..., 6]), torch.zeros(1, 256))
    torch.testing.assert_close(found.class_probabilities, expected.class_probabilities)
    torch.testing.assert_close(found.confidence, expected.confidence)
    assert not Logs.loaded


@pytest.mark.parametrize("meta", [{"mmdet3d_version": "0.15.0+8f1b2c"}, {"mmdet_version": "2.3.0"}, {}])
def test_a_checkpoint_that_may_turn_either_way_is_asked_about(tmp_path, meta):
    torch.save({"meta": meta, "state_dict": in_mmdet3d_names(official_weights())}, tmp_path / "m")
    with pytest.raises(davnet.InputError, match=r"m does not tell .*--counter-clockwise.*--clockwise"):
        convert_votenet(tmp_path / "m", davnet.recipes.get("votenet-sunrgbd").model)


def test_radii_that_the_checkpoints_own_config_contradicts_are_refused(tmp_path):
    text = """model = dict(
        backbone=dict(num_points=(2048, 1024, 512, 256), radius=(0.2, 0.4, 0.8, 1.5)),
        bbox_head=dict(vote_aggregation_cfg=dict(norm_cfg=dict(type='BN2d'), radius=0.8, num_sample=16)))"""
    meta = {"mmengine_version": "0.7.1", "cfg": text}
    torch.save({"meta": meta, "state_dict": in_mmdet3d_names(official_weights())}, tmp_path / "m")
    recipe, cure = davnet.recipes.get("votenet-sunrgbd"), r"stages\.3\.radius=1\.5 --set \S+clustering\.radius=0\.8$"
    with pytest.raises(davnet.InputError, match=cure):
        convert_votenet(tmp_path / "m", recipe.model)
    convert_votenet(
        tmp_path / "m", recipe.model.replace({"backbone.stages.3.radius": 1.5, "head.clustering.radius": 0.8})
    )


def test_checkpoints_from_before_batches_were_counted_convert(convert):
    weights = {name: tensor for name, tensor in official_weights().items() if "num_batches_tracked" not in name}
    assert torch.equal(convert(weights).voting.output.bias, weights["vgen.conv3.bias"])


def test_a_checkpoint_for_other_classes_is_refused(convert):
    with pytest.raises(davnet.InputError, match=r"checkpoint\.tar does not fit this recipe: head\.class_output"):
        convert(official_weights(), "votenet-scannet")


def test_a_missing_weight_is_named(convert):
    weights = official_weights()
    del weights["vgen.bn2.running_var"]
    with pytest.raises(davnet.InputError, match=r"voting\.mlp\.1\.norm\.running_var is absent there"):
        convert(weights)


def test_a_foreign_weight_is_named(convert):
    with pytest.raises(davnet.InputError, match=r"no weight named neck\.weight"):
        convert(official_weights() | {"neck.weight": torch.ones(3)})


def test_objects_other_than_weights_are_not_unpickled(convert):
    with pytest.raises(davnet.InputError, match=r"vgen\.conv3\.bias is not a tensor"):
        convert(official_weights() | {"vgen.conv3.bias": Fraction(1, 2)})


def test_files_that_are_no_checkpoint_are_refused(tmp_path):
    (tmp_path / "text").write_text("not a checkpoint")
    torch.save({"weights": {}}, tmp_path / "other")
    torch.save({"model_state_dict": {}}, tmp_path / "empty")
    reasons = {"missing": "no such file", "text": "cannot be read", "other": "has no", "empty": "does not fit"}
    for name, reason in reasons.items():
        with pytest.raises(davnet.InputError, match=f"{name}.* {reason}"):
            convert_votenet(tmp_path / name, davnet.recipes.get("votenet-sunrgbd").model)


def convert_pretrained(real_data, recipe):
    config = davnet.recipes.get(recipe).replace(PRETRAINED_SETTINGS).model
    return convert_votenet(real_data / "votenet-pretrained/checkpoint.tar", config)


@pytest.fixture(scope="module")
def pretrained(real_data):
    return convert_pretrained(real_data, "votenet-sunrgbd")


@pytest.fixture(scope="module")
def expected(real_data):
    with np.load(real_data / "votenet-pretrained/expected-000003.npz") as arrays:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


@pytest.fixture(scope="module")
def output(pretrained, expected):
    with torch.no_grad():
        return pretrained(expected["input"][None])


@pytest.fixture(scope="module")
def order(output, expected):
    """Our proposal for each expected one. Rounding may swap late picks among the votes."""
    return torch.cdist(expected["clusters"].double(), output.head.clusters.xyz[0].double()).argmin(dim=1)


def assert_near(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def test_pretrained_seeds_votes_and_clusters_match(output, expected, order):
    assert torch.equal(output.votes.seeds.xyz[0], expected["seeds"])
    assert_near(output.votes.xyz[0], expected["votes"])
    assert_near(output.head.clusters.xyz[0, order], expected["clusters"])


def test_pretrained_raw_outputs_match(output, expected, order):
    head, clockwise = output.head, [0, *range(11, 0, -1)]
    columns = [
        head.objectness_logits,
        head.centres - head.clusters.xyz,
        head.heading_logits[..., clockwise],
        -head.heading_residuals[..., clockwise, 0],
        head.size_logits,
        head.size_residuals.flatten(2),
        head.class_logits,
    ]
    assert_near(torch.cat(columns, dim=2)[0, order], expected["outputs"], 1e-3)


def test_pretrained_boxes_match_except_that_sizes_stay_positive(output, expected, order):
    proposals, wanted = output.proposals, expected["boxes"]
    boxes, inside_out = proposals.boxes[0, order], wanted[:, 3:6] < 0
    assert inside_out.sum() == 2
    sizes = torch.where(inside_out, SMALLEST_SIZE * proposals.size_priors[0, order], wanted[:, 3:6])
    assert_near(boxes[:, :3], wanted[:, :3])
    assert_near(boxes[:, 3:6], sizes)
    assert wrap_angle(boxes[:, 6] - wanted[:, 6]).abs().max() < 1e-4
    assert_near(proposals.confidence[0, order], expected["objectness"])


def test_pretrained_scores_match_over_four_draws(pretrained, real_data):
    draws = [davnet.evaluate(pretrained, real_data / "sunrgbd-mini", seed=seed) for seed in range(4)]
    for threshold, least in ((0.25, 50), (0.5, 38)):
        assert [scores.ap[threshold]["bed"] for scores in draws] == [100] * 4
        assert all(len(scores.ap[threshold]) == 3 for scores in draws)
        assert np.mean([scores.mean_ap(threshold) for scores in draws]) >= least


def test_pretrained_votenet_becomes_the_first_stage_of_a_davnet(real_data, output, expected, tmp_path):
    convert_pretrained(real_data, "davnet-sunrgbd").save(tmp_path / "start.safetensors")
    detector = davnet.load(tmp_path / "start.safetensors")
    with torch.no_grad():
        start = detector(expected["input"][None])
    assert_near(start.proposals.boxes, output.proposals.boxes)
    assert_near(start.proposals.confidence, output.proposals.confidence)
    assert start.refinement is not None
    assert detector.decode(start).boxes.isfinite().all()
