"""A model's net benefit against the threshold, beside treating all and none."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from adacost._utils.typing import Data, Estimator, Floats, Label, Self
from adacost.metrics._curves import net_benefit
from adacost.metrics._scored_rows import positive_scores
from adacost.plot._drawing import Axes, CurveDisplay, fitted_record, literal, once

_THRESHOLDS = np.arange(100) / 100


@dataclass(eq=False, repr=False)
class DecisionCurveDisplay(CurveDisplay):
    """A decision curve: :func:`~adacost.metrics.net_benefit` against the threshold.

    A model is useful at the thresholds where its curve is above both treating all and
    treating none. Create it with :meth:`from_estimator` or :meth:`from_predictions`,
    and draw several models on one ``ax``.

    Parameters
    ----------
    thresholds, net_benefit, treat_all : ndarray of shape (n_thresholds,)
        The thresholds, and the net benefit of the model and of treating all.
    name : str, default=None
        The model's name, for the legend.

    Attributes
    ----------
    line_, treat_all_, treat_none_ : matplotlib Line2D
        The model's curve, and the two that it is compared with.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from adacost.plot import DecisionCurveDisplay
    >>> display = DecisionCurveDisplay.from_predictions([0, 0, 1], [0.1, 0.4, 0.8])
    >>> [text.get_text() for text in display.ax_.get_legend().get_texts()]
    ['Treat all', 'Treat none', 'Model']
    """

    thresholds: Floats
    net_benefit: Floats
    treat_all: Floats
    _: KW_ONLY
    name: str | None = None

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        from matplotlib.ticker import PercentFormatter

        x = self.thresholds
        self.treat_all_ = once(
            *ax.plot(x, self.treat_all, "--", label="Treat all", c="gray")
        )
        self.treat_none_ = once(*ax.plot(x, 0 * x, ":", label="Treat none", c="gray"))
        label = "Model" if self.name is None else literal(self.name)
        (self.line_,) = ax.plot(x, self.net_benefit, **{"label": label} | style)
        # Treating all falls without bound, which would flatten the other curves.
        top = ax.dataLim.ymax if ax.dataLim.ymax > 0 else 0.1
        ax.set(ylim=(-0.2 * top, 1.08 * top), ylabel="Net benefit")
        ax.set(xlabel="Threshold probability", xmargin=0)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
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
        **options: Any,
    ) -> Self:
        """Draw the decision curve of a fitted model of two classes.

        Parameters
        ----------
        estimator, X, y, pos_label, sample_weight
            As for :meth:`ThresholdCurveDisplay.from_estimator`. The model needs
            ``predict_proba``, and ``pos_label`` is the class to treat.
        **options : dict
            Passed to :meth:`from_predictions`.
        """
        record = fitted_record(estimator)
        pos_label = record.rule.pos_label if pos_label is None else pos_label
        proba, pos_label = positive_scores(
            estimator, X, y, sample_weight, pos_label, "predict_proba"
        )
        options.setdefault("name", type(record.model).__name__)
        return cls.from_predictions(
            y, proba, pos_label=pos_label, sample_weight=sample_weight, **options
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Data,
        y_proba: Data,
        *,
        thresholds: Data = None,
        pos_label: Label = None,
        sample_weight: Data = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the decision curve of probabilities.

        Parameters
        ----------
        y_true, y_proba, thresholds, pos_label, sample_weight
            As for :func:`~adacost.metrics.net_benefit`. The thresholds are 0% to 99% by
            default; give the range that is sensible for the treatment.
        name, ax, **kwargs
            As for the class, and for :meth:`plot`.
        """
        cuts = np.unique(_THRESHOLDS if thresholds is None else thresholds)
        options = {"pos_label": pos_label, "sample_weight": sample_weight}
        own = net_benefit(y_true, y_proba, cuts, **options)
        treat_all = net_benefit(y_true, np.ones(len(y_proba)), cuts, **options)
        return cls(cuts, own, treat_all, name=name).plot(ax, **kwargs)
