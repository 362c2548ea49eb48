"""Metrics in money, metrics of a ranking, scorers for searches, and the monitor."""

from adacost._evaluation.cost_report import CostReport
from adacost._saving.records import publish
from adacost.metrics._comparison import SavingsComparison, compare_savings
from adacost.metrics._cost import cost_loss, cost_report, savings_score
from adacost.metrics._cost_scorer import CostScorer, make_cost_scorer
from adacost.metrics._curves import cost_curve, net_benefit, threshold_curve
from adacost.metrics._monitor.monitor import monitor
from adacost.metrics._monitor.report import Alarm, MonitorReport
from adacost.metrics._profit import (
    ProfitScorer,
    expected_maximum_profit,
    make_profit_scorer,
)
from adacost.metrics._ranking import (
    best_f_score,
    h_measure,
    precision_at_k,
    precision_at_recall,
    recall_at_precision,
)
from adacost.metrics._ranking_scorer import RankingScorer, make_ranking_scorer
from adacost.metrics._segments import compare_segments

__all__ = [
    "Alarm",
    "CostReport",
    "CostScorer",
    "MonitorReport",
    "ProfitScorer",
    "RankingScorer",
    "SavingsComparison",
    "best_f_score",
    "compare_savings",
    "compare_segments",
    "cost_curve",
    "cost_loss",
    "cost_report",
    "expected_maximum_profit",
    "h_measure",
    "make_cost_scorer",
    "make_profit_scorer",
    "make_ranking_scorer",
    "monitor",
    "net_benefit",
    "precision_at_k",
    "precision_at_recall",
    "recall_at_precision",
    "savings_score",
    "threshold_curve",
]
publish(globals())
