import shutil

import numpy as np
import pytest

import davnet
from davnet import InputError, ScanFormat, Scene
from davnet.data import PreprocessingConfig, write_folder, write_labels
from davnet.data.splits.splitting import split_scenes
from davnet.metrics.evaluation import scenes_for
from davnet.training.data import RunData
from tests.data.folders import varied, write
from tests.tiny import tiny_model
from tests.training.runs import same_weights, scenes, train


@pytest.fixture
def undivided(tmp_path):
    write_folder(tmp_path / "data", {"scan": scenes(10)})
    shutil.rmtree(tmp_path / "data/ImageSets")
    return tmp_path / "data"


def test_an_undivided_folder_is_split_alike_in_every_run_and_scored_on_what_was_set_aside(undivided, tmp_path):
    detector = train(tmp_path / "a", data=undivided)
    train(tmp_path / "b", data=undivided, seed=1)
    val, again, trained = (
        (tmp_path / each).read_text().split() for each in ("a/split/val.txt", "b/split/val.txt", "a/split/train.txt")
    )
    assert (val, len(val), len({*val, *trained})) == (again, 2, 10)
    assert "scan0" not in detector.config.model_dump_json()

    write_labels(undivided / "labels/later.txt", np.ones((1, 7)), ["chair"])
    assert [scene.id for scene in scenes_for(detector, undivided, "val")] == val
    assert davnet.evaluate(detector, undivided).boxes == {"chair": 2, "table": 2}


def test_a_run_that_goes_on_from_a_model_keeps_its_frame_and_scores_nothing_it_trained_on(undivided, tmp_path):
    first = train(tmp_path / "a", data=undivided, scan_format=ScanFormat(up="-z"), check=False)
    for i, scene in enumerate(scenes(30)[10:]):
        np.save(undivided / f"points/{i}.npy", scene.scan)
        write_labels(undivided / f"labels/{i}.txt", scene.boxes, scene.names)
    for resume in (False, True):
        second = train(tmp_path / "b", data=undivided, init=first, scan_format=ScanFormat(unit="m"), resume=resume)
    val, earlier = (set((tmp_path / each / "split/val.txt").read_text().split()) for each in "ba")
    assert (len(val), {each for each in val if each.startswith("scan")}) == (6, earlier)
    assert second.config.scan_format.up == "-z"


def test_another_set_with_the_same_names_is_scored_whole(undivided, tmp_path):
    detector = train(tmp_path / "run", data=undivided)
    write_folder(tmp_path / "other", {"scan": scenes(20)[10:]})
    shutil.rmtree(tmp_path / "other/ImageSets")
    assert len(scenes_for(detector, tmp_path / "other", "val")) == 10


def test_a_class_with_one_box_stays_in_train():
    data = [Scene([], [[0, 0, 0, 1, 1, 1]], ["common" if i == 0 or i > 16 else f"rare{i}"], str(i)) for i in range(20)]
    assert [scene.names for scene in split_scenes(data)[1]] == [("common",)] * 2


def test_a_scan_without_labels_is_left_out_of_an_undivided_folder(undivided):
    (undivided / "labels/scan000003.txt").unlink()
    with pytest.warns(UserWarning, match=r"1 scans have no label file.*scan000003\.npy"):
        assert len(davnet.data.read_dataset(undivided)) == 9


@pytest.mark.parametrize(("names", "splits"), [(("Train", "valid"), 10), (("monday", "tuesday"), 20)])
def test_folders_of_data_sets_are_splits_or_recordings(undivided, tmp_path, names, splits):
    for name in names:
        shutil.copytree(undivided, tmp_path / "all" / name)
    assert len({scene.id for scene in davnet.data.read_dataset(tmp_path / "all", "val")}) == splits


def test_files_in_another_frame_train_the_same_model_which_answers_in_their_frame(tmp_path):
    theirs = ScanFormat(unit="mm", up="y")
    data = [
        (1000 * each.scan[:, [0, 2, 1]] * [1, 1, -1], theirs.their_boxes(each.boxes), each.names) for each in scenes()
    ]
    assert data[0][1][0, 3:6].tolist() == [500, 900, 500]
    detector, plain = train(tmp_path / "a", data=data, scan_format=theirs, steps=1), train(tmp_path / "b", steps=1)
    assert same_weights(detector, plain)
    found, expected = davnet.load(tmp_path / "a/model.safetensors").predict(data[0][0]), plain.predict(scenes()[0].scan)
    assert len(found) > 0
    np.testing.assert_allclose(theirs.our_boxes(found.boxes), expected.boxes, atol=1e-6)
    np.testing.assert_allclose(found.uncertainty[:, 1], 1000 * expected.uncertainty[:, 2], rtol=1e-4)
    with pytest.raises(InputError, match="--unit mm"):
        train(tmp_path / "c", data=data)


