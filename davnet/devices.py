"""Choosing where to compute."""

import torch

from davnet.errors import InputError


def choose_device(name: str | torch.device) -> torch.device:
    """``"cpu"``, ``"cuda"``, a card such as ``"cuda:1"``, or ``"auto"`` for a GPU if there is one."""
    text = str(name).lower()
    if text == "auto":
        text = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = text.partition(":")
    if text != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise InputError(f"the device must be auto, cpu, cuda or cuda:N, got {name!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no device {text}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs")
    return torch.device(text)


def has_fast_bfloat16(card: torch.device) -> bool:
    """Whether a GPU's tensor cores take bfloat16, as NVIDIA's have since Ampere."""
    return torch.cuda.get_device_capability(card)[0] >= 8
