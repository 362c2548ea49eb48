"""The base of the four estimators."""

from adacost._model.saved import SavedEstimator


class BaseCostEstimator(SavedEstimator):
    """An estimator that decides, and that has a decision record once it is fitted."""

    time: str | int | None
