import torch

from davnet.ops import cpu


def test_doctor_names_versions_and_each_operators_backend(davnet_command):
    text = davnet_command("doctor")
    assert torch.__version__ in text
    assert text.count("C++: ok") == len(list(torch.ops.davnet))


def test_doctor_says_when_the_references_run(davnet_command, monkeypatch):
    monkeypatch.setattr(cpu, "extension", lambda: None)
    assert davnet_command("doctor").count("reference: ok") == len(list(torch.ops.davnet))


def test_doctor_fails_on_a_kernel_that_is_wrong(davnet_command, monkeypatch):
    monkeypatch.setattr(cpu.extension(), "ball_query", lambda *arguments: arguments[-2].fill(0))
    text = davnet_command("doctor", fails=True)
    assert text.count("WRONG") == 1
    assert "ball_query on cpu" in text
