"""The page that a run leaves: its losses, its precision and recall, and the scenes that it gets most wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from davnet.files import atomic_write, printable
from davnet.metrics.indoor import Matches, average_precision, match, precision_envelope
from davnet.metrics.kitti import kitti_frames
from davnet.structures.detections import Detections
from davnet.structures.scene import Scene
from davnet.views.content import gather
from davnet.views.pages import Figure, escape, render, scene_section

_WORST_SCENES, _POINTS_PER_SCENE, _POINTS_PER_CURVE = 3, 30_000, 1000


def write_report(
    path: Path, name: str, log: Sequence[Mapping[str, float]], val: Sequence[Scene], found: Sequence[Detections]
) -> None:
    """Write the HTML report of the run ``name``, from the rows of its ``log``.

    ``found`` holds the detections for each scene of ``val``. With no such scenes, only the losses are drawn.
    """
    terms = [key for key in next((row for row in log if "loss" in row), {}) if key not in ("step", "learning_rate")]
    values: dict[str, Any] = {"title": f"Training {name}", "losses": _curves(log, terms, "loss terms", "log")}
    if val:
        thresholds = (0.5, 0.7) if kitti_frames(val) else (0.25, 0.5)
        matches = match(val, found, thresholds)
        values |= {
            "progress": _curves(log, [key for key in log[-1] if key != "step"], "scores on val", "linear"),
            "precision": [_precision_and_recall(matches, threshold) for threshold in thresholds],
            "worst": _worst(matches, thresholds[-1], val, found),
        }
    with atomic_write(path) as file:
        file.write(render("report.html", **values).encode(errors="replace"))


def _layout(x: str, y: str, **y_axis: Any) -> dict[str, Any]:
    axes = {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}} | y_axis}
    return axes | {"margin": {"t": 40, "r": 10}, "showlegend": True}


def _curves(log: Sequence[Mapping[str, float]], names: Sequence[str], title: str, scale: str) -> Figure:
    traces = []
    for name in names:
        rows = np.array([(row["step"], row[name]) for row in log if name in row])
        means = np.array([part.mean(axis=0) for part in np.array_split(rows, min(len(rows), _POINTS_PER_CURVE))])
        traces.append({"name": escape(name), "x": means[:, 0].tolist(), "y": means[:, 1].tolist()})
    return {"data": traces, "layout": _layout("step", title, type=scale)}


def _precision_and_recall(matches: Matches, threshold: float) -> Figure:
    traces = []
    for name, correct, count in matches.by_class(threshold):
        precision = precision_envelope(correct)
        recall = np.arange(len(precision) + 1) / count
        traces.append(
            {
                "name": f"{escape(name)}: AP {100 * average_precision(correct, count):.1f}",
                "x": recall.round(4).tolist(),
                "y": [*precision.round(4).tolist(), 0],
                "mode": "lines",
                "line": {"shape": "hv"},
            }
        )
    layout = _layout("recall", "precision", range=[0, 1.02])
    layout["xaxis"]["range"], layout["title"] = [0, 1.02], {"text": f"IoU {threshold}"}
    return {"data": traces, "layout": layout}


def _worst(matches: Matches, threshold: float, val: Sequence[Scene], found: Sequence[Detections]) -> dict[str, Any]:
    """The scenes with the most misses and false positives, at the score threshold that gives the best F1."""
    correct = matches.correct[threshold]
    f1 = np.cumsum(correct) / (np.arange(1, len(correct) + 1) + sum(matches.boxes.values()))
    least = float(matches.scores[f1.argmax()]) if len(f1) else 1.0
    hits, false = (
        np.bincount(matches.scenes[each & (matches.scores >= least)], minlength=len(val))
        for each in (correct, ~correct)
    )
    missed = np.array([len(scene.names) for scene in val]) - hits
    sections = []
    for i in np.argsort(-(missed + false), kind="stable")[:_WORST_SCENES].tolist():
        if missed[i] + false[i]:
            title = f"{printable(val[i].id)}: {missed[i]} missed, {false[i]} false"
            sections.append(scene_section(gather(val[i], title, least, found=found[i], max_points=_POINTS_PER_SCENE)))
    return {"iou": threshold, "least": least, "scenes": sections}
