"""Imbalanced data that needs no network: two data sets, and a simulated log."""

from adacost._saving.records import publish
from adacost.datasets._loaders import load_creditcard, load_nursery
from adacost.datasets._payments import make_payments

__all__ = ["load_creditcard", "load_nursery", "make_payments"]
publish(globals())
