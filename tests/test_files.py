import errno
import json
import os
from pathlib import Path

import pytest

from davnet import InputError
from davnet.files import as_path, atomic_write, read_json, read_lines, reading, refuse_to_replace, write_json


def test_a_file_is_replaced_only_once_it_is_complete(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    path = tmp_path / "scores.json"
    path.write_bytes(b"old")
    with pytest.raises(TypeError):
        write_json(path, {"score": object()})
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_json_is_written_as_readable_utf8_into_a_new_folder(tmp_path):
    path = tmp_path / "new" / "scores.json"
    write_json(path, {"Tür": 1.5})
    assert "Tür" in path.read_text(encoding="utf-8")
    assert json.loads(path.read_bytes()) == {"Tür": 1.5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_keep_their_numbers_when_blank_ones_are_skipped(tmp_path, encoding):
    path = tmp_path / "list.txt"
    path.write_bytes("Tür\r\n\r\n,,,\r\n  b \r\n".encode(encoding))
    assert read_lines(path) == [(1, "Tür"), (4, "b")]


def test_text_in_an_unknown_encoding_is_refused_by_name(tmp_path):
    path = tmp_path / "list.txt"
    path.write_bytes("Tür".encode("cp1252"))
    with pytest.raises(InputError, match=r"list\.txt: cannot be read as UTF-8"):
        read_lines(path)


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"), reading(tmp_path / "absent", "text"):
        pass
    with pytest.raises(InputError, match="is a folder"), reading(tmp_path, "text"):
        pass


@pytest.mark.parametrize(
    "name", ["data/a.ply", "link.ply", "hard.ply", "linked/a.ply", "new/../data/a.ply", "~/link.ply"]
)
def test_an_input_is_known_by_any_of_its_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (scan := tmp_path / "data" / "a.ply").parent.mkdir()
    scan.touch()
    Path("link.ply").symlink_to(scan)
    Path("hard.ply").hardlink_to(scan)
    Path("linked").symlink_to(scan.parent)
    with pytest.raises(InputError, match=r"a\.ply, and would be overwritten"):
        refuse_to_replace(name, [None, "absent.ply", scan])


def test_other_files_may_be_written(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    refuse_to_replace(tmp_path / "a", [tmp_path / "b"])
    refuse_to_replace(tmp_path / "new", [tmp_path / "b", tmp_path / "absent"])


def test_a_tilde_is_the_home_folder_unless_it_starts_a_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert as_path("~/runs/x") == tmp_path / "runs" / "x"
    assert as_path("~draft.ply") == Path("~draft.ply")


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"No space left.*model"), atomic_write(tmp_path / "model"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_latin_1_file_name_survives_json(tmp_path):
    write_json(tmp_path / "a.json", [name := os.fsdecode(b"T\xfcr.ply")])
    assert read_json(tmp_path / "a.json") == [name]


def test_a_parsers_panic_is_a_fault_of_the_file_but_ctrl_c_is_not(tmp_path):
    (path := tmp_path / "old.laz").touch()
    with pytest.raises(InputError, match=r"old\.laz: cannot be read as a scan: no"), reading(path, "a scan"):
        raise type("PanicException", (BaseException,), {})("not implemented")
    with pytest.raises(KeyboardInterrupt), reading(path, "a scan"):
        raise KeyboardInterrupt
