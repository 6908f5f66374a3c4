import torch

from benchmarks.timing import median_seconds
from davnet.devices import choose_device

DEVICE = choose_device("auto")
ON_GPU = DEVICE.type == "cuda"
NAME = torch.cuda.get_device_name() if ON_GPU else "the CPU, as a rehearsal at a small size"


def milliseconds(work):
    """For each call, when many are queued without waiting, as in training."""
    calls = 10 if ON_GPU else 1

    def burst():
        for _ in range(calls):
            work()

    return 1000 * median_seconds(burst, 5 if ON_GPU else 1, torch.cuda.synchronize if ON_GPU else lambda: None) / calls
