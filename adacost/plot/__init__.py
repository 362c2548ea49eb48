"""Displays in scikit-learn's convention. matplotlib is imported on first drawing."""

from adacost._saving.records import publish
from adacost.plot._capacity_curve import CapacityCurveDisplay
from adacost.plot._contributions import ContributionDisplay
from adacost.plot._cost_curve import CostCurveDisplay
from adacost.plot._cost_matrix import CostMatrixDisplay
from adacost.plot._decision_curve import DecisionCurveDisplay
from adacost.plot._periods import BacktestDisplay, MonitorDisplay
from adacost.plot._threshold_curve import ThresholdCurveDisplay

__all__ = [
    "BacktestDisplay",
    "CapacityCurveDisplay",
    "ContributionDisplay",
    "CostCurveDisplay",
    "CostMatrixDisplay",
    "DecisionCurveDisplay",
    "MonitorDisplay",
    "ThresholdCurveDisplay",
]
publish(globals())
