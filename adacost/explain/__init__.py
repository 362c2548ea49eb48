"""Why a row got its score: exact Shapley values, and the reasons that they give."""

from adacost._saving.records import publish
from adacost.explain._contributions import Contributions, contributions
from adacost.explain._reasons import Reason, Reasons, reasons
from adacost.explain._what_if import blank_sensitivity, cost_sensitivity

__all__ = [
    "Contributions",
    "Reason",
    "Reasons",
    "blank_sensitivity",
    "contributions",
    "cost_sensitivity",
    "reasons",
]
publish(globals())
