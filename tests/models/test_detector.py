import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from davnet import ops
from davnet.data import read_points
from davnet.inference.postprocessing import Postprocessing
from davnet.losses import VoteLoss
from tests.heads.handmade import cubes, targets_of
from tests.tiny import TASK, tiny_model


@pytest.fixture
def detector():
    return tiny_model().build()


@pytest.fixture
def points():
    return 2 * torch.rand(2, 512, 4)


@pytest.fixture
def scan(rooms):
    return read_points(rooms[0].scan).xyz


def boxes_on_clusters(output):
    """Targets that make some of the proposals positive."""
    return targets_of(*cubes(output.proposals.anchors[:, :3].detach() + 0.05))


def backward(detector, terms):
    sum(terms.values()).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(parameter.grad.isfinite().all() for parameter in detector.parameters())


@pytest.mark.parametrize("offsets_from", ["cluster", "proposal"])
def test_scenes_without_boxes_teach_only_that_nothing_is_there(points, offsets_from):
    detector = tiny_model().replace({"refiner.offsets_from": offsets_from}).build()
    terms = detector.loss(detector(points), targets_of([], []))
    backward(detector, terms)
    assert {name for name, term in terms.items() if term != 0} == {"objectness", "iou"}
    background, foreground = detector.head.pose_output.bias.grad[:2]
    assert background < 0 < foreground


def test_more_padding_changes_no_loss(detector, points):
    output = detector(points)
    targets = boxes_on_clusters(output)
    padded = targets_of(*targets.boxes, cubes(torch.zeros(300, 3)))
    padded = replace(padded, boxes=padded.boxes[:2], labels=padded.labels[:2])
    assert_close(detector.loss(output, padded), detector.loss(output, targets))


def test_a_class_without_boxes_is_only_made_less_likely(detector, points):
    output = detector(points)
    backward(detector, detector.loss(output, boxes_on_clusters(output)))
    labelled, unlabelled = detector.head.class_output.bias.grad[-2:]
    assert labelled < 0 < unlabelled


@pytest.mark.parametrize("offsets_from", ["cluster", "proposal"])
def test_boxes_without_yaw_give_no_heading_loss_and_yaw_zero(points, scan, offsets_from):
    detector = tiny_model(TASK.replace(oriented=False)).replace({"refiner.offsets_from": offsets_from}).build()
    output = detector(points)
    terms = detector.loss(output, boxes_on_clusters(output))
    backward(detector, terms)
    assert not [name for name in terms if "heading" in name]
    assert output.refinement.regressed.offsets.shape[2] == 6
    assert set(detector.predict(scan).boxes[:, 6]) == {0}


def test_loss_terms_that_two_parts_name_alike_both_count(detector, points):
    class AlsoCalledIou(VoteLoss):
        def forward(self, votes, points, targets):
            return {"iou": torch.tensor(3.0)}

    output = detector(points)
    before = detector.loss(output, boxes_on_clusters(output))["iou"]
    detector.vote_loss = AlsoCalledIou()
    assert_close(detector.loss(output, boxes_on_clusters(output))["iou"], before + 3)


@pytest.mark.parametrize("factor", [1 / 16, 16])
def test_the_tasks_scale_makes_the_network_blind_to_the_size_of_the_world(detector, points, factor):
    lengths = {
        "task.scale": 1.0,
        "backbone.stages.0.radius": 0.4,
        "backbone.stages.1.radius": 0.8,
        "head.clustering.radius": 0.4,
        "assigner.positive_within": 0.3,
        "assigner.negative_beyond": 0.6,
    }
    changes = {path: factor * length for path, length in lengths.items()}
    changes |= {f"task.classes.{i}.size": size for i, size in enumerate((factor * TASK.size_priors()).tolist())}
    scaled = tiny_model().replace(changes).build()
    scaled.load_state_dict(detector.state_dict())

    output, scaled_output = detector(points), scaled(points * torch.tensor([factor] * 3 + [1]))
    targets, stretch = boxes_on_clusters(output), torch.tensor([factor] * 6 + [1])
    scaled_terms = scaled.loss(scaled_output, replace(targets, boxes=targets.boxes * stretch))
    assert_close(scaled_terms, detector.loss(output, targets), rtol=1e-4, atol=0)
    assert_close(scaled.decode(scaled_output).boxes / stretch, detector.decode(output).boxes, rtol=0, atol=1e-4)


