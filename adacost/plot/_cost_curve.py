"""What a model costs under every ratio of costs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from adacost._decision.sweep import ScoredRows
from adacost._utils.typing import Array, Data, Estimator, Label, Self
from adacost._utils.validation import check_number
from adacost.metrics._curves import least_costs
from adacost.metrics._scored_rows import positive_scores, read_scored_rows
from adacost.plot._drawing import (
    Axes,
    CurveDisplay,
    fitted_record,
    literal,
    mistake_regrets,
    once,
)

_RATIO_AXIS = "adacost-ratios"
# The least distance between two ticks of the ratio axis, as a share of its length.
_TICK_GAP = 0.08


@dataclass(eq=False, repr=False)
class CostCurveDisplay(CurveDisplay):
    """The cost of a model's best cut-off, under every ratio of costs.

    Draw several models on one ``ax``: the lowest curve at your cost ratio is the one
    to use. :func:`~adacost.metrics.cost_curve` defines the axes. The top axis gives the
    cost of a miss over that of a false alarm; it is left out where the curves come
    from rows with different shares of positives.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray
        What :func:`~adacost.metrics.cost_curve` returns.
    positive_share : float, default=None
        The positives' share of the rows, which places the ratios on the top axis.
    name : str, default=None
        The model's name, for the legend.
    cost_ratio : float, default=None
        Your cost of a miss over that of a false alarm, to mark. It needs
        ``positive_share``.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    baseline_ : matplotlib Line2D
        The cost of the best constant prediction, drawn once per axes.
    ratio_line_ : matplotlib Line2D or None
        The mark of ``cost_ratio``.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from adacost.plot import CostCurveDisplay
    >>> y = [0, 0, 1, 0, 1]
    >>> first = CostCurveDisplay.from_predictions(y, [1, 2, 3, 4, 5], name="first")
    >>> second = CostCurveDisplay.from_predictions(
    ...     y, [1, 3, 2, 4, 5], name="second", ax=first.ax_
    ... )
    >>> [text.get_text() for text in second.ax_.get_legend().get_texts()]
    ['Best constant prediction', 'first', 'second']
    """

    curve: Mapping[str, Array]
    _: KW_ONLY
    positive_share: float | None = None
    name: str | None = None
    cost_ratio: float | None = None

    def _check(self) -> None:
        if (share := self.positive_share) is not None:
            check_number("positive_share", share, 0, 1, above_low=True, below_high=True)
        if self.cost_ratio is not None:
            check_number("cost_ratio", self.cost_ratio, 0, above_low=True)
            if share is None:
                raise ValueError(
                    f"Placing cost_ratio={self.cost_ratio} needs positive_share; got "
                    f"None. Give it, or use from_predictions."
                )

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        share, name = self.positive_share, "Best constant prediction"
        (baseline,) = ax.plot([0, 0.5, 1], [0, 0.5, 0], ":", color="gray", label=name)
        self.baseline_, self.ratio_line_ = once(baseline), None
        axis_id = f"{_RATIO_AXIS}-{share or 0:.4g}"
        if share is not None and self.baseline_ is baseline:
            _draw_ratio_axis(ax, share).set_gid(axis_id)
        for child in list(ax.child_axes):
            if str(gid := child.get_gid()).startswith(_RATIO_AXIS) and gid != axis_id:
                child.remove()
        if share is not None and (ratio := self.cost_ratio) is not None:
            at = _probability_cost(share, ratio)
            name = f"Cost ratio: {float(f'{ratio:.3g}'):,g}"
            self.ratio_line_ = once(
                ax.axvline(at, c="black", ls="--", lw=1, label=name)
            )
        label = "Classifier" if self.name is None else literal(self.name)
        x, y = self.curve["probability_cost"], self.curve["normalized_cost"]
        (self.line_,) = ax.plot(x, y, **{"label": label} | style)
        # Good models lie far under the baseline's peak, which would flatten them.
        models = [
            line
            for line in ax.lines
            if line is not self.baseline_ and line.get_transform() is ax.transData
        ]
        highest = max(np.max(line.get_ydata()) for line in models) or 0.5
        ax.set(
            xlim=(0, 1),
            ylim=(-0.02 * highest, min(1.6 * highest, 0.52)),
            xlabel="Probability cost (the positives' share of what is at stake)",
            ylabel="Normalized expected cost",
        )
        ax.legend(loc="best")

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: Data,
        *,
        pos_label: Label = None,
        sample_weight: Data = None,
        response_method: str = "auto",
        cost_ratio: float | None = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the cost curve of a fitted binary classifier.

        Parameters
        ----------
        estimator, X, y, pos_label, sample_weight, response_method
            As for :meth:`ThresholdCurveDisplay.from_estimator`.
        cost_ratio : float, default=None
            Your cost of a miss over that of a false alarm, to mark. None means the
            model's own, if it has costs; where they differ by row, that of their means.
        name : str, default=None
            The model's name, for the legend; by default, that of its class.
        ax, **kwargs
            As for :meth:`plot`.
        """
        record = fitted_record(estimator)
        pos_label = record.rule.pos_label if pos_label is None else pos_label
        scores, pos_label = positive_scores(
            estimator, X, y, sample_weight, pos_label, response_method
        )
        has_costs = record.rule.cost_spec is not None or record.rule.needs_sample_cost
        is_own_classifier = is_classifier(record.model) and not record.is_foreign
        if cost_ratio is None and has_costs and is_own_classifier:
            false_alarm, miss = mistake_regrets(record, pos_label)
            cost_ratio = miss / false_alarm if min(false_alarm, miss) > 0 else None
        rows = read_scored_rows(y, scores, pos_label, sample_weight)
        name = type(record.model).__name__ if name is None else name
        return cls._from_rows(rows, cost_ratio, name).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: Data,
        y_score: Data,
        *,
        pos_label: Label = None,
        sample_weight: Data = None,
        cost_ratio: float | None = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the cost curve of scores.

        Parameters
        ----------
        y_true, y_score, pos_label, sample_weight
            As for :func:`~adacost.metrics.threshold_curve`.
        cost_ratio, name, ax, **kwargs
            As for the class, and for :meth:`plot`.
        """
        rows = read_scored_rows(y_true, y_score, pos_label, sample_weight)
        return cls._from_rows(rows, cost_ratio, name).plot(ax, **kwargs)

    @classmethod
    def _from_rows(
        cls, rows: ScoredRows, ratio: float | None, name: str | None
    ) -> Self:
        share = float(np.average(rows.is_positive, weights=rows.weights))
        return cls(least_costs(rows), positive_share=share, name=name, cost_ratio=ratio)


def _probability_cost(share: float, ratio: float) -> float:
    return share * ratio / (share * ratio + 1 - share)


def _draw_ratio_axis(ax: Axes, share: float) -> Axes:
    """Mark round cost ratios above the plot: powers of ten first, then 3 times them."""
    ticks: dict[float, float] = {}
    powers = sorted(range(-9, 10), key=abs)
    for ratio in [factor * 10.0**power for factor in (1, 3) for power in powers]:
        x = _probability_cost(share, ratio)
        if 0.01 < x < 0.99 and all(abs(x - other) >= _TICK_GAP for other in ticks):
            ticks[x] = ratio
    # The default functions are lambdas, which would keep the figure from pickling.
    ratio_axis = ax.secondary_xaxis("top", functions=(np.positive, np.positive))
    ratio_axis.set_ticks(list(ticks), [f"{ratio:,g}" for ratio in ticks.values()])
    ratio_axis.set_xlabel("Cost of a miss / cost of a false alarm")
    return ratio_axis
