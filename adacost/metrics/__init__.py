"""Metrics in money, metrics of a ranking, and scorers for searches."""

from adacost.metrics._cost import CostReport, cost_loss, cost_report, savings_score
from adacost.metrics._cost_scorer import CostScorer, make_cost_scorer

__all__ = [
    "CostReport",
    "CostScorer",
    "cost_loss",
    "cost_report",
    "make_cost_scorer",
    "savings_score",
]
