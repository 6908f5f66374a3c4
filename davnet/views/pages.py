"""Self-contained HTML pages. Plotly draws them, from figures given as plain dicts."""

import base64
import functools
import html
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from davnet.structures.scene import Floats
from davnet.views.content import DETECTED, LABELLED, VOTES, Content, segments

type Figure = dict[str, Any]

_MAX_CAPTIONS = 40
_SAMPLER_COLOURS = "#4575b4", "#00a6a6", "#762a83", "#c51b7d", "#8c510a", "#000000"


def render(template: str, **values: Any) -> str:
    """The HTML of a file in ``templates``, filled with ``values`` and with Plotly's script inlined."""
    from plotly.offline import get_plotlyjs

    return _templates().get_template(template).render(plotly=get_plotlyjs(), **values)


def escape(text: str) -> str:
    """``text`` escaped, since Plotly would interpret HTML tags in it."""
    return html.escape(text, quote=False)


def scene_section(content: Content) -> dict[str, Any]:
    """The argument of the templates' ``scene`` macro: the 3D figure, the table's rows and the distributions."""
    found, curves = content.found, content.curves
    rows = []
    if found:
        spreads = [[None] * 7] * len(found) if found.uncertainty is None else found.uncertainty.tolist()
        for name, score, box, spread in zip(found.names, found.scores, found.boxes, spreads, strict=True):
            rows.append({"name": name, "score": score, "box": list(zip(box, spread, strict=True))})
    details = None
    if found and curves:
        shown = (
            each[: len(found)].astype(np.float64).round(4).tolist()
            for each in (curves.deviations, curves.probabilities)
        )
        details = dict(zip(("deviations", "probabilities"), shown, strict=True)) | {"names": curves.names}
    return {"content": content, "figure": _figure(content), "rows": rows, "curves": details}


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("davnet.views"), autoescape=True)


def _figure(content: Content) -> Figure:
    names = content.scene.names if not content.found else ()
    captions = [(box, escape(name), LABELLED) for box, name in zip(content.scene.boxes, names, strict=False)]
    if content.found:
        scored = zip(content.found.boxes, content.found.names, content.found.scores, strict=True)
        captions += [(box, f"{escape(name)} {score:.2f}", DETECTED) for box, name, score in scored]
    annotations = [
        dict(zip("xyz", (box[:3] - content.origin + [0, 0, box[5] / 2]).tolist(), strict=True))
        | {"text": text, "showarrow": False, "yshift": 10, "font": {"color": colour}, "bgcolor": "#ffffffd0"}
        for box, text, colour in captions[:_MAX_CAPTIONS]
    ]
    axes = {
        f"{axis}axis": {"title": {"text": f"{axis} - {shift:,.0f}" if shift else axis}, "showspikes": False}
        for axis, shift in zip("xyz", content.origin, strict=True)
    }
    camera = {"eye": {"x": 0, "y": -1.9, "z": 1.5}}
    layout = {
        "scene": {"aspectmode": "data", "annotations": annotations, "camera": camera, "dragmode": "turntable", **axes},
        "margin": dict.fromkeys("lrtb", 0),
        "showlegend": True,
        "legend": {"x": 0, "y": 1, "itemsizing": "constant", "bgcolor": "#ffffffd0"},
    }
    return {"data": list(_traces(content)), "layout": layout}


def _traces(content: Content) -> Iterator[Figure]:
    cloud, scene, found = content.cloud, content.scene, content.found

    def trace(name: str, xyz: Floats, shown: bool = True, **style: Any) -> Figure:
        columns = dict(zip("xyz", map(_packed, (xyz - content.origin).T), strict=True))
        return (
            {"type": "scatter3d", "name": name, "visible": shown or "legendonly", "hoverinfo": "skip"} | columns | style
        )

    def lines(name: str, pairs: Floats, colour: str, width: int, shown: bool = True) -> Figure:
        broken = np.concatenate([pairs, np.full((len(pairs), 1, 3), np.nan)], axis=1).reshape(-1, 3)
        return trace(name, broken, shown, mode="lines", line={"color": colour, "width": width}, legendgroup=name)

    def hovers(name: str, boxes: Floats, texts: Sequence[str], colour: str) -> Figure:
        text = [escape(each) for each in texts]
        style = {"marker": {"size": 3, "color": colour}, "hoverinfo": "text", "hovertext": text, "showlegend": False}
        return trace(name, boxes[:, :3], True, mode="markers", legendgroup=name, **style)

    shade: Figure = {"color": _packed(cloud.xyz[:, 2] - content.origin[2]), "colorscale": "Cividis"}
    if cloud.colour is not None:
        shade = {"color": [f"#{row.tobytes().hex()}" for row in (255 * cloud.colour).round().astype(np.uint8)]}
    yield trace("points", cloud.xyz, mode="markers", marker={"size": 1.5} | shade)
    if scene.names:
        yield lines("labels", segments(scene.boxes), LABELLED, 4)
        yield hovers("labels", scene.boxes, scene.names, LABELLED)
    if found:
        yield lines("detections", segments(found.boxes, found.tilt), DETECTED, 4)
        texts = [
            f"{i + 1}. {name} {score:.2f}"
            for i, (name, score) in enumerate(zip(found.names, found.scores, strict=True))
        ]
        yield hovers("detections", found.boxes, texts, DETECTED)
    if found and found.uncertainty is not None:
        # A face's uncertainty combines those of the centre and of half the size.
        faces = np.hypot(found.uncertainty[:, :3], found.uncertainty[:, 3:6] / 2)
        widened = found.boxes + np.pad(2 * faces, ((0, 0), (3, 1)))
        yield lines("boxes plus their uncertainty", segments(widened, found.tilt), "#f4a582", 2, shown=False)
    if content.votes is not None:
        yield lines("votes", content.votes, VOTES, 1, shown=False)
        marker = {"size": 2, "color": VOTES}
        yield trace(
            "votes", content.votes[:, 1], False, mode="markers", marker=marker, legendgroup="votes", showlegend=False
        )
    for i, (name, points) in enumerate(content.kept.items()):
        marker = {"size": 2.5 + i / 2, "color": _SAMPLER_COLOURS[i % len(_SAMPLER_COLOURS)]}
        yield trace(escape(name), points, False, mode="markers", marker=marker)


def _packed(values: ArrayLike) -> dict[str, str]:
    return {"dtype": "f4", "bdata": base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()}
