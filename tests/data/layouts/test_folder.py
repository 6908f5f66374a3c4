import shutil

import numpy as np
import pytest

from davnet import InputError
from davnet.data import read_dataset, read_points, write_folder


@pytest.fixture
def root(tmp_path):
    """Scans a, b and b.2, whose one point and one box stand at x = 0, 1 and 2."""
    for name in ("points", "labels", "ImageSets"):
        (tmp_path / name).mkdir()
    for x, name in enumerate(["a", "b", "b.2"]):
        np.save(tmp_path / "points" / f"{name}.npy", [[x, 0, 0]])
        (tmp_path / "labels" / f"{name}.txt").write_text(f"{x} 0 0 1 1 1 0 chair\n")
    (tmp_path / "ImageSets" / "train.txt").write_text("b.2\na\n")
    (tmp_path / "ImageSets" / "val.txt").write_text("b\n")
    return tmp_path


def contents(root, split="train"):
    return [(scene.id, read_points(scene.scan).xyz[0, 0], scene.boxes[0, 0]) for scene in read_dataset(root, split)]


TRAIN = [("b.2", 2, 2), ("a", 0, 0)]


def test_a_split_pairs_its_scans_with_their_labels(root):
    assert contents(root) == TRAIN
    assert contents(root, "val") == contents(root, "Val") == [("b", 1, 1)]


def test_a_folder_without_lists_gives_every_scan(root):
    shutil.rmtree(root / "ImageSets")
    for stray in ("points/._a.npy", "points/Thumbs.db", "labels/.DS_Store"):
        (root / stray).write_bytes(b"\xff")
    assert contents(root) == [("a", 0, 0), ("b", 1, 1), ("b.2", 2, 2)]


def test_letter_case_and_spreadsheet_suffixes_do_not_matter(root):
    renames = {
        "points/a.npy": "points/a.NPY",
        "labels/a.txt": "labels/a.CSV",
        "ImageSets/train.txt": "ImageSets/Train.csv",
        "points": "Points",
        "labels": "LABELS",
        "ImageSets": "imagesets",
    }
    for old, new in renames.items():
        (root / old).rename(root / new)
    assert contents(root) == TRAIN


@pytest.mark.parametrize("text", ["\ufeffb.2 \r\n\r\na", "points/b.2.npy\na.npy\na\n", '# kept\n"b.2",\n"a",\n'])
def test_lists_as_people_save_them_give_the_same_split(root, text):
    (root / "ImageSets" / "train.txt").write_bytes(text.encode())
    assert contents(root) == TRAIN


def test_an_unknown_id_is_named_and_not_taken_for_a_similar_one(root):
    (root / "ImageSets" / "train.txt").write_text("a\n\nb.3\n")
    with pytest.raises(InputError, match=r"train\.txt, row 3: .*'b\.3'"):
        read_dataset(root)


def test_a_scan_without_a_label_file_is_not_taken_as_empty(root):
    (root / "labels" / "a.txt").unlink()
    with pytest.raises(InputError, match=r"a\.txt: no such file; .*needs an empty one"):
        read_dataset(root)


def test_labels_are_read_without_scans_until_one_is_needed(root):
    shutil.rmtree(root / "points")
    (scene,) = read_dataset(root, "val")
    with pytest.raises(InputError, match="no scan named b "):
        read_points(scene.scan)


def test_every_bad_label_file_is_named_and_a_stray_one_is_left_out(root):
    shutil.rmtree(root / "ImageSets")
    (root / "labels/classes.txt").write_text("chair\ntable\n")
    with pytest.warns(UserWarning, match=r"classes\.txt is left out"):
        assert len(read_dataset(root)) == 3
    for name in "ab":
        (root / f"labels/{name}.txt").write_text("1 2 3")
    with pytest.raises(InputError, match=r"(?s)a\.txt, row 1.*b\.txt, row 1"):
        read_dataset(root)


def test_two_scans_of_one_name_are_an_error(root):
    np.savez(root / "points" / "a.npz", [[9, 9, 9]])
    with pytest.raises(InputError, match=r"a\.npz and a\.npy"):
        read_dataset(root)


def test_an_unknown_or_empty_split_is_named(root):
    with pytest.raises(InputError, match="no split 'test', only train, val"):
        read_dataset(root, "test")
    (root / "ImageSets" / "val.txt").write_text("")
    with pytest.raises(InputError, match="no scenes in 'val'"):
        read_dataset(root, "val")


def test_written_scenes_read_back(tmp_path, rooms):
    write_folder(tmp_path, {"train": rooms[:1], "val": rooms[1:3]})
    for read, room in zip(read_dataset(tmp_path, "val"), rooms[1:3], strict=True):
        assert read.names == room.names
        np.testing.assert_allclose(read.boxes, room.boxes, atol=1e-6)
        np.testing.assert_array_equal(read_points(read.scan).xyz, room.scan.xyz)


def test_writing_never_overwrites_a_data_set(root, rooms):
    with pytest.raises(FileExistsError):
        write_folder(root, {"train": rooms[:1]})
    assert contents(root) == TRAIN


@pytest.mark.parametrize(("split", "scans", "boxes"), [("train", 45, 112), ("val", 44, 238)])
def test_real_tabletop_scans_are_all_read(real_data, split, scans, boxes):
    scenes = read_dataset(real_data / "tabletop", split)
    assert (len(scenes), sum(len(scene.boxes) for scene in scenes)) == (scans, boxes)
    assert {name for scene in scenes for name in scene.names} == {"object"}
    assert all(len(read_points(scene.scan)) == 12_000 for scene in scenes)
