"""Every labelled scan of a folder is used or named."""

import os
import shutil

import numpy as np
import pytest

import davnet
from davnet import Detections, InputError, Scene
from davnet.data import read_dataset, write_detections
from davnet.structures.scan_format import STANDARD
from davnet.training.data import RunData
from tests.data.folders import ids, varied, write, write_lists
from tests.data.layouts.kitti.frames import write_frames

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def put(root, *names, **lists):
    scenes = [Scene(each.scan, each.boxes, each.names, name) for each, name in zip(varied(9), names, strict=False)]
    return write(root, scenes, **lists)


def splits(root):
    return ids(read_dataset(root, "train")), ids(read_dataset(root, "val"))


def test_scans_that_no_list_names_are_named_once_by_a_run_and_by_check(tmp_path):
    put(tmp_path, *"abcde", train="a", val="b", test="c", trainval="abd")
    with pytest.warns(UserWarning, match=r"2 labelled scans are left out.*d\.npy, points/e\.npy$") as caught:
        data = RunData.read(tmp_path, None, STANDARD, None)
    assert (len(caught), ids(data.train), ids(data.val)) == (1, ["a"], ["b"])
    assert sum("points/d.npy" in note for note in davnet.check(tmp_path).notes) == 1


@pytest.mark.parametrize("more", ["train_day2", "Day 2 - Training", "train2"])
def test_folders_named_like_a_split_join_it(tmp_path, more):
    for name in ("train", more, "val", "val-night"):
        put(tmp_path / name, "a")
    assert splits(tmp_path) == (sorted(["a", f"{more}-a"]), ["a", "val-night-a"])


@pytest.mark.parametrize(("train", "val"), [("trainset", "valset"), ("TrainingData", "ValidationData")])
def test_a_splits_name_may_run_into_the_next_word(tmp_path, train, val):
    put(tmp_path / train, "a", "b"), put(tmp_path / val, "c")
    assert [[name[-1] for name in split] for split in splits(tmp_path)] == [["a", "b"], ["c"]]


def test_lists_may_lie_in_main(tmp_path):
    put(tmp_path, *"abc", train="ab", val="c")
    (tmp_path / "ImageSets").rename(tmp_path / "Main")
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "Main").rename(tmp_path / "ImageSets" / "Main")
    assert splits(tmp_path) == (["a", "b"], ["c"])


def test_a_deep_recording_is_read_and_a_link_back_up_is_not_followed(tmp_path):
    put(tmp_path / "x", "a"), put(tmp_path / "p/q/r/s/t", "b")
    (tmp_path / "p" / "up").symlink_to(tmp_path)
    assert ids(read_dataset(tmp_path, "all")) == ["p-q-r-s-t-b", "x-a"]


def test_a_recording_whose_name_holds_a_splits_is_just_a_recording(tmp_path):
    for name in ("train_station", "test_track"):
        put(tmp_path / name, "a")
    assert ids(read_dataset(tmp_path)) == ["test_track-a", "train_station-a"]


def test_a_folder_of_no_split_beside_the_splits_is_named(tmp_path):
    for name in ("train", "val", "holdout"):
        put(tmp_path / name, "a")
    with pytest.warns(UserWarning, match=r"holdout/points/a\.npy"):
        assert splits(tmp_path) == (["a"], ["a"])


@pytest.mark.parametrize("lists_in", [".", "training"])
@pytest.mark.parametrize("given", [".", "training"])
def test_lists_beside_or_in_training_divide_it(tmp_path, lists_in, given):
    put(tmp_path / "training", *"abc")
    put(tmp_path / "testing", "a")
    write_lists(tmp_path / lists_in, train="ac", val="b")
    assert splits(tmp_path / given) == (["a", "c"], ["b"])
    assert read_dataset(tmp_path / given)[0].scan == tmp_path / "training/points/a.npy"


def test_each_recordings_lists_hold_and_one_without_lists_is_trained_on(tmp_path):
    put(tmp_path / "monday", *"ab", train="a", val="b")
    put(tmp_path / "tuesday", *"ab", train="b", val="a")
    put(tmp_path / "2027/friday", "a")
    assert splits(tmp_path) == (["monday-a", "tuesday-b", "2027-friday-a"], ["monday-b", "tuesday-a"])


def test_a_list_over_recordings_takes_paths_and_asks_about_an_ambiguous_name(tmp_path):
    put(tmp_path / "monday", *"ab")
    put(tmp_path / "tuesday", *"ac")
    write_lists(tmp_path, train=["monday-a", "b", "c.npy"], val=[r"D:\tuesday\points\a.npy"])
    assert splits(tmp_path) == (["monday-a", "monday-b", "tuesday-c"], ["tuesday-a"])
    write_lists(tmp_path, val="a")
    with pytest.raises(InputError, match=r"val\.txt, row 1: 'a' could be monday-a or tuesday-a"):
        read_dataset(tmp_path, "val")


def test_splits_may_lie_inside_points_and_labels(tmp_path):
    put(tmp_path, *"ab")
    for path in list(tmp_path.glob("*/*")):
        os.renames(path, path.parent / {"a": "train", "b": "val"}[path.stem] / path.name)
    assert splits(tmp_path) == (["a"], ["b"])


def test_a_set_inside_another_is_named_unless_it_is_val(tmp_path):
    put(tmp_path, "a")
    put(tmp_path / "backup", "b")
    with pytest.warns(UserWarning, match=r"inside this one.*backup/points/b\.npy"):
        assert ids(read_dataset(tmp_path)) == ["a"]
    (tmp_path / "backup").rename(tmp_path / "val")
    assert splits(tmp_path) == (["a"], ["b"])


def test_kitti_frames_that_no_list_names_are_named_and_its_lists_are_found_from_training(tmp_path):
    write_frames(tmp_path, count=3)
    first, second, third = sorted(path.stem for path in tmp_path.glob("training/label_2/*"))
    shutil.rmtree(tmp_path / "ImageSets", ignore_errors=True)
    write_lists(tmp_path, train=[first], val=[second], test=[third])
    for root in (tmp_path, tmp_path / "training"):
        with pytest.warns(UserWarning, match=rf"1 labelled scans are left out.*{third}"):
            assert splits(root) == ([first], [second])


def test_uncorrected_pre_labels_are_left_out_of_every_split_with_one_warning(tmp_path):
    put(tmp_path, *"abcd", train="ab", val="cd")
    for name in "bd":
        found = Detections.from_rows(varied(1)[0].boxes, ["chair", "table"], np.array([0.9, 0.4]))
        write_detections(tmp_path / f"labels/{name}.txt", found)
    with pytest.warns(UserWarning, match=r"2 scans are left out.*corrected: labels/b\.txt, labels/d\.txt") as caught:
        data = RunData.read(tmp_path, None, STANDARD, None)
    assert (len(caught), ids(data.train), ids(data.val)) == (1, ["a"], ["c"])


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        (b"T\xfcr", b"T\xfcr"),
        (b"T\xfcr", "Tür".encode()),
        ("Tür".encode(), b"T\xfcr.npy"),
        ("Tu\u0308r".encode(), "Tür".encode()),
    ],
)
def test_a_list_finds_a_file_whose_name_is_in_another_encoding(tmp_path, name, listed):
    put(tmp_path, os.fsdecode(name), train="")
    (tmp_path / "ImageSets/train.txt").write_bytes(listed)
    assert ids(read_dataset(tmp_path)) == [os.fsdecode(name)]


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    davnet.data.write_folder("~/data", {"train": varied(2)})
    assert len(read_dataset("~/data")) == len(read_dataset(tmp_path / "data")) == 2