def test_points_of_the_wrong_width_are_refused(detector, points):
    with pytest.raises(ValueError, match=r"\(B, N, 4\), got \(2, 512, 3\)"):
        detector(points[..., :3])


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("height", [False, True])
def test_prediction_gives_each_object_once_best_first(height, colour):
    detector = tiny_model().replace({"preprocessing.height": height, "preprocessing.colour": colour}).build()
    found = detector.predict(torch.rand(700, 6).numpy())
    boxes = torch.from_numpy(found.boxes)
    assert (found.boxes.dtype, found.scores.dtype, found.labels.dtype) == (np.float64, np.float64, np.int64)
    assert 1 < len(found) < 32
    assert set(found.names) <= set(TASK.names)
    assert (np.diff(found.scores) <= 0).all()
    assert ops.box_iou_3d(boxes, boxes).fill_diagonal_(0).max() <= 0.25


def test_a_file_gives_the_same_as_its_array(detector, scan, tmp_path):
    np.save(tmp_path / "scan.npy", scan)
    assert np.array_equal(detector.predict(tmp_path / "scan.npy").boxes, detector.predict(scan).boxes)


@pytest.mark.parametrize("count", [1, 2, 100])
def test_a_scan_with_fewer_points_than_the_model_samples_predicts(scan, count):
    detector = (
        tiny_model().replace({"refiner.offsets_from": "cluster"}).build()
    )  # Untrained, its boxes hold their votes.
    found = detector.predict(scan[:count])
    assert 0 < len(found) <= count
    assert np.isfinite(found.boxes).all()


def test_no_points_gives_no_boxes_whatever_the_thresholds(detector):
    found = detector.predict(np.empty((0, 3)), postprocessing=Postprocessing(min_confidence=0, min_points=0))
    assert (found.boxes.shape, found.names) == ((0, 7), [])


def test_a_scan_in_survey_coordinates_gives_the_same_boxes_in_its_own_frame(detector, scan):
    shift = np.array([512_003.25, 5_400_062.5, 310.75])
    near, far = detector.predict(scan), detector.predict(scan + shift)
    assert far.names == near.names != []
    # Float32 would be off by up to 0.25 m here.
    np.testing.assert_allclose(np.sort(far.boxes - np.pad(shift, (0, 4)), 0), np.sort(near.boxes, 0), atol=1e-3)


def test_predicting_during_training_changes_no_mode_and_no_statistic(detector, scan):
    detector.backbone.eval()
    modes = [module.training for module in detector.modules()]
    state = {name: tensor.clone() for name, tensor in detector.state_dict().items()}
    found = detector.predict(scan)
    assert [module.training for module in detector.modules()] == modes
    assert_close(dict(detector.state_dict()), state, rtol=0, atol=0)
    assert np.array_equal(found.boxes, detector.eval().predict(scan).boxes)


def test_a_thread_that_ends_its_prediction_does_not_put_another_in_training_mode(detector, scan):
    state = {name: tensor.clone() for name, tensor in detector.state_dict().items()}
    first_is_in, second_is_in, first_is_done = (threading.Event() for _ in range(3))

    def take_turns(*_):
        entered, awaited = (second_is_in, first_is_done) if first_is_in.is_set() else (first_is_in, second_is_in)
        entered.set()
        assert awaited.wait(60)

    detector.backbone.register_forward_pre_hook(take_turns)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(detector.predict, scan)
        assert first_is_in.wait(60)
        second = threads.submit(detector.predict, scan)
        expected = first.result()
        first_is_done.set()
        assert np.array_equal(second.result().boxes, expected.boxes)
    assert_close(dict(detector.state_dict()), state, rtol=0, atol=0)
