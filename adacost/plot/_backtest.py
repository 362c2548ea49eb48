"""A backtest's money over time."""

from dataclasses import dataclass
from typing import Any

from adacost._utils.typing import Data, Estimator, Self
from adacost.model_selection import BacktestResult, backtest
from adacost.plot._drawing import (
    Axes,
    Display,
    line_style,
    literal,
    once,
    place_periods,
)


@dataclass(eq=False, repr=False)
class BacktestDisplay(Display):
    """The money that each candidate saves over the baseline, as the periods go by.

    Create it from a result, or with :meth:`from_estimator`.

    Parameters
    ----------
    result : BacktestResult
        What :func:`~adacost.model_selection.backtest` returns.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        Each candidate's line, by name.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from adacost.plot import BacktestDisplay
    >>> y = np.arange(100) % 5 == 0
    >>> X = np.c_[np.arange(100), y]
    >>> display = BacktestDisplay.from_estimator(
    ...     GaussianNB(), X, y, time=0, period=20, start=40
    ... )
    >>> display.lines_["model"].get_ydata().tolist()
    [4.0, 8.0, 12.0]
    """

    result: BacktestResult

    def plot(self, ax: Axes = None, *, cumulative: bool = True, **kwargs: Any) -> Self:
        """Draw the money.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        cumulative : bool, default=True
            Whether to draw the sum up to each period's end, or the period's own money.
        **kwargs : dict
            Passed to matplotlib's ``plot``.
        """
        ax = self._use_axes(ax)
        x, self.lines_ = place_periods(ax, self.result.periods), {}
        for name, figures in self.result.figures.items():
            saved = figures["money_saved"]
            saved = saved.cumsum() if cumulative else saved
            style = {"marker": "o" if len(x) < 40 else None, "label": literal(name)}
            (self.lines_[name],) = ax.plot(x, saved, **line_style(style, kwargs))
        baseline = literal(next(iter(self.result.reports.values())).baseline_name)
        once(ax.axhline(0, color="grey", linestyle=":", label=baseline))
        ax.set_xlabel("Start of the period")
        ax.set_ylabel("Money saved so far" if cumulative else "Money saved")
        ax.legend()
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, X: Data, y: Data, *, ax: Axes = None, **options: Any
    ) -> Self:
        """Run :func:`~adacost.model_selection.backtest`, and draw its result.

        Parameters
        ----------
        estimator, X, y, **options
            As for :func:`~adacost.model_selection.backtest`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        """
        return cls(backtest(estimator, X, y, **options)).plot(ax)
