"""Weights from the official VoteNet's checkpoints."""

import re
from pathlib import Path

import torch
from torch import Tensor

from davnet.detector import Detector, DetectorConfig
from davnet.errors import InputError
from davnet.files import PathLike, reading
from davnet.heads import VoteNetHead

# A pattern for each official name, and ours. The official stages and convolutions count from 1.
_RENAMES = (
    (r"backbone_net\.sa(?P<n>\d)\.mlp_module\.layer(?P<j>\d)", "backbone.stages.{n}.pooling.mlp.{j}"),
    (r"backbone_net\.fp(?P<n>\d)\.mlp\.layer(?P<j>\d)", "backbone.propagations.{n}.mlp.{j}"),
    (r"pnet\.vote_aggregation\.mlp_module\.layer(?P<j>\d)", "head.clustering.pooling.mlp.{j}"),
    (r"vgen\.conv3", "voting.output"),
    (r"vgen\.conv(?P<n>\d)", "voting.mlp.{n}.linear"),
    (r"vgen\.bn(?P<n>\d)", "voting.mlp.{n}.norm"),
    (r"pnet\.conv3", "head.output"),
    (r"pnet\.conv(?P<n>\d)", "head.mlp.{n}.linear"),
    (r"pnet\.bn(?P<n>\d)", "head.mlp.{n}.norm"),
)


def convert_votenet(checkpoint: PathLike, config: DetectorConfig) -> Detector:
    """The detector of ``config`` with an official VoteNet's weights. A refiner starts untrained."""
    path, detector = Path(checkpoint), config.build()
    if not isinstance(detector.head, VoteNetHead):
        raise InputError("a VoteNet checkpoint needs a recipe with VoteNet's head")
    with reading(path, "an official VoteNet checkpoint"):
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(saved, dict) or "model_state_dict" not in saved:
            raise ValueError("it has no 'model_state_dict'")
        weights = {_rename(name): _without_kernel_axes(tensor) for name, tensor in saved["model_state_dict"].items()}
        for kind in ("weight", "bias"):
            if (rows := weights.pop(f"head.output.{kind}", None)) is not None:
                pose, classes = _split_output(rows, detector.head.heading_bins)
                weights |= {f"head.pose_output.{kind}": pose, f"head.class_output.{kind}": classes}

    ours = {name: tensor for name, tensor in detector.state_dict().items() if not name.startswith("refiner.")}
    for name in sorted(ours | weights):
        found, wanted = (tuple(each[name].shape) if name in each else "absent" for each in (weights, ours))
        if found != wanted and not (found == "absent" and name.endswith("num_batches_tracked")):
            raise InputError(f"{path} does not fit this recipe: {name} is {found} there and {wanted} here")
    detector.load_state_dict(weights, strict=False)
    return detector.eval()


def _rename(official: str) -> str:
    name = official.removeprefix("module.")
    for pattern, ours in _RENAMES:
        if match := re.match(pattern, name):
            numbers = {key: int(value) - (key == "n") for key, value in match.groupdict().items()}
            ending = name[match.end() :].replace(".conv.", ".linear.").replace(".bn.bn.", ".norm.")
            return ours.format(**numbers) + ending
    raise ValueError(f"VoteNet has no weight named {official}")


def _without_kernel_axes(tensor: Tensor) -> Tensor:
    return tensor.flatten(1) if tensor.dim() > 2 else tensor


def _split_output(rows: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """Official headings run clockwise, so the bins are reversed and their residuals negated."""
    position, headings, turns, classes = rows.tensor_split([5, 5 + bins, 5 + 2 * bins])
    mirrored = -torch.arange(bins) % bins
    return torch.cat([position, headings[mirrored], -turns[mirrored]]), classes
