"""Val is unseen."""

import hashlib
import itertools
import shutil

import numpy as np
import pytest

from davnet import Scene
from davnet.data import read_dataset
from davnet.data.splits.splitting import SplitRecord, split_scenes
from davnet.structures.scan_format import STANDARD
from davnet.training.data import RunData
from tests.data.folders import frames, ids, varied, write


def read(root, earlier=None):
    return RunData.read(root, None, STANDARD, earlier)


def by_lot(scenes):
    return sorted(scenes, key=lambda scene: hashlib.sha256(scene.id.encode()).hexdigest())


def format_1_record(train, val):
    def mark(scene):
        name, labels = (
            hashlib.sha256(each).hexdigest() for each in (scene.id.encode(), scene.boxes.round(3).tobytes())
        )
        return f"{name[:12]}-{labels[:6]}"

    return SplitRecord(train=[mark(each) for each in train], val=[mark(each) for each in val])


def test_a_fixed_sensors_background_does_not_make_its_scenes_duplicates():
    train, val = split_scenes(varied(30))
    assert (len(train), len(val)) == (24, 6)


@pytest.mark.parametrize("change", ["same", "relabelled", "rounded", "thinned", "turned"])
def test_a_copy_stays_with_its_original(change):
    scenes = varied(20)
    for i, each in enumerate(scenes[:20]):
        scan, boxes, names = {
            "same": (each.scan, each.boxes, each.names),
            "relabelled": (each.scan[::-1].astype(np.float32), each.boxes[:1] + 0.3, each.names[:1]),
            "rounded": (each.scan.round(2), each.boxes.round(2), each.names),
            "thinned": (each.scan[::2], each.boxes + 0.01, each.names),
            "turned": (each.scan * [-1, -1, 1], each.boxes * [-1, -1, 1, 1, 1, 1, 1], each.names),
        }[change]
        scenes.append(Scene(scan, boxes, names, f"copy{7 * i % 20}"))
    val = split_scenes(scenes)[1]
    assert len(val) == 8
    assert [each in val for each in scenes[:20]] == [each in val for each in scenes[20:]]


@pytest.mark.parametrize(("recordings", "length", "expected"), [(10, 4, 8), (6, 5, 5), (3, 10, 10)])
def test_recordings_stay_whole_whatever_their_frames_are_called(recordings, length, expected):
    scenes = [frame for each in varied(recordings) for frame in frames(each, length, 0.005)]
    for scene, name in zip(scenes, np.random.default_rng(0).permutation(len(scenes)), strict=True):
        scene.id = str(name)
    train, val = split_scenes(scenes)
    assert (len(val), len(train)) == (expected, len(scenes) - expected)
    assert all(len({each in val for each in recording}) == 1 for recording in itertools.batched(scenes, length))


@pytest.mark.parametrize("step", [0.02, 0.15])
def test_one_recording_gives_val_a_stretch_and_names_the_frames_beside_it(tmp_path, step, recwarn):
    data = read(write(tmp_path, frames(varied(1)[0], 40, step)))
    train, val = ({int(each.id[3:]) for each in scenes} for scenes in (data.train, data.val))
    assert len(val) == max(val) - min(val) + 1 >= 5
    assert min(abs(a - b) for a in train for b in val) * step > 0.06
    assert len(train) >= 25
    assert (len(train) + len(val) < 40) == any("nearly repeat scans of val" in str(each.message) for each in recwarn)
    assert ids(read(tmp_path, data.split_record()).train) == ids(data.train)


def test_frames_that_all_show_the_same_give_no_val(tmp_path):
    with pytest.warns(UserWarning, match="none of the 10 scans can be set aside"):
        data = read(write(tmp_path, frames(varied(1)[0], 10, 0)))
    assert (len(data.train), data.val) == (10, [])


def test_a_real_drive_is_cut_in_few_places(real_data):
    drive = [scene for scene in read_dataset(real_data / "kitti-mini") if scene.id >= "100000"]
    val = split_scenes(drive)[1]
    assert len(val) >= 8
    assert sum((a in val) != (b in val) for a, b in itertools.pairwise(drive)) <= 2


