"""Still pictures of scans with their boxes. Needs no display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from davnet.boxes import corners
from davnet.data import read_points
from davnet.files import atomic_write
from davnet.scene import Detections, Floats, Scene

_EDGES = [edge for i in range(4) for edge in ((i, (i + 1) % 4), (4 + i, 4 + (i + 1) % 4), (i, 4 + i))]
_LABELLED, _DETECTED = "#1a9850", "#d73027"


def save_picture(path: Path, scenes: Sequence[Scene], detections: Sequence[Detections], title: str) -> None:
    """A PNG with two scenes to a row."""
    rows = (len(scenes) + 1) // 2
    figure = Figure(figsize=(13, 4.8 * rows), layout="constrained")
    figure.suptitle(f"{title}: labels in green, detections in red", parse_math=False)
    for i, (scene, found) in enumerate(zip(scenes, detections, strict=True)):
        _draw(figure.add_subplot(rows, 2, i + 1, projection="3d", computed_zorder=False), scene, found)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _draw(axes: Any, scene: Scene, found: Detections) -> None:
    xyz = read_points(scene.scan).xyz
    axes.scatter(*xyz.T, c=xyz[:, 2], s=1.5, cmap="cividis", linewidths=0, depthshade=False)
    _draw_boxes(axes, scene.boxes, _LABELLED)
    _draw_boxes(axes, found.boxes, _DETECTED)
    for box, name, score in zip(found.boxes, found.names, found.scores, strict=True):
        backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        top = box[0], box[1], box[2] + box[5] / 2
        axes.text(*top, f"{name} {score:.2f}", size=9, ha="center", bbox=backing, parse_math=False, zorder=10)
    axes.set(xlim=_span(xyz[:, 0]), ylim=_span(xyz[:, 1]), zlim=_span(xyz[:, 2]))
    axes.set_box_aspect(np.ptp(xyz, axis=0), zoom=1.35)
    axes.view_init(elev=40, azim=-95)
    axes.set_axis_off()


def _draw_boxes(axes: Any, boxes: Floats, colour: str) -> None:
    if len(boxes):
        segments = corners(torch.from_numpy(boxes)).numpy()[:, _EDGES].reshape(-1, 2, 3)
        axes.add_collection(Line3DCollection(segments, colors=colour, linewidths=1.1, clip_on=False))


def _span(values: Floats) -> tuple[float, float]:
    return values.min(), values.max()
