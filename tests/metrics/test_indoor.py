import io
import json
import math
import tarfile

import numpy as np
import pytest
from rich.console import Console

from davnet import Detections, InputError, Scene
from davnet.data import read_dataset
from davnet.metrics import indoor_scores
from davnet.metrics.saved_results import score_results


def cubes(positions):
    return np.array([(x, 0, 0, 1, 1, 1, 0) for x in positions], dtype=float).reshape(-1, 7)


def labelled(*objects, id="a"):
    """From (name, x) of unit cubes."""
    return Scene(np.empty((0, 3)), cubes(x for _, x in objects), [name for name, _ in objects], id)


def found(*objects, classes=("chair", "table")):
    """From (name, x, score) of unit cubes."""
    labels = np.array([classes.index(name) for name, _, _ in objects], dtype=np.int64)
    return Detections(cubes(x for _, x, _ in objects), np.array([score for *_, score in objects]), labels, classes)


def chair_ap(scenes, detections, threshold=0.25):
    return indoor_scores(scenes, detections).ap[threshold]["chair"]


def table_rows(scores):
    console = Console(file=io.StringIO(), width=100)
    console.print(scores)
    return [line.replace("│", " ").split() for line in console.file.getvalue().splitlines()]


def test_labels_given_as_predictions_score_100(rooms):
    echoes = [
        Detections(room.boxes, np.ones(len(room.boxes)), np.arange(len(room.boxes)), room.names) for room in rooms
    ]
    scores = indoor_scores(rooms, echoes, thresholds=(0.25, 0.5, 0.999))
    assert [scores.mean_ap(threshold) for threshold in scores.ap] == [100, 100, 100]


def test_a_class_never_predicted_scores_zero():
    scores = indoor_scores([labelled(("chair", 0), ("sofa", 5))], [found(("chair", 0, 0.9))])
    assert scores.ap[0.25] == {"chair": 100, "sofa": 0}
    assert scores.mean_ap(0.25) == 50


def test_a_class_never_labelled_is_absent_and_left_out_of_the_mean():
    scores = indoor_scores([labelled(("chair", 0))], [found(("table", 5, 0.9), ("chair", 0, 0.8))])
    expected = {"AP@0.25": {"chair": 100}, "mAP@0.25": 100, "AP@0.5": {"chair": 100}, "mAP@0.5": 100}
    assert json.loads(json.dumps(scores.as_dict())) == expected
    assert ["table", "0", "absent", "absent"] in table_rows(scores)
    assert ["mAP", "1", "100.0", "100.0"] in table_rows(scores)


def test_no_detections_score_zero():
    assert chair_ap([labelled(("chair", 0))], [found()]) == 0


def test_no_labels_are_an_error():
    with pytest.raises(InputError, match="nothing to score"):
        indoor_scores([labelled()], [found(("chair", 0, 0.9))])


def test_a_missing_scene_of_detections_is_an_error():
    with pytest.raises(InputError, match=r"2 scenes.* 1"):
        indoor_scores([labelled(("chair", 0)), labelled(id="b")], [found()])


def test_precision_is_replaced_by_its_envelope():
    scene = labelled(*(("chair", x) for x in (0, 2, 4, 6)))
    detections = found(("chair", 0, 0.9), ("chair", 20, 0.8), ("chair", 2, 0.7), ("chair", 4, 0.6))
    assert chair_ap([scene], [detections]) == pytest.approx(100 * (1 + 3 / 4 + 3 / 4) / 4)


def test_a_box_is_claimed_once_even_if_another_is_close_enough():
    scene = labelled(("chair", 0), ("chair", 0.4))
    assert chair_ap([scene], [found(("chair", 0, 0.9), ("chair", 0.1, 0.8))]) == 50


def test_a_detection_that_misses_the_threshold_claims_nothing():
    scenes, detections = [labelled(("chair", 0))], [found(("chair", 0.5, 0.9), ("chair", 0, 0.8))]
    assert (chair_ap(scenes, detections, 0.25), chair_ap(scenes, detections, 0.5)) == (100, 50)


def test_boxes_of_another_class_or_scene_do_not_match():
    scenes = [labelled(("chair", 0), ("table", 5)), labelled(id="b")]
    assert chair_ap(scenes, [found(("chair", 5, 0.9), ("chair", 0, 0.1)), found(("chair", 0, 0.8))]) == pytest.approx(
        100 / 3
    )


def test_yaw_counts():
    scene = Scene(np.empty((0, 3)), [(0, 0, 0, 4, 1, 1, 0)], ["chair"])
    crossed = Detections(np.array([(0, 0, 0, 4, 1, 1, math.pi / 2)]), np.ones(1), np.zeros(1, int), ("chair",))
    assert chair_ap([scene], [crossed]) == 0


def test_scene_order_does_not_break_ties():
    scenes, detections = [labelled(("chair", 0)), labelled(id="b")], [found(("chair", 0, 0.5))] * 2
    assert chair_ap(scenes, detections) == chair_ap(scenes[::-1], detections)


def test_detections_may_be_reversed_views():
    best_last = found(("chair", 9, 0.1), ("chair", 0, 0.9))
    best_first = Detections(best_last.boxes[::-1], best_last.scores[::-1], best_last.labels[::-1], best_last.classes)
    assert chair_ap([labelled(("chair", 0))], [best_first]) == 100


def test_class_names_match_in_any_letter_case():
    assert indoor_scores([labelled(("CHAIR", 0))], [found(("chair", 0, 0.9))]).ap[0.5] == {"chair": 100}


@pytest.mark.parametrize("name", ["[red]", "[/]", ":bed:"])
def test_a_name_that_looks_like_markup_stays_text(name):
    assert [name, "1", "0.0", "0.0"] in table_rows(indoor_scores([labelled((name, 0))], [found()]))


def test_real_predictions_score_as_with_votenets_evaluator(real_data, tmp_path):
    with tarfile.open(real_data / "metrics/indoor.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((real_data / "metrics/indoor-expected.json").read_text())
    scores = score_results(tmp_path / "predictions", read_dataset(tmp_path, "val")).as_dict()
    assert scores == {key: pytest.approx(value, abs=0.01) for key, value in expected.items()}


CHAIRS = [("chair", 2 * x) for x in range(10)]
ALL_FOUND = found(*((name, x, 0.9) for name, x in CHAIRS), classes=("chair",))


def test_a_misspelt_label_is_named_and_does_not_halve_the_score():
    with pytest.warns(UserWarning, match="box 1 of a: the class 'chiar' is most likely a misspelling of 'chair'"):
        scores = indoor_scores([labelled(("chiar", 0), *CHAIRS[1:])], [ALL_FOUND])
    assert scores.ap[0.25] == {"chair": 100}


def test_a_class_that_the_model_knows_is_never_respelt():
    with pytest.warns(UserWarning, match="scored as a class of its own"):
        scores = indoor_scores([labelled(("chain", 0), *CHAIRS[1:])], [found(classes=("chair", "chain"))])
    assert scores.boxes == {"chair": 9, "chain": 1}


def test_a_class_that_the_model_lacks_is_named():
    with pytest.warns(UserWarning, match="box 11 of a: the class 'lamp' is never detected"):
        assert indoor_scores([labelled(*CHAIRS, ("lamp", 30))], [ALL_FOUND]).mean_ap(0.25) == 50


def test_labels_that_coincide_count_once():
    with pytest.warns(UserWarning, match="10 boxes duplicate an earlier one, and count once: box 11 of a"):
        assert chair_ap([labelled(*CHAIRS, *CHAIRS)], [ALL_FOUND]) == 100