@pytest.mark.parametrize("old", [False, True])
def test_a_later_run_on_the_parent_folder_keeps_val_and_adds_only_unseen_scans(tmp_path, old):
    first = read(write(tmp_path / "monday", varied(15)))
    record = format_1_record(first.train, first.val) if old else first.split_record()
    neighbours = [
        frames(Scene(np.load(each.scan), each.boxes, each.names, each.id), 2, 0.01)[1] for each in first.train
    ]
    write(tmp_path / "tuesday", varied(13, seed=1, name="new") + neighbours)
    val = ids(read(tmp_path, record).val)
    assert len(val) == 8
    assert [each for each in val if "new" not in each] == [f"monday-{each}" for each in ids(first.val)]


def test_scans_are_known_when_renamed_and_relabelled_and_after_a_run_on_other_data(tmp_path):
    scenes = varied(20)
    first = read(write(tmp_path / "a", scenes[:15], train=ids(scenes[:15])))
    second = read(write(tmp_path / "b", varied(5, seed=1)), first.split_record())
    write(tmp_path / "c", [Scene(each.scan, each.boxes * 1.01, each.names, str(i)) for i, each in enumerate(scenes)])
    val = read(tmp_path / "c", second.split_record()).val
    assert len(val) == 4
    assert all(int(each.id) >= 15 for each in val)


def test_a_format_1_run_resumes_with_its_own_split(tmp_path):
    scenes = read_dataset(write(tmp_path, frames(varied(1)[0], 20, 0.005)))
    val = [each for each in scenes if each in by_lot(scenes)[:4]]
    train = [each for each in scenes if each not in val]
    data = read(tmp_path, format_1_record(train, val))
    assert (ids(data.train), ids(data.val)) == (ids(train), ids(val))


@pytest.mark.filterwarnings("ignore:none of the")
def test_a_run_whose_val_had_no_box_resumes_with_the_same_scenes_and_counts_them_as_trained(tmp_path):
    scenes = by_lot(varied(10))
    write(tmp_path / "a", [Scene(each.scan, id=each.id) for each in scenes[:2]] + scenes[2:])
    shutil.copy(tmp_path / "a/points" / f"{scenes[0].id}.npy", tmp_path / "a/points" / f"{scenes[1].id}.npy")
    first = read(tmp_path / "a")
    assert (len(first.train), first.val) == (10, [])
    assert ids(read(tmp_path / "a", first.split_record()).train) == ids(first.train)
    assert set(first.split_record().sides(first.train)) == {"train"}


def test_a_copy_across_a_given_split_is_named(tmp_path):
    scenes = varied(4)
    scenes.append(Scene(scenes[0].scan, scenes[0].boxes, scenes[0].names, "s0 (1)"))
    data = read(write(tmp_path, scenes, train=ids(scenes[:3]), val=ids(scenes[3:])))
    with pytest.warns(UserWarning, match=r"1 scans are in both train and val.*: s0 \(1\)$"):
        data.check(show=False)


def test_val_takes_a_whole_drive_rather_than_frames_of_the_cars_that_are_trained_on(real_data):
    drives = read_dataset(real_data / "kitti-mini", "train")
    train, val = split_scenes(drives)
    trained, scored = ({tuple(box[3:6].round(3)) for scene in side for box in scene.boxes} for side in (train, val))
    assert (len(train), len(val)) == (103, 10)
    assert trained.isdisjoint(scored)


def test_val_takes_a_whole_recording_that_is_longer_than_a_fifth():
    scenes = varied(40)
    for i, scene in enumerate(scenes):
        scene.boxes[0, 3:6] = 0.5, 0.5, 0.9 + i // 10 / 100
        scene.boxes[1, 3:6] = 1.2, 0.8, 0.7 + i // 10 / 100 + i % 2 / 1000
    _, val = split_scenes(scenes)
    assert (len(val), len({scene.boxes[0, 5] for scene in val})) == (10, 1)
