from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from benchmarks.ablations import runs, tables
from benchmarks.ablations.__main__ import print_table


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runs, "TRAIN_ROOMS", dict.fromkeys(runs.TRAIN_ROOMS, 4))
    monkeypatch.setattr(runs, "VAL_ROOMS", 2)
    monkeypatch.setattr(runs, "scenes_of", runs.scenes_of.__wrapped__)
    monkeypatch.setattr(tables, "scenes_of", runs.scenes_of)
    monkeypatch.setattr(tables, "STEPS", {"schedule.steps": 1})
    monkeypatch.setattr(tables, "AUTO_STEPS", {1: 1})
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)

    def table(name):
        with ThreadPoolExecutor(1) as pool:
            print_table(name, Namespace(seeds=1, out=tmp_path), pool)
        return capsys.readouterr().out

    return table


def test_every_row_of_the_papers_tables_is_printed_and_like_rows_share_a_run(tmp_path, printed):
    assert (printed("paper").count("mAP@0.5"), len(list(tmp_path.iterdir()))) == (12, 8)


def test_both_models_beliefs_are_printed(printed):
    assert printed("auto").count("predicted IoU") == 2


@pytest.mark.parametrize("name", ["bins", "tabletop", "kitti", "ideas"])
def test_no_two_rows_of_a_table_train_alike(name, printed):
    rows = tables.TABLES[name](Namespace(tabletop=runs.ROOMS, kitti="kitti")).values()
    assert len({run.key() for run in rows}) == len(rows) > 1
