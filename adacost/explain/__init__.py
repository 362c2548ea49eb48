"""Why a row got its score: exact Shapley values, and the reasons that they give."""

from adacost._utils.pickling import publish
from adacost.explain._contributions import Contributions, contributions
from adacost.explain._reasons import Reason, Reasons, reasons

__all__ = ["Contributions", "Reason", "Reasons", "contributions", "reasons"]
publish(globals())
