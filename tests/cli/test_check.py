import shutil
from pathlib import Path


def test_it_fails_only_for_a_fault(davnet_command, data_folder):
    assert "3 in train, 2 in val" in davnet_command("check", data_folder)
    shutil.copytree(data_folder, "copy")
    Path("copy/points/val000000.npy").unlink()
    assert "no scan named val000000" in " ".join(davnet_command("check", "copy", fails=True).split())
