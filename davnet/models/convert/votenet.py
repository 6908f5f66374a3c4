"""Weights from the VoteNet checkpoints of its authors and of mmdetection3d."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from davnet.backbones import PointNet2Config
from davnet.errors import InputError
from davnet.files import PathLike, as_path, reading
from davnet.heads import VoteNetHead, VoteNetHeadConfig
from davnet.models.config import DetectorConfig
from davnet.models.convert.checkpoints import load_checkpoint, with_weights, without_kernel_axes
from davnet.models.detector import Detector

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
_MMDET3D_RENAMES = (
    (r"backbone\.SA_modules\.(?P<i>\d)\.mlps\.0\.layer(?P<j>\d)", "backbone.stages.{i}.pooling.mlp.{j}"),
    (r"backbone\.FP_modules\.(?P<i>\d)\.mlps\.layer(?P<j>\d)", "backbone.propagations.{i}.mlp.{j}"),
    (r"bbox_head\.vote_aggregation\.mlps\.0\.layer(?P<j>\d)", "head.clustering.pooling.mlp.{j}"),
    (r"bbox_head\.vote_module\.vote_conv\.(?P<j>\d)", "voting.mlp.{j}"),
    (r"bbox_head\.vote_module\.conv_out", "voting.output"),
    (r"bbox_head\.conv_pred\.(?:shared_convs\.layer)?(?P<j>\d)", "head.mlp.{j}"),
    (r"bbox_head\.conv_pred\.conv_out", "head.output"),
    (r"bbox_head\.conv_pred\.conv_cls", "head.scores"),
    (r"bbox_head\.conv_pred\.conv_reg", "head.boxes"),
)


def convert_votenet(checkpoint: PathLike, config: DetectorConfig, clockwise: bool | None = None) -> Detector:
    """The detector of ``config`` with a VoteNet's weights. A refiner starts untrained.

    Headings are ``clockwise`` in the official checkpoints and in mmdetection3d's before 1.0. It must be given where
    the file does not tell. Weights do not record radii, so those of ``config`` are taken: see `radii_of`.
    """
    path, detector = as_path(checkpoint), config.build()
    if not isinstance(detector.head, VoteNetHead):
        raise InputError("a VoteNet checkpoint needs a recipe with VoteNet's head")
    with reading(path, "a VoteNet checkpoint"):
        saved = load_checkpoint(path)
        stored = saved.get("model_state_dict", saved.get("state_dict")) if isinstance(saved, dict) else None
        if stored is None:
            raise ValueError("it has no 'model_state_dict' or 'state_dict'")
        weights = {_rename(name): without_kernel_axes(name, tensor) for name, tensor in stored.items()}
        meta = saved.get("meta") or {}
        _check_radii(path, meta, config)
        if clockwise is None:
            # Only the official code, and mmdetection3d before 0.6, have one output layer.
            clockwise = "head.output.bias" in weights
            if config.task.oriented and "head.scores.bias" in weights:
                _check_made_for_1_0(path, meta)
        for kind in ("weight", "bias"):
            if (scores := weights.pop(f"head.scores.{kind}", None)) is not None:
                weights[f"head.output.{kind}"] = torch.cat([scores[:2], weights.pop(f"head.boxes.{kind}"), scores[2:]])
            if (rows := weights.pop(f"head.output.{kind}", None)) is not None:
                pose, classes = _split_output(rows, detector.head.heading_bins, clockwise)
                weights |= {f"head.pose_output.{kind}": pose, f"head.class_output.{kind}": classes}

    return with_weights(detector, weights, path)


def radii_of(config: DetectorConfig) -> dict[str, float]:
    """The backbone's radii and then that of the clusters, by their paths in a recipe."""
    stages = config.backbone.stages if isinstance(config.backbone, PointNet2Config) else ()
    radii = {f"model.backbone.stages.{i}.radius": stage.radius for i, stage in enumerate(stages)}
    if isinstance(config.head, VoteNetHeadConfig):
        radii["model.head.clustering.radius"] = config.head.clustering.radius
    return radii


def _check_made_for_1_0(path: Path, meta: dict[str, Any]) -> None:
    """An earlier version proves nothing: the models for 1.0 were trained while it was still numbered 0.x."""
    version = str(meta.get("mmdet3d_version", ""))
    if "mmengine_version" not in meta and (not version or version.startswith("0.")):
        raise InputError(
            f"{path} does not tell which way its headings turn, and the wrong one mirrors every box: it states "
            f"{f'mmdetection3d {version}' if version else 'no version'}, and models for 1.0 were also saved by 0.x. "
            "Pass --counter-clockwise if it is for 1.0 or later, such as the one with 20210820 in its name, "
            "or --clockwise if it is for an earlier release"
        )


def _check_radii(path: Path, meta: dict[str, Any], config: DetectorConfig) -> None:
    """mmdetection3d saves its config as Python text, which is only searched."""
    text, ours = str(meta.get("cfg") or meta.get("config") or ""), radii_of(config)
    stages = re.search(r"\bradius=[(\[]([\d.,\s]+)[)\]]", text)
    clusters = re.search(r"\bvote_aggregation_cfg=dict\([^()]*(?:\([^()]*\)[^()]*)*?\bradius=([\d.]+)", text)
    theirs = (
        [float(each) for each in re.findall(r"[\d.]+", f"{stages[1]} {clusters[1]}")] if stages and clusters else []
    )
    if len(theirs) == len(ours) and theirs != list(ours.values()):
        cure = [f"--set {name}={radius}" for name, radius in zip(ours, theirs, strict=True) if radius != ours[name]]
        raise InputError(f"{path} was trained with other radii than this recipe's; pass {' '.join(cure)}")


def _rename(theirs: str) -> str:
    name = theirs.removeprefix("module.")
    for pattern, ours in _RENAMES + _MMDET3D_RENAMES:
        if match := re.match(pattern, name):
            numbers = {key: int(value) - (key == "n") for key, value in match.groupdict().items()}
            ending = re.sub(r"(\.bn)+\.", ".norm.", name[match.end() :].replace(".conv.", ".linear."))
            return ours.format(**numbers) + ending
    raise ValueError(f"VoteNet has no weight named {theirs}")


def _split_output(rows: Tensor, bins: int, clockwise: bool) -> tuple[Tensor, Tensor]:
    """For clockwise headings, the bins are reversed and their residuals negated."""
    position, headings, turns, classes = rows.tensor_split([5, 5 + bins, 5 + 2 * bins])
    sense = -1 if clockwise else 1
    order = sense * torch.arange(bins) % bins
    return torch.cat([position, headings[order], sense * turns[order]]), classes
