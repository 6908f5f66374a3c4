"""A view as a still picture."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from davnet.structures.scene import Floats
from davnet.views.content import DETECTED, LABELLED, VOTES, Content, segments

_MAX_CAPTIONS, _MAX_CURVES = 30, 4


def draw(content: Content) -> Figure:
    """The scene in perspective and from above, then what each sampler kept, then the best boxes' distributions."""
    rows = [(5.0, _draw_scene)]
    if content.kept:
        rows.append((2.2, _draw_samplers))
    if content.curves and content.found:
        rows.append((2.1, _draw_curves))
    heights = [height for height, _ in rows]
    figure = Figure(figsize=(13, sum(heights) + 0.4), layout="constrained")
    key = ["labels in green"] if content.scene.names else []
    if content.found is not None:
        key.append("detections in red")
    figure.suptitle(": ".join([content.title, ", ".join(key)]) if key else content.title, parse_math=False)
    for (_, fill), part in zip(
        rows, figure.subfigures(len(rows), height_ratios=heights, squeeze=False)[:, 0], strict=True
    ):
        fill(part, content)
    return figure


def _draw_scene(part: Any, content: Content) -> None:
    xyz, colour = content.cloud.xyz - content.origin, content.cloud.colour
    shade = {"c": xyz[:, 2], "cmap": "cividis"} if colour is None else {"c": colour.clip(0, 1)}
    size = float(np.clip(20_000 / max(1, len(xyz)), 0.3, 4))
    grid = part.add_gridspec(1, 2, width_ratios=[3, 2])
    space, above = part.add_subplot(grid[0], projection="3d", computed_zorder=False), part.add_subplot(grid[1])
    space.scatter(*xyz.T, s=size, linewidths=0, depthshade=False, **shade)
    _from_above(above, content, "From above" if content.votes is None else "From above, with votes in orange")
    if content.votes is not None:
        votes = (content.votes - content.origin)[..., :2]
        above.add_collection(LineCollection(list(votes), colors=VOTES, linewidths=0.3, alpha=0.25))
        above.scatter(*votes[:, 1].T, s=2, c=VOTES, linewidths=0)

    found, scene = content.found, content.scene
    for boxes, tilt, tint in [(scene.boxes, None, LABELLED), *([(found.boxes, found.tilt, DETECTED)] if found else [])]:
        if len(boxes):
            lines = segments(boxes, tilt) - content.origin
            space.add_collection(Line3DCollection(lines, colors=tint, linewidths=1.1, clip_on=False))
            above.add_collection(LineCollection(list(lines[..., :2]), colors=tint, linewidths=0.9))
    texts = (
        [f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True)] if found else scene.names
    )
    for box, text in zip(found.boxes if found else scene.boxes, texts[:_MAX_CAPTIONS], strict=False):
        backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        top = box[:3] - content.origin + [0, 0, box[5] / 2]
        space.text(*top, text, size=9, ha="center", bbox=backing, parse_math=False, zorder=10)

    low, high = _bounds(content)
    space.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    space.set_box_aspect(high - low, zoom=1.35)
    space.view_init(elev=40, azim=-95)
    space.set_axis_off()


def _draw_samplers(part: Any, content: Content) -> None:
    for axes, (name, points) in zip(
        part.subplots(1, len(content.kept), squeeze=False)[0], content.kept.items(), strict=True
    ):
        _from_above(axes, content, name)
        axes.scatter(*(points - content.origin)[:, :2].T, s=3, c="#4575b4", linewidths=0)
        axes.set(xticks=[], yticks=[])


def _draw_curves(part: Any, content: Content) -> None:
    curves, found = content.curves, content.found
    if not (curves and found):
        return
    row = part.subplots(1, len(curves.names), sharey=True)
    for variable, (axes, name) in enumerate(zip(row, curves.names, strict=True)):
        deviations, probabilities = (
            each[: min(len(found), _MAX_CURVES), variable] for each in (curves.deviations, curves.probabilities)
        )
        drawn = axes.plot(deviations.T, probabilities.T, linewidth=1.2)
        reach = 1.5 * np.abs(deviations[probabilities >= 0.03 * probabilities.max(axis=1, keepdims=True)]).max() + 1e-3
        axes.set_xlim(-reach, reach)
        axes.set_title(f"{name}, {'rad' if name == 'yaw' else 'm'}", size=9)
        axes.tick_params(labelsize=8)
    row[0].set_ylabel("probability", size=9)
    texts = [f"{name} {score:.2f}" for name, score in zip(found.names[: len(drawn)], found.scores, strict=False)]
    legend = part.legend(drawn, texts, loc="outside lower center", ncols=len(texts), fontsize=9, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _from_above(axes: Any, content: Content, title: str) -> None:
    xyz = content.cloud.xyz[:30_000] - content.origin
    axes.scatter(xyz[:, 0], xyz[:, 1], s=0.6, c="#c8c8c8", linewidths=0)
    low, high = _bounds(content)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_title(title, size=9, parse_math=False)
    axes.tick_params(labelsize=8)


def _bounds(content: Content) -> tuple[Floats, Floats]:
    """The lower and upper corners (3,) around the labels and all points but outliers."""
    xyz = content.cloud.xyz if len(content.cloud) else content.origin[None]
    ends = np.vstack([np.percentile(xyz, [0.1, 99.9], axis=0), segments(content.scene.boxes).reshape(-1, 3)])
    room = 0.02 * np.ptp(ends, axis=0).max() + 1e-3
    return ends.min(axis=0) - content.origin - room, ends.max(axis=0) - content.origin + room
