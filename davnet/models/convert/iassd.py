"""Weights from the checkpoints of IA-SSD's authors."""

import re

from davnet.files import PathLike, as_path, reading
from davnet.models.config import DetectorConfig
from davnet.models.convert.checkpoints import load_checkpoint, with_weights, without_kernel_axes
from davnet.models.detector import Detector

# A pattern for the name of each of their stacks of layers, and ours. Their samplers sit in the stage before ours.
_STACKS = (
    (r"SA_modules\.([012])\.mlps\.(\d)", r"backbone.stages.\1.pooling.scales.\2.mlp"),
    (r"SA_modules\.([012])\.aggregation_layer", r"backbone.stages.\1.pooling.fuse"),
    (r"SA_modules\.1\.confidence_layers", "backbone.stages.2.sampler.mlp"),
    (r"SA_modules\.2\.confidence_layers", "voting.sampler.mlp"),
    (r"SA_modules\.4\.mlp_modules", "voting.mlp"),
    (r"SA_modules\.5\.mlps\.(\d)", r"head.pooling.scales.\1.mlp"),
    (r"SA_modules\.5\.aggregation_layer", "head.pooling.fuse"),
    (r"cls_center_layers", "head.class_mlp"),
    (r"box_center_layers", "head.box_mlp"),
)
_OUTPUTS = {
    "SA_modules.1.confidence_layers.3": "backbone.stages.2.sampler.output",
    "SA_modules.2.confidence_layers.3": "voting.sampler.output",
    "SA_modules.4.ctr_reg": "voting.output",
    "cls_center_layers.6": "head.class_output",
    "box_center_layers.6": "head.box_output",
}


def convert_iassd(checkpoint: PathLike, config: DetectorConfig) -> Detector:
    """The detector of ``config`` with an IA-SSD's weights. A refiner starts untrained."""
    path = as_path(checkpoint)
    with reading(path, "an IA-SSD checkpoint"):
        saved = load_checkpoint(path)
        if not isinstance(saved, dict) or "model_state" not in saved:
            raise ValueError("it has no 'model_state'")
        stored = {name.removeprefix("module."): tensor for name, tensor in saved["model_state"].items()}
        stored.pop("global_step", None)
        weights = {_rename(name): without_kernel_axes(name, tensor) for name, tensor in stored.items()}
    return with_weights(config.build(), weights, path)


def _rename(theirs: str) -> str:
    layer, _, field = theirs.removeprefix("backbone_3d.").removeprefix("point_head.").rpartition(".")
    if layer in _OUTPUTS:
        return f"{_OUTPUTS[layer]}.{field}"
    for pattern, ours in _STACKS:
        if match := re.fullmatch(rf"{pattern}\.(?P<number>\d+)", layer):
            index, kind = divmod(int(match["number"]), 3)  # Layers come in threes: weight, norm, ReLU.
            return f"{match.expand(ours)}.{index}.{'norm' if kind else 'linear'}.{field}"
    raise ValueError(f"IA-SSD has no weight named {theirs}")
