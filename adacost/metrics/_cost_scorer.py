"""Where pickles of format 1 look for the cost scorer."""

from adacost.metrics._cost import CostScorer

__all__ = ["CostScorer"]
