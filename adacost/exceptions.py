"""The categories of this package's warnings, and the error of its service."""

from sklearn import exceptions

__all__ = [
    "AdaCostWarning",
    "CostWarning",
    "DatabaseError",
    "DriftWarning",
    "FitWarning",
    "InputWarning",
    "TimeWarning",
    "UndefinedMetricWarning",
]


class AdaCostWarning(UserWarning):
    """The base of all of this package's warnings."""


class InputWarning(AdaCostWarning):
    """A column, the labels, the weights or an argument is probably not as meant."""


class CostWarning(AdaCostWarning):
    """The costs, the positive class or the baseline are probably not as meant."""


class FitWarning(AdaCostWarning):
    """A model, an interval or an export is less reliable than it looks."""


class DriftWarning(AdaCostWarning):
    """New rows are unlike those that the model was fitted on."""


class TimeWarning(DriftWarning):
    """A model that was validated on shuffled rows is asked about later ones."""


class UndefinedMetricWarning(AdaCostWarning, exceptions.UndefinedMetricWarning):
    """A metric has no value on these rows. Filters for scikit-learn's match it too."""


class DatabaseError(OSError):
    """A service's database is down, locked or full. The call can be sent again."""
