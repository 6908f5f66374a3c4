import subprocess
import sys

import numpy as np
import pytest
import torch

import davnet
from tests.tiny import tiny_model

IN_A_NEW_PROCESS = """
import numpy as np, torch, davnet
program = davnet.load_program("model.pt2")
torch.save([program(torch.from_numpy(scan)) for scan in np.load("scans.npz").values()], "found.pt")
"""


def assert_equal(exported, eager):
    assert exported["labels"].tolist() == eager.labels.tolist()
    for name in ("boxes", "scores", "uncertainty"):
        if getattr(eager, name) is not None:
            np.testing.assert_allclose(exported[name], getattr(eager, name), rtol=0, atol=1e-4)


def test_a_reloaded_program_equals_predict_on_other_scans(rooms, tmp_path):
    detector = tiny_model().replace({"scan_format.up": "-z"}).build()
    xyz, other = (room.scan.xyz @ detector.config.scan_format.rotation for room in rooms[:2])
    scans = [xyz, other[:100].astype(np.float32), np.hstack([xyz + 5e6, xyz]), xyz[:0]]
    davnet.export(detector, tmp_path / "model.pt2")
    np.savez(tmp_path / "scans.npz", *scans)
    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS], cwd=tmp_path, check=True)
    results = torch.load(tmp_path / "found.pt")
    assert [len(each["boxes"]) > 0 for each in results] == [True, True, True, False]
    for exported, scan in zip(results, scans, strict=True):
        assert_equal(exported, detector.predict(scan))


@pytest.mark.parametrize("name", ["auto", "iassd-kitti"])
def test_learned_samplers_and_the_other_head_export_too(rooms, tmp_path, name):
    detector = davnet.recipes.get(name, rooms).model.build()
    davnet.export(detector, tmp_path / "model.pt2")
    scan = np.pad(rooms[0].scan.xyz, ((0, 0), (0, 1)))
    expected = detector.predict(scan)
    assert len(expected) > 0
    assert_equal(davnet.load_program(tmp_path / "model.pt2")(torch.from_numpy(scan)), expected)


def test_the_sparse_backbone_is_refused(tmp_path):
    with pytest.raises(davnet.InputError, match="cannot be exported"):
        davnet.export(davnet.recipes.get("davnet-sparse-sunrgbd").model.build(), tmp_path / "model.pt2")
