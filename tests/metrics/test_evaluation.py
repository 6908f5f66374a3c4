import contextlib

import numpy as np
import pytest
import torch

from davnet import Detections, InputError, Scene, evaluate
from davnet.data import write_detections
from davnet.inference.postprocessing import Postprocessing
from davnet.metrics.evaluation import detect_scenes
from davnet.metrics.saved_results import score_results
from tests.tiny import tiny_model


@pytest.fixture
def detector():
    return tiny_model().build()


@pytest.fixture
def scenes(rooms):
    return [*rooms[:2], Scene(np.empty((0, 3)), id="empty"), *rooms[2:4]]


@pytest.mark.parametrize(("batch_size", "workers", "step"), [(1, 0, 1), (4, 0, 1), (4, 2, 1), (4, 0, -1), (1, 2, -1)])
def test_detections_do_not_depend_on_batch_size_workers_or_order(detector, scenes, batch_size, workers, step):
    together = detect_scenes(detector, scenes[::step], batch_size=batch_size, workers=workers)[::step]
    assert [len(found) > 0 for found in together] == [True, True, False, True, True]
    for scene, found in zip(scenes, together, strict=True):
        alone = detector.predict(scene.scan)
        assert found.names == alone.names
        # A matrix product may round differently at another size.
        np.testing.assert_allclose(found.boxes, alone.boxes, rtol=0, atol=1e-5)
        np.testing.assert_allclose(found.scores, alone.scores, rtol=0, atol=1e-6)


def test_scoring_follows_the_benchmarks_protocol_and_predict_does_not(rooms):
    detector = tiny_model().replace(protocol=Postprocessing(every_class=True)).build()
    assert len(detect_scenes(detector, rooms[:1])[0]) == 2 * len(detector.predict(rooms[0].scan)) > 0


def test_a_detector_scores_100_on_its_own_detections_for_the_same_seed_only(detector, rooms):
    found = [detector.predict(room.scan, seed=3) for room in rooms[:2]]
    scenes = [Scene(room.scan, each.boxes, each.names) for room, each in zip(rooms[:2], found, strict=True)]
    assert evaluate(detector, scenes, seed=3).mean_ap(0.5) == pytest.approx(100)
    assert evaluate(detector, scenes, seed=4).mean_ap(0.5) < 90


@pytest.mark.parametrize("workers", [0, 2])
def test_an_unreadable_scan_is_reported_without_a_workers_traceback(detector, tmp_path, workers):
    with pytest.raises(InputError, match=r"absent\.ply") as error:
        detect_scenes(detector, [Scene(tmp_path / "absent.ply")], workers=workers)
    assert "Traceback" not in str(error.value)


@pytest.mark.parametrize("batch_size", [0, -1])
def test_a_batch_size_below_one_is_refused(detector, rooms, batch_size):
    with pytest.raises(InputError, match="batch_size"):
        evaluate(detector, rooms, batch_size=batch_size)


def test_saved_detections_are_scored_without_reading_a_scan(tmp_path):
    box = np.array([[1, 2, 3, 1, 2, 1, 0.5]])
    scenes = [Scene(tmp_path / "absent.ply", box, ["chair"], id=name) for name in ("hit", "miss")]
    write_detections(tmp_path / "hit.txt", Detections(box, np.array([0.9]), np.array([0]), ("chair",)))
    with pytest.raises(InputError, match=r"miss\.txt: no such file \(1 of 2"):
        score_results(tmp_path, scenes)
    (tmp_path / "miss.txt").touch()
    assert score_results(tmp_path, scenes).mean_ap(0.5) == pytest.approx(50)


@contextlib.contextmanager
def in_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [in_float64, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")]
)
def test_scores_neither_depend_on_torchs_global_state_nor_change_it(detector, rooms, setting):
    (found,) = detect_scenes(detector, rooms[:1])
    random_state = torch.get_rng_state()
    with setting():
        before = torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        assert evaluate(detector, [Scene(rooms[0].scan, found.boxes, found.names)]).mean_ap(0.5) == pytest.approx(100)
        np.testing.assert_array_equal(detect_scenes(detector, rooms[:1])[0].boxes, found.boxes)
        assert (torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")) == before
    assert torch.equal(torch.get_rng_state(), random_state)
