import json
import tarfile

import numpy as np
import pytest

import davnet
from davnet.data import read_dataset
from davnet.data.layouts.kitti import KittiObjects
from davnet.metrics import IndoorScores, kitti_scores
from davnet.metrics.matching import Pairs, claim
from davnet.metrics.saved_results import score_results
from tests.data.layouts.kitti.frames import CAR, write_frames


def objects(*rows):
    """Each row is a type, a place along x, a score and the image box's height."""
    table = [
        [0, 0, 0, 50 * x, 0, 50 * x + 40, height, 1.5, 1.6, 4, 5 * x, 1, 20, 0, score] for _, x, score, height in rows
    ]
    return KittiObjects(np.array([row[0] for row in rows], dtype=np.str_), np.array(table).reshape(-1, 15))


def car_ap(more_labels=(), more_results=(), measure="3d_R40"):
    """Of 41 frames, each with one car that is found, and with the given objects."""
    labels = [objects(("Car", 0, 0, 50), *more_labels)] * 41
    return kitti_scores(labels, [objects(("car", 0, 0.5, 50), *more_results)] * 41).ap[measure]["Car"]


def test_a_false_detection_halves_precision_unless_it_is_a_van_or_too_small():
    assert car_ap() == [100] * 3
    assert car_ap(more_results=[("Car", 3, 0.9, 50)]) == [50] * 3
    assert car_ap([("Van", 3, 0, 50)], [("Car", 3, 0.9, 50)]) == [100] * 3
    assert car_ap(more_results=[("Car", 3, 0.9, 30)]) == [100, 50, 50]


def test_unlabelled_regions_excuse_detections_in_the_image_alone():
    arguments = [("DontCare", 3, 0, 50)], [("Car", 3, 0.9, 50)]
    assert (car_ap(*arguments, "2d_R40"), car_ap(*arguments, "bev_R40")) == ([100] * 3, [50] * 3)


def test_what_is_never_found_scores_0_and_what_is_never_labelled_is_absent():
    scores = kitti_scores([objects(("Cyclist", 0, 0, 30))], [objects()])
    assert scores.ap["3d_R40"] == {"Cyclist": [None, 0, 0]}


@pytest.mark.parametrize("seed", range(5))
def test_matching_all_frames_at_once_gives_what_a_plain_loop_does(seed):
    rng = np.random.default_rng(seed)
    frame, detection_frame = np.sort(rng.integers(4, size=20)), rng.integers(4, size=25)
    pairs = Pairs(*np.nonzero((frame[:, None] == detection_frame) & (rng.random((20, 25)) < 0.5)))
    preference, allowed = rng.integers(3, size=len(pairs.label)), rng.random((3, len(pairs.label))) < 0.8
    for matched, usable in zip(claim(pairs, frame, preference, allowed), allowed, strict=True):
        chosen = []
        for label in range(20):
            free = usable & (pairs.label == label) & ~np.isin(pairs.detection, pairs.detection[chosen])
            chosen += [np.where(free, preference, -1).argmax()] if free.any() else []
        assert np.flatnonzero(matched).tolist() == chosen


def test_other_classes_in_kittis_layout_get_plain_average_precision(tmp_path):
    scenes = read_dataset(write_frames(tmp_path, CAR.replace("Car", "Pallet")), "val")
    scores = davnet.metrics.score(scenes, [davnet.Detections.from_rows(scenes[0].boxes, ["pallet"], np.ones(1))])
    assert isinstance(scores, IndoorScores)
    assert scores.mean_ap(0.5) == 100


def test_real_results_score_as_the_reference_evaluator_has_them(real_data, tmp_path):
    with tarfile.open(real_data / "metrics/kitti.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = score_results(tmp_path / "predictions", read_dataset(tmp_path, "val")).as_dict()
    for measure, classes in json.loads((real_data / "metrics/kitti-expected.json").read_text()).items():
        for name, expected in classes.items():
            assert found[measure][name] == pytest.approx(expected, abs=0.05), (measure, name)
