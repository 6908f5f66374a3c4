"""Opening a model file."""

import torch

from davnet.devices import choose_device
from davnet.files import PathLike, as_path, reading
from davnet.models.config import DetectorConfig
from davnet.models.detector import Detector
from davnet.models.model_file import SizeLimit, read_model_file


def load(path: PathLike, device: str | torch.device = "cpu") -> Detector:
    """The detector in a model file, ready to predict. Import your own components first, if it has any.

    ``device`` is ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there is one.
    """
    path = as_path(path)
    config, weights = read_model_file(path, DetectorConfig)
    with reading(path, "the detector that its config describes"):
        with SizeLimit(weights), torch.random.fork_rng(devices=[]):
            detector = config.build().float()
        detector.load_state_dict(weights)
    return detector.to(choose_device(device)).eval()
