"""Say what mistakes cost, and get the classifier that loses the least."""

from adacost._adacost import AdaCostClassifier
from adacost._costs import BinaryCosts
from adacost._minimum_cost import MinimumCostClassifier
from adacost._threshold_tuned import ThresholdTunedClassifier

__version__ = "0.1.0"

__all__ = [
    "AdaCostClassifier",
    "BinaryCosts",
    "MinimumCostClassifier",
    "ThresholdTunedClassifier",
]
