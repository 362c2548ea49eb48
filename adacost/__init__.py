"""Say what mistakes cost, and get the decisions that lose the least."""

from adacost._decision.costs import ActionCosts, BinaryCosts
from adacost._decision.formulas import Formula, column
from adacost._decision.limits import Limit
from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.minimum_cost import MinimumCostClassifier
from adacost._estimators.pacer import Pacer
from adacost._estimators.policy import DecisionPolicy
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._saving.records import publish, trusted_types

__version__ = "0.4.0"

__all__ = [
    "ActionCosts",
    "AdaCostClassifier",
    "BinaryCosts",
    "DecisionPolicy",
    "Formula",
    "Limit",
    "MinimumCostClassifier",
    "Pacer",
    "ThresholdTunedClassifier",
    "column",
    "trusted_types",
]
publish(globals())
