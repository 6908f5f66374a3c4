import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import davnet
from tests.training.runs import files


def test_a_scan_brings_its_labels_and_gives_a_page_and_a_picture(davnet_command, data_folder):
    davnet_command("show", data_folder / "points/val000000.npy")
    assert '"text": "chair"' in Path("val000000-view.html").read_text()
    assert Path("val000000-view.png").read_bytes().startswith(b"\x89PNG")


def test_a_data_sets_scene_is_shown_with_a_model_or_with_saved_predictions(davnet_command, data_folder, model_file):
    davnet_command("predict", model_file, data_folder, "--out", "found")
    tables = []
    for option in (("--model", model_file), ("--predictions", "found/train000001.txt")):
        davnet_command("show", data_folder, "--scene", "train000001", *option, "--min-score", 0, "--out", "a.html")
        tables.append(Path("a.html").read_text().count("<td>chair</td>"))
    assert tables[0] == tables[1] > 0


def test_a_wrong_id_or_suffix_is_named(davnet_command, data_folder):
    assert "no scene 'x'" in davnet_command("show", data_folder, "--scene", "x", fails=True)
    assert ".html or .png" in davnet_command("show", data_folder, "--out", "a.gif", fails=True)


@pytest.mark.parametrize("out", ["frame/depth/a.png", "frame/image/a.png", "link.png"])
def test_a_depth_frame_is_not_replaced_by_its_picture(davnet_command, out):
    for name in ("depth", "image", "extrinsics"):
        Path("frame", name).mkdir(parents=True)
    Image.fromarray(np.full((8, 8), 16_000, np.uint16)).save("frame/depth/a.png")
    Image.new("RGB", (8, 8)).save("frame/image/a.png")
    for name in ("extrinsics/a.txt", "intrinsics.txt"):
        np.savetxt(f"frame/{name}", np.eye(3))
    Path("link.png").hardlink_to("frame/depth/a.png")
    before = files(Path())
    text = davnet_command("show", "frame/depth/a.png", "--out", "a.html", "--out", out, fails=True)
    assert "would be overwritten" in text
    with pytest.raises(davnet.InputError, match="would be overwritten"):
        davnet.show("frame/depth/a.png").save(out)
    assert files(Path()) == before


def test_a_latin_1_name_is_drawn_whatever_backend_jupyter_named(data_folder, tmp_path):
    name = os.fsdecode(b"T\xfcr")
    shutil.copy(data_folder / "points/val000000.npy", tmp_path / f"{name}.npy")
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-m", "davnet", "show", f"{name}.npy"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / f"{name}-view.png").read_bytes().startswith(b"\x89PNG")
    assert "Tür.npy" in (tmp_path / f"{name}-view.html").read_text(encoding="utf-8")
