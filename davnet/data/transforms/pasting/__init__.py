"""Augmentation by pasting labelled objects from any of a set's scenes, with their points."""

from davnet.data.transforms.pasting.bank import ObjectBank, Pasting

__all__ = ["ObjectBank", "Pasting"]
