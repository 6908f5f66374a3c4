import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import davnet
from davnet import InputError
from davnet.data.loading.batches import Batches
from davnet.data.transforms.preprocessing import Preprocessing
from tests.tiny import TASK, tiny_recipe
from tests.training.runs import logged, scenes, train
from tests.training.two_ranks import Checksum

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folders of one program, started in either way."""
    folders = []
    for launcher, arguments in (([], ["2"]), (TORCHRUN, [])):
        folders.append(tmp_path_factory.mktemp("ranks"))
        command = [sys.executable, *launcher, "-m", "tests.training.two_ranks", folders[-1], *arguments]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr.decode()
    return folders


def test_ranks_end_with_the_saved_weights_although_one_never_sees_a_box(runs):
    saved = davnet.load(runs[0] / "run/model.safetensors").state_dict()
    for folder in runs:
        for rank in (0, 1):
            torch.testing.assert_close(torch.load(folder / f"rank{rank}.pt")["weights"], saved, rtol=0, atol=0)


def test_each_of_five_val_scenes_counts_once_on_two_ranks(runs):
    alone = davnet.evaluate(davnet.load(runs[0] / "run/model.safetensors"), scenes(5), metric=Checksum())
    assert alone.headline()["checksum"]
    assert json.loads((runs[0] / "run/scores.json").read_text()) == alone.as_dict()


def test_one_ranks_callback_stops_both_only_one_logs_and_a_timed_run_ends(runs):
    assert [row["step"] for row in logged(runs[0] / "run") if "loss" in row] == [7, 10, 13]
    (table,) = runs[0].rglob("metrics.csv")
    assert len(table.read_text().splitlines()) == 1 + len(logged(runs[0] / "run"))
    assert (runs[0] / "run/best.safetensors").exists()
    assert (runs[0] / "timed/model.safetensors").exists()


def test_ranks_follow_one_plan_whatever_their_clocks_say(runs):
    assert len(json.loads((runs[0] / "timed/recipe.json").read_text())["schedule"]["plan"]) > 1
    torch.testing.assert_close(*(torch.load(runs[0] / f"timed{rank}.pt") for rank in (0, 1)), rtol=0, atol=0)


def test_a_refusal_reaches_every_rank(runs):
    assert "already holds a run" in torch.load(runs[0] / "rank1.pt")["refusal"]


def test_ranks_share_the_batch_that_one_would_get():
    def batch(**options):
        return Batches(scenes(), TASK, Preprocessing(64), tiny_recipe().augmentation, 4, seed=0, **options)[3]

    whole = batch()
    for rank in (0, 1):
        own = batch(share=(rank, 2))
        assert torch.equal(own.points, whole.points[rank::2])
        assert torch.equal(own.targets.boxes, whole.targets.boxes[rank::2])
        assert torch.equal(own.transform.angle, whole.transform.angle[rank::2])
    with pytest.raises(InputError, match="3 devices cannot share a batch of 4"):
        batch(share=(0, 3))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"devices": 0}, "at least 1"),
    ],
)
def test_hardware_that_is_not_there_is_refused_before_any_file_is_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
