"""Where pickles of format 1 look for the cost scorer."""

from adacost.metrics._cost import CostScorer, make_cost_scorer

__all__ = ["CostScorer", "make_cost_scorer"]
