"""On files built to the releases' formats, which may not be passed on."""

import json

import numpy as np
import pytest
import scipy.io
import trimesh
from PIL import Image

from davnet import InputError
from davnet.data import prepare, read_dataset, read_points
from davnet.data.layouts.preparation.jobs import Job

PREFIX = "/n/fs/sun3d/data/SUNRGBD/kv1"


def struct(rows, names):
    return np.array([tuple(row) for row in rows], dtype=[(name, object) for name in names.split()])


@pytest.fixture
def sun(tmp_path, request):
    """Three frames, with two boxes, one and none. The only depth is 2 m, at column 3 and row 2, counted from 1."""
    raw, prefix = tmp_path / "raw", getattr(request, "param", PREFIX)
    for name in "abc":
        for kind, pixels in (
            ("depth", np.uint16([[0, 0, 0], [0, 0, 2000 << 3]])),
            ("image", np.full((2, 3, 3), 51, np.uint8)),
        ):
            (raw / "SUNRGBD/kv1" / name / kind).mkdir(parents=True)
            Image.fromarray(pixels).save(raw / "SUNRGBD/kv1" / name / kind / "0.png")
    for path, seat in (("SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat", "chair"), ("SUNRGBDMeta3DBB_v2.mat", "sofa")):
        boxes = [(name, [1.0, 2, 3], [0.25, -0.5, 0.4], [0.0, 1, 0]) for name in (seat, "lamp")]
        frames = [
            (
                f"{prefix}/{name}/depth/0.png",
                f"{prefix}/{name}//image/0.png",
                [[4.0, 0, 1], [0, 2, 1], [0, 0, 1]],
                [[0.0, -1, 0], [1, 0, 0], [0, 0, 1]],
                struct(boxes[:count], "classname centroid coeffs orientation") if count else [],
            )
            for name, count in zip("abc", (2, 1, 0), strict=True)
        ]
        (raw / path).parent.mkdir(parents=True, exist_ok=True)
        scipy.io.savemat(raw / path, {"SUNRGBDMeta": struct(frames, "depthpath rgbpath K Rtilt groundtruth3DBB")})
    (raw / "SUNRGBDtoolbox/traintestSUNRGBD").mkdir()
    lists = {
        "alltrain": np.array([f"{PREFIX}/a", f"{PREFIX}/c/"], object),
        "alltest": np.array([f"{PREFIX}/b"], object),
    }
    scipy.io.savemat(raw / "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat", lists)
    return raw


@pytest.mark.parametrize("workers", [0, 2])
def test_sun_rgbd_gives_upright_points_and_both_versions_of_its_labels(sun, tmp_path, workers):
    prepare(sun, tmp_path / "out", workers)
    first, empty = read_dataset(tmp_path / "out")
    assert (first.id, first.names, empty.id, empty.names) == ("000001", ("chair",), "000003", ())
    np.testing.assert_allclose(first.boxes, [[1, 2, 3, 1, 0.5, 0.8, np.pi / 2]])
    cloud = read_points(first.scan)
    np.testing.assert_allclose(np.hstack([cloud.xyz, cloud.colour]), [[-2, 1, -1, 0.2, 0.2, 0.2]], atol=1e-6)
    assert [scene.names for scene in read_dataset(tmp_path / "out/sunrgbd_pc_bbox_votes_50k_v2_val", "val")] == [
        ("sofa",)
    ]


@pytest.mark.parametrize(
    "sun",
    ["/" + PREFIX, "/data1/someone/SUNRGBD/kv1", "/data1/SUNRGBD/SUNRGBD/kv1", r"D:\sets\SUNRGBD\kv1"],
    indirect=True,
)
def test_paths_in_the_metadata_count_from_the_folder_sunrgbd(sun, tmp_path):
    prepare(sun, tmp_path / "out", 0)
    assert [scene.id for scene in read_dataset(tmp_path / "out")] == ["000001", "000003"]