def test_colour_gives_the_same_result_at_either_depth_and_its_absence_an_error():
    detector = tiny_model().replace({"preprocessing.colour": True}).build()
    xyz, colour = scenes()[0].scan, np.random.default_rng(0).integers(256, size=(400, 3))
    bytewise, shares = (detector.predict(np.hstack([xyz, each])) for each in (colour, colour / 255))
    assert len(shares) > 0
    np.testing.assert_allclose(bytewise.boxes, shares.boxes, atol=1e-5)
    with pytest.raises(InputError, match="needs colour"):
        detector.predict(xyz)


def test_intensity_is_scaled_by_the_training_scans_and_another_bit_depth_gives_the_same(tmp_path):
    data = [(np.column_stack([each.scan, np.linspace(0, 255, 400)]), each.boxes, each.names) for each in scenes()]
    detector = train(tmp_path, data=data, overrides={"model.preprocessing.intensity": True})
    assert detector.config.preprocessing.intensity_range == pytest.approx((0, 255), abs=3)
    expected = detector.predict(data[0][0])
    assert len(expected) > 0
    for factor in (257, 1 / 255):
        np.testing.assert_allclose(detector.predict(data[0][0] * [1, 1, 1, factor]).boxes, expected.boxes, atol=1e-4)


@pytest.mark.parametrize("split", ["test", "validation"])
def test_an_undivided_folder_has_no_other_split(undivided, split):
    with pytest.raises(InputError, match=f"no split '{split}', since the folder is not divided"):
        davnet.evaluate(tiny_model().build(), undivided, split)


def test_a_moved_folder_is_scored_on_the_same_scans_and_never_on_those_trained_on(undivided, tmp_path):
    detector = train(tmp_path / "run", data=undivided)
    val = (tmp_path / "run/split/val.txt").read_text().split()
    for scene in davnet.data.read_dataset(undivided):
        write_labels(undivided / f"labels/{scene.id}.txt", scene.boxes * 1.01, scene.names)
    assert [scene.id for scene in scenes_for(detector, tmp_path, "val")] == [f"data-{each}" for each in val]
    assert len(scenes_for(detector, tmp_path, "all")) == 10
    for each in val:
        (undivided / f"labels/{each}.txt").unlink()
        (undivided / f"points/{each}.npy").unlink()
    with pytest.raises(InputError, match="put in val are no longer there"):
        scenes_for(detector, tmp_path, "val")


def test_a_folder_too_small_for_val_is_scored_with_a_caution(tmp_path):
    detector = train(tmp_path / "run", data=write(tmp_path / "data", scenes(3)))
    with pytest.warns(UserWarning, match="trained on all these scenes"):
        assert len(scenes_for(detector, tmp_path / "data", "val")) == 3


@pytest.mark.parametrize("check", [False, True])
def test_damaged_scans_are_all_named_before_the_first_step(tmp_path, check):
    write_folder(tmp_path / "data", {"train": scenes(5)[:3], "val": scenes(5)[3:]})
    for name in ("train000002", "val000001"):
        path = tmp_path / f"data/points/{name}.npy"
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"(?s)train000002\.npy.*val000001\.npy"):
        train(tmp_path / "run", data=tmp_path / "data", check=check)
    assert not (tmp_path / "run/checkpoint.pt").exists()


def test_a_damaged_scan_is_found_in_a_set_large_enough_for_workers():
    data = [Scene(np.ones((5, 2 if i == 290 else 3)), id=f"n{i}") for i in range(300)]
    with pytest.raises(InputError, match="scene n290: "):
        RunData.read(data, None, ScanFormat(), None)


def test_a_val_scan_without_a_feature_that_the_model_takes_is_named():
    coloured = [(np.hstack([each.scan, np.ones_like(each.scan) / 2]), each.boxes) for each in scenes(2)]
    data = RunData.read(coloured, scenes(1), ScanFormat(), None)
    data.check_features(PreprocessingConfig(intensity=True, missing_intensity=0.5))
    with pytest.raises(InputError, match=r"needs colour, and 1 scans have none.*: room0"):
        data.check_features(PreprocessingConfig(colour=True))


def test_a_misspelt_class_in_val_stops_the_run(tmp_path):
    data = varied(30)
    data[-1].names = ("chiar", "table")
    with pytest.raises(InputError, match=r"(?s)chiar.*--no-check"):
        train(tmp_path, data=data[:25], val=data[25:])
