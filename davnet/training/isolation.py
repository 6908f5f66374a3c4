"""Keeping a run apart from the global settings of the program that starts it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from davnet.data.loading.seeding import globals_restored


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Torch's own defaults hold inside. The caller's settings and random state are back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(globals_restored(gpu=device.type == "cuda"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if torch.get_default_device().type != "cpu":  # Not always, since it slows every call into torch.
            stack.enter_context(torch.device("cpu"))
        yield