@pytest.mark.parametrize(
    ("sun", "reason"), [("/data1/kv1", "does not lead through"), ("/SUNRGBD/kv9", "lists none of")], indirect=["sun"]
)
def test_metadata_that_names_no_listed_frame_is_refused(sun, tmp_path, reason):
    with pytest.raises(InputError, match=reason):
        prepare(sun, tmp_path / "out", 0)


def test_both_versions_share_their_points_on_disk_and_a_tilde_is_the_home_folder(sun, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert prepare("~/raw", "~/out", 0) == 3
    first, second = (tmp_path / "out").glob("*_val/000002_pc.npz")
    assert first.samefile(second)


def test_a_missing_file_is_named_and_a_second_run_makes_only_what_is_lacking(sun, tmp_path):
    image = sun / "SUNRGBD/kv1/a/image/0.png"
    image.rename(tmp_path / "aside")
    with pytest.raises(InputError, match=r"a/image/0\.png: no such file"):
        prepare(sun, tmp_path / "out", 0)
    made = {path: path.stat().st_ino for path in (tmp_path / "out").rglob("*.np?")}
    assert len(made) == 8
    (tmp_path / "aside").rename(image)
    prepare(sun, tmp_path / "out", 0)
    assert made == {path: path.stat().st_ino for path in made}
    assert len(read_dataset(tmp_path / "out")) == 2


def test_an_interrupted_folder_is_not_taken_for_a_whole_set(sun, tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "run", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prepare(sun, tmp_path / "out", 0)
    with pytest.raises(InputError, match="partly prepared"):
        read_dataset(tmp_path / "out")


def test_scannets_boxes_enclose_its_aligned_instances(tmp_path):
    raw = tmp_path / "raw"
    for split, name in (("train", "scene0000_00"), ("val", "scene0001_00")):
        (folder := raw / "scans" / name).mkdir(parents=True)
        mesh = trimesh.Trimesh(
            [[0, 0, 0], [1, 2, 3], [5, 5, 0], [6, 6, 1]], [[0, 1, 2]], vertex_colors=[[255, 0, 0]] * 4, process=False
        )
        mesh.export(folder / f"{name}_vh_clean_2.ply")
        (folder / f"{name}.txt").write_text("axisAlignment = 0 -1 0 10 1 0 0 0 0 0 1 0 0 0 0 1\ncolorHeight = 968\n")
        (folder / f"{name}_vh_clean_2.0.010000.segs.json").write_text('{"segIndices": [7, 8, 9, 9]}')
        groups = [
            {"objectId": 0, "label": "office chair", "segments": [7, 8]},
            {"objectId": 1, "label": "wall", "segments": [9]},
        ]
        (folder / f"{name}.aggregation.json").write_text(json.dumps({"segGroups": groups}))
        (raw / f"scannetv2_{split}.txt").write_text(name)
    with pytest.raises(InputError, match=r"scannetv2-labels\.combined\.tsv: no such file"):
        prepare(raw, tmp_path / "out", 0)
    (raw / "scannetv2-labels.combined.tsv").write_text("id\traw_category\tnyu40id\n1\toffice chair\t5\n2\twall\t1\n")
    assert prepare(raw, tmp_path / "out", 0) == 2
    (scene,) = read_dataset(tmp_path / "out", "val")
    cloud = read_points(scene.scan)
    assert (scene.names, scene.boxes.tolist()) == (("chair",), [[9, 0.5, 1.5, 2, 1, 3, 0]])
    assert sorted(cloud.xyz[cloud.instances == 1].tolist()) == [[8, 1, 3], [10, 0, 0]]


def test_matlabs_frame_gives_the_boxes_and_points_that_votenet_made_of_it(real_data):
    (ours,) = read_dataset(real_data / "formats/sunrgbd-trainval")
    theirs = next(scene for scene in read_dataset(real_data / "sunrgbd-mini", "val") if scene.id == "000003")
    assert ours.names == theirs.names
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-6)
    np.testing.assert_allclose(*(read_points(each.scan).xyz.mean(axis=0) for each in (ours, theirs)), atol=0.02)
