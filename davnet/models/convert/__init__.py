"""Weights from other libraries' checkpoints: a module for each detector."""

from davnet.models.convert.iassd import convert_iassd
from davnet.models.convert.votenet import convert_votenet, radii_of

__all__ = ["convert_iassd", "convert_votenet", "radii_of"]
