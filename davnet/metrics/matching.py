"""Greedy matching of labels with detections, for all frames and score thresholds at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from davnet.structures.scene import Floats, Integers


class Pairs(NamedTuple):
    """P possible matches, in order of label and then of detection."""

    label: Integers
    detection: Integers


def claim(pairs: Pairs, frame: Integers, preference: Floats, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(T, P): the pairs that form when each label in turn takes the free detection that it prefers.

    ``frame`` is each label's, ascending. Each of the T rows of ``allowed`` (T, P) is a matching of its own.
    """
    labels, label = np.unique(pairs.label, return_inverse=True)
    detections, detection = np.unique(pairs.detection, return_inverse=True)
    turn = (np.arange(len(labels)) - np.searchsorted(frame[labels], frame[labels]))[label]
    choice = np.empty(len(label), np.int64)
    choice[np.lexsort((-preference, label))] = np.arange(len(label)) - np.searchsorted(label, label)

    # Pairs of the same turn and choice lie in different frames, so they cannot compete.
    order = np.lexsort((choice, turn))
    rounds = np.split(order, 1 + np.flatnonzero(np.diff(turn[order]) | np.diff(choice[order])))
    matched = allowed.T.copy()  # With one row for each pair, a round reads whole rows.
    served, taken = (np.zeros((len(side), len(allowed)), bool) for side in (labels, detections))
    for now in rounds:
        matched[now] = formed = matched[now] & ~served[label[now]] & ~taken[detection[now]]
        served[label[now]] |= formed
        taken[detection[now]] |= formed
    return matched.T
