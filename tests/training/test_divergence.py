import itertools

import pytest

from davnet import Detector, TrainingDivergedError
from davnet.data import Augmentation
from davnet.data.loading.batches import Batches
from davnet.training.checkpoint import Checkpoint
from tests.tiny import TASK
from tests.training.runs import logged, same_weights, scenes, train


def test_a_nan_loss_names_step_term_and_scenes_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    unbroken = train(tmp_path / "unbroken", steps=20)
    loss, step = Detector.loss, itertools.count(1)

    def failing_loss(*arguments):
        terms = loss(*arguments)
        return terms | {"vote": terms["vote"] * float("nan")} if next(step) == 13 else terms

    out = tmp_path / "run"
    first, second = Batches(scenes(), TASK, unbroken.preprocessing, Augmentation(), 2, seed=0).scenes_at(12)
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "loss", failing_loss)
        with pytest.raises(TrainingDivergedError, match=f"^step 13: vote\\b.* scenes room{first}, room{second}\\."):
            train(out, steps=20, checkpoint_seconds=0)
    assert Checkpoint.load(out / "checkpoint.pt").step == logged(out)[-1]["step"] == 10
    assert not (out / "model.safetensors").exists()
    assert same_weights(train(out, steps=20, resume=True), unbroken)


def test_a_learning_rate_far_too_high_stops_the_run(tmp_path):
    with pytest.raises(TrainingDivergedError, match=r"lower schedule\.learning_rate"):
        train(tmp_path, steps=10, overrides={"schedule.learning_rate": 1e30}, checkpoint_seconds=0)
    assert all(weight.isfinite().all() for weight in Checkpoint.load(tmp_path / "checkpoint.pt").weights.values())
