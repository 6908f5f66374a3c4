import pytest

from davnet import recipes
from davnet.recipes import OneCycle, Schedule, StepDecay


@pytest.mark.parametrize("steps", [10, 18_000])
def test_a_step_count_stretches_the_whole_schedule(steps):
    schedule = Schedule(epochs=180, steps=steps, learning_rate=2, decay=StepDecay(at_epochs=(90,), by=0.25))
    assert [schedule.learning_rate_at(step) for step in (0, steps // 2 - 1, steps // 2)] == [2, 2, 0.5]


def test_one_cycle_rises_from_a_tenth_then_falls_along_a_cosine():
    schedule = Schedule(steps=100, learning_rate=1, decay=OneCycle(warm_up=0.2))
    rates = [schedule.learning_rate_at(step) for step in (0, 10, 20, 40, 60, 100)]
    assert rates == pytest.approx([0.1, 0.55, 1, 0.5 + 0.5**1.5, 0.5, 0])


def test_norm_momentum_halves_down_to_a_floor():
    schedule = Schedule(epochs=200, steps=200, halve_norm_momentum_every=20)
    assert [schedule.norm_momentum_at(step) for step in (0, 19, 20, 45, 199)] == [0.5, 0.5, 0.25, 0.125, 0.001]
    assert Schedule(steps=200).norm_momentum_at(150) == 0.1


def test_ia_ssds_cycle_is_the_published_one():
    schedule = recipes.get("iassd-kitti").schedule.replace(steps=100)
    assert [schedule.learning_rate_at(step) for step in (0, 40, 100)] == pytest.approx([0.001, 0.01, 1e-7])
    assert [schedule.momentum_at(step) for step in (0, 40, 100)] == pytest.approx([0.95, 0.85, 0.95])


def test_a_new_plan_keeps_the_past_and_spreads_the_rest():
    schedule = Schedule(epochs=100, learning_rate=1, decay=StepDecay(at_epochs=(25, 75), by=0.5))
    first = schedule.replanned(2, 102)
    second = first.replanned(52, 62)
    assert [second.learning_rate_at(step) for step in (0, 26, 28, 56, 58)] == [1, 1, 0.5, 0.5, 0.25]
    assert (second.as_planned_at(51), second.as_planned_at(1)) == (first, schedule)
    assert second.replace(steps=500) == schedule.replace(steps=500)
    with pytest.raises(ValueError, match="within the pair before"):
        first.replanned(102, 200)
