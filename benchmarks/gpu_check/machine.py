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


def kernels_in(work):
    """Kernels and copies on the card, inside graphs or not."""
    if not ON_GPU:
        return 0
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
