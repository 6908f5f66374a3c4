"""Augmentation by pasting labelled objects from other scenes, with their points."""

from davnet.data.pasting.bank import ObjectBank, Pasting

__all__ = ["ObjectBank", "Pasting"]
