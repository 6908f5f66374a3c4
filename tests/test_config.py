import re
import sys

import pytest

from davnet import DetectorConfig, ObjectClass, Task
from davnet.heads import DARConfig, DirectRegressionConfig
from davnet.layers import SetAbstractionConfig
from davnet.samplers import FarthestPointSampler, SamplerConfig
from tests.tiny import stage, tiny_model


class KnobSamplerConfig(SamplerConfig):
    knob: int = 1

    def build(self, channels, task):
        return FarthestPointSampler()


def stage_with_stored_sampler(**sampler):
    return SetAbstractionConfig.model_validate({**stage(8, 0.1).model_dump(), "sampler": sampler})


def test_a_misspelt_argument_fails_at_once():
    with pytest.raises(ValueError, match="auxilary"):
        DARConfig(auxilary=True)


@pytest.mark.parametrize(
    ("path", "culprit"),
    [
        ("refner", "refner"),
        ("refner.auxiliary", "'refner'"),
        ("backbone.stages.0.raduis", "backbone.stages.0.raduis"),
        ("backbone.stages.2.radius", "'2'"),
        ("refiner.regression.bin", "refiner.regression.bin"),
        ("protocol.nms_iou", "protocol.nms_iou"),
    ],
)
def test_a_path_that_leads_nowhere_is_named(path, culprit):
    with pytest.raises(ValueError, match=re.escape(culprit)):
        tiny_model().replace({path: 1})


def test_neither_assignment_nor_copying_gets_around_validation():
    with pytest.raises(ValueError, match="frozen"):
        DARConfig().auxiliary = True
    with pytest.raises(ValueError, match="auxilary"):
        DARConfig().model_copy(update={"auxilary": True})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preprocessing.points": 100}, "backbone.stages.0.count is 128, but only 100"),
        ({"backbone.stages.1.count": 200}, "stages.1.count is 200, but only 128"),
        ({"backbone.propagations": [[8]] * 3}, "propagations: 2 stages"),
        ({"head.clustering.count": 129}, "head.clustering.count is 129, but there are only 128"),
        ({"refiner.regression": None, "refiner.quality": None}, "regression and quality are both None"),
        ({"refiner.regression.size_range": (1, -1)}, "refiner.regression.size_range"),
        ({"refiner.regression.bins": 2}, "refiner.regression.bins"),
        ({"assigner.positive_within": 0.7}, "negative_beyond must be at least positive_within"),
        ({"backbone.stages.0.radius": float("inf")}, "backbone.stages.0.radius"),
        ({"voting.widths": ()}, "voting.widths"),
        ({"task.classes": ()}, "task.classes"),
        ({"head": KnobSamplerConfig()}, "instance of HeadConfig"),
        ({"head.type": "PointNet2Config"}, "unknown type 'PointNet2Config'"),
        ({"head": {"widths": [8]}}, "give a 'type', one of: "),
    ],
)
def test_a_model_that_cannot_work_fails_naming_the_field(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        tiny_model().replace(changes)


def test_class_names_must_differ_by_more_than_case():
    with pytest.raises(ValueError, match="classes: names must differ"):
        Task(classes=[ObjectClass(name=name, size=(1, 1, 1)) for name in ("Chair", "chair")])


def test_changes_are_validated_together_and_touch_nothing_else():
    changed = tiny_model().replace({"preprocessing.points": 64, "backbone.stages.0.count": 64})
    assert tiny_model().differences(changed) == [
        "preprocessing.points: 512 -> 64",
        "backbone.stages.0.count: 128 -> 64",
    ]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_new_type_takes_the_fields_given_with_it_in_either_order(order):
    changes = dict(order([("regression.type", "DirectRegressionConfig"), ("regression.widths", [8])]))
    assert DARConfig().replace(changes).regression == DirectRegressionConfig(widths=(8,))


@pytest.mark.parametrize("order", [list, reversed])
def test_a_new_part_takes_the_fields_given_with_it_in_either_order(order):
    changes = dict(order([("refiner", DARConfig()), ("refiner.auxiliary", True)]))
    assert tiny_model().replace(changes).refiner == DARConfig(auxiliary=True)


def test_naming_the_present_type_keeps_its_settings():
    assert tiny_model().replace({"backbone.type": "PointNet2Config"}) == tiny_model()


def test_a_users_component_survives_json_with_its_own_fields():
    config = tiny_model().replace({"backbone.stages.1.sampler": KnobSamplerConfig(knob=7)})
    restored = DetectorConfig.model_validate_json(config.model_dump_json())
    assert restored.backbone.stages[1].sampler == KnobSamplerConfig(knob=7)
    assert restored == config


def test_a_users_component_is_found_after_its_module_was_renamed():
    assert stage_with_stored_sampler(type="__main__.KnobSamplerConfig", knob=3).sampler == KnobSamplerConfig(knob=3)


def test_a_stored_type_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "unimported_plugin.py").write_text("class Mine: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match=r"unknown type 'unimported_plugin\.Mine'.*--plugin"):
        stage_with_stored_sampler(type="unimported_plugin.Mine")
    assert "unimported_plugin" not in sys.modules
