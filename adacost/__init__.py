"""Say what mistakes cost, and get the classifier that loses the least."""

from adacost._decision.costs import BinaryCosts
from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.minimum_cost import MinimumCostClassifier
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier

__version__ = "0.1.0"

__all__ = [
    "AdaCostClassifier",
    "BinaryCosts",
    "MinimumCostClassifier",
    "ThresholdTunedClassifier",
]
