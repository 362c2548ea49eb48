"""Money over time: the savings of a backtest, and the costs that the monitor saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adacost._utils.typing import Array, Data, Estimator, Self
from adacost.metrics._monitor.monitor import monitor
from adacost.metrics._monitor.report import MonitorReport
from adacost.model_selection import BacktestResult, backtest
from adacost.plot._drawing import Axes, CurveDisplay, Display, line_style, literal, once

_MOST_TICKS = 8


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
        x, self.lines_ = _place_periods(ax, self.result.periods), {}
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


@dataclass(eq=False, repr=False)
class MonitorDisplay(CurveDisplay):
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
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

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

    report: MonitorReport

    def _check(self) -> None:
        if not {"expected_cost", "realised_cost"} & set(self.report.figures):
            raise ValueError(
                "This report has no cost to draw, as it has neither labels nor a model "
                "with calibrated probabilities. Pass y."
            )

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        figures = self.report.figures
        self.expected_ = self.range_ = self.realised_ = self.alarms_ = None
        x, rows = _place_periods(ax, self.report.periods), figures["rows"]
        if "expected_cost" in figures:
            ends = figures["cost_low"] / rows, figures["cost_high"] / rows
            width = min(12, 200 / len(x))
            self.range_ = ax.vlines(
                x, *ends, color="C0", alpha=0.25, linewidth=width, label="Range"
            )
            expected = figures["expected_cost"] / rows
            (self.expected_,) = ax.plot(x, expected, "C0_-", label="Expected")
        if "realised_cost" in figures:
            style = {"color": "black", "marker": "o", "label": "Realised"} | style
            # A period that waits for labels has only a part of its cost.
            is_whole = figures.get("waiting", 0) == 0
            realised = np.where(is_whole, figures["realised_cost"] / rows, np.nan)
            (self.realised_,) = ax.plot(x, realised, **style)
        if len(alarmed := x[figures["alarms"] > 0]):
            top, place = np.full(len(alarmed), 0.97), ax.get_xaxis_transform()
            (self.alarms_,) = ax.plot(
                alarmed, top, "rv", transform=place, label="Alarm"
            )
        ax.margins(y=0.1)
        ax.set(xlabel="Period", ylabel="Cost per row")
        ax.legend()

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
        baseline: Data = None,
        sample_weight: Data = None,
        period: Any = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Run :func:`~adacost.metrics.monitor`, and draw its ``report``.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator of this package.
        X, y, by, reference, sample_cost, tolerance, baseline, sample_weight, period
            As for :func:`~adacost.metrics.monitor`.
        ax, **kwargs
            As for :meth:`plot`.
        """
        report = monitor(
            estimator,
            X,
            y,
            by=by,
            reference=reference,
            sample_cost=sample_cost,
            tolerance=tolerance,
            baseline=baseline,
            sample_weight=sample_weight,
            period=period,
        )
        return cls(report).plot(ax, **kwargs)


def _place_periods(ax: Axes, periods: Array) -> Array:
    """Place numbers and dates at their values, and other periods under labels."""
    if periods.dtype.kind in "iuf":
        ax.locator_params(axis="x", integer=periods.dtype.kind != "f")
        return periods
    if periods.dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
        return periods
    places, step = np.arange(len(periods)), -(-len(periods) // _MOST_TICKS)
    labels = [literal(period) for period in periods[::step]]
    ax.set_xticks(places[::step], labels, rotation=30, ha="right")
    return places
