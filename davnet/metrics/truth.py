"""The labels that detections are scored against, without the mistakes that would distort a score."""

import copy
import warnings
from collections.abc import Sequence

from davnet.data.duplicates import deduplicate_scenes
from davnet.data.labels.misspellings import by_class, misspellings, name_of
from davnet.data.layouts.listing import some_of
from davnet.data.origin import place_of
from davnet.structures.detections import Detections
from davnet.structures.names import class_key
from davnet.structures.scene import Scene


def corrected_labels(scenes: Sequence[Scene], detections: Sequence[Detections]) -> list[Scene]:
    """The scenes with each box once and clear misspellings corrected. Warnings name each mistake.

    Each class weighs the same in a mean, so one box with a name of its own could halve it.
    """
    detected = {class_key(name) for found in detections for name in found.classes}
    meant = {}
    for each in misspellings(scenes):
        if is_corrected := each.certain and class_key(each.name) not in detected:
            meant[class_key(each.name)] = each.meant
        warnings.warn(f"{each}, and is scored as {'that' if is_corrected else 'a class of its own'}", stacklevel=2)
    for key, members in by_class(scenes).items():
        if detected and key not in detected and key not in meant:
            places = some_of([place_of(*member) for member in members], 3)
            warnings.warn(f"{places}: the class {name_of(members)!r} is never detected, so it scores 0", stacklevel=2)
    respelt = [copy.copy(scene) for scene in scenes]
    for scene in respelt:
        scene.names = tuple(meant.get(class_key(name), name) for name in scene.names)
    return deduplicate_scenes(respelt)
