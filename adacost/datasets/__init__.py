"""Two imbalanced data sets that load without a network."""

from adacost._utils.pickling import publish
from adacost.datasets._loaders import load_creditcard, load_nursery

__all__ = ["load_creditcard", "load_nursery"]
publish(globals())
