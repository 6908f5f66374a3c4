import torch

from davnet.ops import cpu, cuda, selftest

OPERATORS = {name for name, _ in selftest.sample_calls()}


def test_doctor_names_versions_and_each_operators_backend(davnet_command):
    text = davnet_command("doctor")
    assert torch.__version__ in text
    for_gpus_alone = 4
    assert (text.count("C++: ok"), text.count("reference: ok")) == (len(OPERATORS) - for_gpus_alone, for_gpus_alone)


def test_doctor_says_when_the_references_run(davnet_command, monkeypatch):
    monkeypatch.setattr(cpu, "extension", lambda: None)
    assert davnet_command("doctor").count("reference: ok") == len(OPERATORS)


def test_doctor_fails_on_a_kernel_that_is_wrong(davnet_command, monkeypatch):
    monkeypatch.setattr(cpu.extension(), "ball_query", lambda *arguments: arguments[-2].fill(0))
    text = davnet_command("doctor", fails=True)
    assert text.count("WRONG") == 1
    assert "ball_query on cpu" in text


def test_doctor_fails_if_a_cuda_kernel_did_not_load(davnet_command, monkeypatch):
    monkeypatch.setattr(cuda, "failures", {"knn": "unsupported architecture"})
    assert "knn: unsupported architecture" in davnet_command("doctor", fails=True)
