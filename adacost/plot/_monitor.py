"""Expected and realised cost over time."""

from __future__ import annotations

from typing import Any

import numpy as np

from adacost._utils.typing import Array, Data, Estimator
from adacost.metrics._monitor import monitor
from adacost.metrics._monitor_report import MonitorReport
from adacost.plot._drawing import Axes, get_axes, line_style, literal

_MOST_TICKS = 8


class MonitorDisplay:
    """The cost per row in each period: expected, with its range, and realised.

    Periods with an alarm of any kind are marked at the top. Create it with
    :meth:`from_estimator`, or from a report.

    Parameters
    ----------
    report : MonitorReport
        What :func:`~adacost.metrics.monitor` returns.

    Attributes
    ----------
    expected_ : matplotlib Line2D or None
        The expected cost; None for a model without true probabilities.
    range_ : matplotlib LineCollection or None
        A bar over each period's range.
    realised_ : matplotlib Line2D or None
        The realised cost; None without labels.
    alarms_ : matplotlib Line2D or None
        The marks; None if no period has an alarm.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.plot import MonitorDisplay
    >>> X, y = make_classification(2000, random_state=0)
    >>> model = MinimumCostClassifier().fit(X[:1000], y[:1000])
    >>> week = np.repeat([1, 2, 3, 4], 250)
    >>> display = MonitorDisplay.from_estimator(model, X[1000:], y[1000:], by=week)
    >>> display.realised_.get_xdata().tolist()
    [1, 2, 3, 4]
    """

    def __init__(self, report: MonitorReport) -> None:
        self.report = report

    def plot(self, ax: Axes = None, **kwargs: Any) -> MonitorDisplay:
        """Draw the costs.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``, for the line of the realised cost.

        Returns
        -------
        MonitorDisplay
            This display.
        """
        figures = self.report.figures
        if not {"expected_cost", "realised_cost"} & set(figures):
            raise ValueError(
                "This report has no cost to draw, as it has neither labels nor a model "
                "with calibrated probabilities. Pass y."
            )
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        self.expected_ = self.range_ = self.realised_ = self.alarms_ = None
        x, rows = self._positions(), figures["rows"]
        if "expected_cost" in figures:
            ends = figures["cost_low"] / rows, figures["cost_high"] / rows
            width = min(12, 200 / len(x))
            self.range_ = ax.vlines(
                x, *ends, color="C0", alpha=0.25, linewidth=width, label="Range"
            )
            expected = figures["expected_cost"] / rows
            (self.expected_,) = ax.plot(x, expected, "C0_-", label="Expected")
        if "realised_cost" in figures:
            style = {"color": "black", "marker": "o", "label": "Realised"}
            realised = figures["realised_cost"] / rows
            (self.realised_,) = ax.plot(x, realised, **line_style(style, kwargs))
        if len(alarmed := x[figures["alarms"] > 0]):
            top, place = np.full(len(alarmed), 0.97), ax.get_xaxis_transform()
            (self.alarms_,) = ax.plot(
                alarmed, top, "rv", transform=place, label="Alarm"
            )
        ax.margins(y=0.1)
        ax.set(xlabel="Period", ylabel="Cost per row")
        ax.legend()
        return self

    def _positions(self) -> Array:
        """Place numbers at their values, and other periods in order under labels."""
        periods = self.report.periods
        if periods.dtype.kind in "iuf":
            self.ax_.locator_params(axis="x", integer=periods.dtype.kind != "f")
            return periods
        if periods.dtype.kind == "M":
            self.ax_.tick_params(axis="x", labelrotation=30)
            return periods
        places, step = np.arange(len(periods)), -(-len(periods) // _MOST_TICKS)
        labels = [literal(period) for period in periods[::step]]
        self.ax_.set_xticks(places[::step], labels, rotation=30, ha="right")
        return places

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: Data = None,
        *,
        by: Data = None,
        reference: Data = None,
        sample_cost: Data = None,
        tolerance: float = 0.3,
        ax: Axes = None,
        **kwargs: Any,
    ) -> MonitorDisplay:
        """Run :func:`~adacost.metrics.monitor`, and draw its report.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator of this package.
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The new rows.
        y : array-like of shape (n_rows,), default=None
            Their true labels.
        by : str or array-like of shape (n_rows,), default=None
            Each row's period, or the column of X that holds it.
        reference : array-like, sparse matrix or data frame, default=None
            Held-out rows that show each action's usual share.
        sample_cost : array-like of shape (n_rows, n_classes, n_classes), default=None
            Each row's costs, for a model that was fitted with them.
        tolerance : float, default=0.3
            How far off the model's odds may be without an alarm.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``, for the line of the realised cost.

        Returns
        -------
        MonitorDisplay
            The display. Its ``report`` has the alarms.
        """
        report = monitor(
            estimator,
            X,
            y,
            by=by,
            reference=reference,
            sample_cost=sample_cost,
            tolerance=tolerance,
        )
        return cls(report).plot(ax, **kwargs)
