"""Training a recipe on a data set."""

from davnet.training.callbacks import Callback, TrainingState
from davnet.training.monitors import EarlyStopping, KeepBest
from davnet.training.trainer import train

__all__ = ["Callback", "EarlyStopping", "KeepBest", "TrainingState", "train"]
