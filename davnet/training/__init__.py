"""Training a recipe on a data set."""

from davnet.training.trainer import train

__all__ = ["train"]
