from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import torch

from benchmarks.ablations import runs, tables
from benchmarks.ablations.__main__ import print_table


def test_every_row_of_the_papers_tables_is_printed_and_like_rows_share_a_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runs, "TRAIN_ROOMS", dict.fromkeys(runs.TRAIN_ROOMS, 4))
    monkeypatch.setattr(runs, "VAL_ROOMS", 2)
    monkeypatch.setattr(runs, "scenes_of", runs.scenes_of.__wrapped__)
    monkeypatch.setattr(tables, "scenes_of", runs.scenes_of)
    monkeypatch.setattr(tables, "STEPS", {"schedule.steps": 1})
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    with ThreadPoolExecutor(1) as pool:
        print_table("paper", Namespace(seeds=1, out=tmp_path), pool)
    text = capsys.readouterr().out
    assert (text.count("mAP@0.5"), len(list(tmp_path.iterdir()))) == (12, 8)
    assert "predicted IoU" in text
