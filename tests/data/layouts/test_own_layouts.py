import json

import numpy as np
import pytest

import davnet
from davnet import InputError, ScanFormat, Scene
from davnet.data import FolderLayout, Layout, derive_task, read_dataset, read_points, write_folder
from tests.data.runs import record_inputs, train_with_a_break
from tests.tiny import tiny_recipe


class IndexLayout(Layout):
    def holds(self, root):
        return (root / "own-index.json").exists()

    def splits(self, root):
        return list(self.index(root))

    def read(self, root, split):
        return [Scene(root / f"{id}.npy", boxes, names, id) for id, boxes, names in self.index(root)[split]]

    def index(self, root):
        return json.loads((root / "own-index.json").read_text())


@pytest.fixture
def root(rooms, tmp_path):
    """In millimetres."""
    rows = []
    for i, room in enumerate(rooms[:3]):
        np.save(tmp_path / f"{i}.npy", 1000 * room.scan.xyz[::4])
        rows.append([str(i), (room.boxes * [*[1000] * 6, 1]).tolist(), room.names])
    (tmp_path / "own-index.json").write_text(json.dumps({"Training": rows[:2], "Validation": rows[2:]}))
    return tmp_path


@pytest.mark.filterwarnings("ignore:.*the class 'cabinet'")
def test_an_own_layout_is_converted_trained_on_resumed_and_scored(root, rooms, monkeypatch):
    millimetres = ScanFormat(unit="mm")
    (scene,) = read_dataset(root, "val", millimetres)
    assert scene.boxes == pytest.approx(rooms[2].boxes)
    assert read_points(scene).xyz == pytest.approx(rooms[2].scan.xyz[::4])
    detector = train_with_a_break(tiny_recipe(derive_task(rooms[:2])), root, root, monkeypatch, scan_format=millimetres)
    inputs = record_inputs(monkeypatch)
    davnet.evaluate(detector, root)
    (points,) = inputs
    assert points[0, :, :3].std(dim=0).numpy() == pytest.approx(rooms[2].scan.xyz.std(axis=0), rel=0.2)


def test_an_own_layout_beats_ours_and_a_subclass_its_parent(root, rooms):
    write_folder(root, {"train": rooms[:1]})
    assert [scene.id for scene in read_dataset(root)] == ["0", "1"]

    class Reversed(IndexLayout):
        def holds(self, folder):
            return folder == root

        def read(self, root, split):
            return super().read(root, split)[::-1]

    assert [scene.id for scene in read_dataset(root)] == ["1", "0"]


def test_two_equal_claims_are_refused_until_one_has_priority(root, rooms):
    write_folder(root, {"train": rooms[:1]})

    class Rival(FolderLayout):
        priority = 0

        def holds(self, folder):
            return folder == root

    with pytest.raises(InputError, match=r"the layouts (Rival and IndexLayout|IndexLayout and Rival)"):
        read_dataset(root)
    Rival.priority = 1
    assert [scene.id for scene in read_dataset(root)] == ["train000000"]


@pytest.mark.parametrize(
    ("scenes", "message"),
    [([()], "item 0 is a tuple"), ([Scene([])], "item 0 has ''"), ([Scene([], id="a")] * 2, "item 1 has 'a'")],
)
def test_what_a_layout_returns_is_checked(root, monkeypatch, scenes, message):
    monkeypatch.setattr(IndexLayout, "read", lambda *_: scenes)
    with pytest.raises(InputError, match=rf"IndexLayout\.read must .* {message}"):
        read_dataset(root)
