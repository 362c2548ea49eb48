"""Metrics or money against the cut-off."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from adacost._decision.sweep import ScoredRows, sweep
from adacost._decision.sweep_inputs import (
    agreed_pos_label,
    check_thresholds,
    pos_label_of,
)
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._fit.threshold.limits import LIMIT_NAMES
from adacost._fit.threshold.search import Constraints, find_best_cut
from adacost._utils.pickling import exported_from
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Label
from adacost.metrics import CostScorer
from adacost.metrics._scored_rows import read_scored_rows
from adacost.plot._drawing import Axes, find_artist, get_axes, line_style, literal
from adacost.plot._models import (
    as_received,
    costs_to_show,
    deciding_model,
    own_pos_label,
    positive_scores,
)

Metrics: TypeAlias = str | Sequence[str] | None

_TITLES = {
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "fpr": "False-positive rate",
    "alert_rate": "Alert rate",
    "savings": "Savings",
    "cost": "Mean cost",
}
# The metrics that peak somewhere between the extremes, with their objectives.
_OBJECTIVES = {"savings": "savings", "cost": "neg_cost", "f1": "f1"}
_DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}


@exported_from("adacost.plot")
class ThresholdCurveDisplay:
    """Metrics or money against the cut-off, with the default and the best one marked.

    For a :class:`~adacost.ThresholdTunedClassifier` it also shades the interval of the
    tuned cut-off, and hatches the cut-offs that break a limit.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray
        What :func:`~adacost.metrics.threshold_curve` returns, or a tuner's ``curve_``.
    metrics : str or list of str, default=None
        What to draw, among ``"f1"``, ``"precision"``, ``"recall"``, ``"fpr"``,
        ``"alert_rate"``, ``"savings"``, ``"cost"`` and a tuner's ``"objective"``. None
        is the savings where there are costs, and otherwise the first three.
    best_threshold, default_threshold : float, default=None
        The cut-offs to mark.
    threshold_interval : tuple of two floats, default=None
        The 95% interval to shade.
    objective_name : str, default="Objective"
        What the legend calls the ``"objective"``.
    name : str, default=None
        The model's name, for the legend.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        Each metric's curve.
    best_line_, default_line_ : matplotlib Line2D or None
        The marks of the two cut-offs.
    interval_ : matplotlib Patch or None
        The shaded interval.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from adacost.plot import ThresholdCurveDisplay
    >>> y_true, y_score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.9]
    >>> display = ThresholdCurveDisplay.from_predictions(y_true, y_score)
    >>> list(display.lines_), display.best_threshold
    (['f1', 'precision', 'recall'], 0.25)
    """

    def __init__(
        self,
        curve: Mapping[str, Array],
        *,
        metrics: Metrics = None,
        best_threshold: float | None = None,
        default_threshold: float | None = None,
        threshold_interval: tuple[float, float] | None = None,
        objective_name: str = "Objective",
        name: str | None = None,
    ) -> None:
        self.curve = curve
        self.metrics = metrics
        self.best_threshold = best_threshold
        self.default_threshold = default_threshold
        self.threshold_interval = threshold_interval
        self.objective_name = objective_name
        self.name = name

    def plot(self, ax: Axes = None, **kwargs: Any) -> ThresholdCurveDisplay:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for each curve, such as ``linewidth``.

        Returns
        -------
        ThresholdCurveDisplay
            This display.
        """
        metrics = _read_metrics(self.metrics, self.curve)
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        self.default_line_ = self._mark_default()
        titles = _TITLES | {"objective": literal(self.objective_name)}
        prefix = "" if self.name is None else f"{literal(self.name)}: "
        self.lines_ = {
            metric: ax.plot(
                self.curve["threshold"],
                self.curve[metric],
                **line_style({"label": prefix + titles[metric]}, kwargs),
            )[0]
            for metric in metrics
        }
        self._mark_best(self.lines_[metrics[0]].get_color())
        self._hatch_forbidden()
        if metrics[0] == "cost" or "savings" in metrics:
            self._zoom_on_money("cost" if metrics[0] == "cost" else "savings")
        ylabel = titles[metrics[0]] if len(metrics) == 1 else "Score"
        ax.set(xlabel="Cut-off on the positive class's score", ylabel=ylabel)
        ax.legend(loc="best", fontsize="small", framealpha=0.95)
        return self

    def _mark_default(self) -> Any:
        if (cut := self.default_threshold) is None:
            return None
        gid = f"adacost-default-{cut}"
        return find_artist(self.ax_.lines, gid) or self.ax_.axvline(
            cut, color="gray", linestyle=":", label=f"Default cut-off: {cut:g}", gid=gid
        )

    def _mark_best(self, color: Any) -> None:
        self.best_line_ = self.interval_ = None
        if (cut := self.best_threshold) is not None:
            # A tuner's choice need not be the best on the rows that are drawn.
            kind = "Best" if self.threshold_interval is None else "Tuned"
            self.best_line_ = self.ax_.axvline(
                cut, color=color, linestyle="--", label=f"{kind} cut-off: {cut:.3g}"
            )
        interval = self.threshold_interval
        if interval is not None and np.isfinite(interval).all():
            self.interval_ = self.ax_.axvspan(
                *interval,
                facecolor=color,
                alpha=0.15,
                label="Its 95% interval",
            )

    def _hatch_forbidden(self) -> None:
        if "allowed" not in self.curve or np.all(self.curve["allowed"]):
            return
        self.ax_.fill_between(
            self.curve["threshold"],
            0,
            1,
            where=~np.asarray(self.curve["allowed"]),
            transform=self.ax_.get_xaxis_transform(),
            facecolor="none",
            edgecolor="lightgray",
            hatch="//",
            linewidth=0,
            zorder=0,
            label="Outside the limits",
        )

    def _zoom_on_money(self, metric: str) -> None:
        """Leave out the worse end of the curve, whose scale would flatten the rest."""
        cuts, money = (np.asarray(self.curve[name]) for name in ("threshold", metric))
        marks = [self.best_threshold, self.default_threshold]
        marked = np.interp([cut for cut in marks if cut is not None], cuts, money)
        better_end = (min if metric == "cost" else max)(money[0], money[-1])
        # Curves drawn earlier on these axes must stay in view too.
        earlier = [] if self.ax_.get_autoscaley_on() else self.ax_.get_ylim()
        drawn = self.ax_.dataLim
        best = drawn.y0 if metric == "cost" else drawn.y1
        shown = np.r_[marked, better_end, best]
        if margin := 0.08 * np.ptp(shown):
            limits = np.r_[shown.min() - margin, shown.max() + margin, earlier]
            self.ax_.set_ylim(limits.min(), limits.max())

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data = None,
        y: Data = None,
        cost_matrix: CostSpec = None,
        *,
        metrics: Metrics = None,
        sample_cost: Data = None,
        pos_label: Label = None,
        sample_weight: Data = None,
        response_method: str = "auto",
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> ThresholdCurveDisplay:
        """Draw the curves of a fitted binary classifier. Nothing is refitted.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier, pipeline or search.
        X : array-like or data frame of shape (n_samples, n_features), default=None
            Held-out rows. A :class:`~adacost.ThresholdTunedClassifier` needs none, and
            then draws its ``curve_``; with them, it shows how its cut-off fares there.
        y : array-like of shape (n_samples,), default=None
            Their true labels.
        cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or \
"balanced", default=None
            The costs; see :ref:`costs`. None means the model's own ``cost_matrix``.
        pos_label : int, float, bool or str, default=None
            The positive class. None means the one that the model or the costs name, or
            else the greater label.
        response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
            What scores the rows; ``"auto"`` prefers probabilities.
        metrics, sample_cost, sample_weight, name, ax, **kwargs
            As for :meth:`from_predictions`.

        Returns
        -------
        ThresholdCurveDisplay
            The display.
        """
        decider = deciding_model(estimator)
        is_tuner = isinstance(decider, ThresholdTunedClassifier)
        costs, priced_X = costs_to_show(estimator, X, cost_matrix, sample_cost)
        if pos_label is None:
            pos_label = pos_label_of(costs)
        if pos_label is None:
            pos_label = own_pos_label(decider)
        if is_tuner:
            response_method = _tuners_method(decider, pos_label, response_method)
            estimator, X = decider.estimator_, as_received(estimator, X)

        of_rows = (X, y, cost_matrix, sample_cost, sample_weight)
        if is_tuner and all(part is None for part in of_rows):
            display = cls(
                decider.curve_,
                metrics=_tuners_metrics(decider) if metrics is None else metrics,
                objective_name=_objective_name(decider),
                name=name,
            )
        elif X is None or y is None:
            raise ValueError(
                f"Drawing this {type(decider).__name__} needs both X and y. Only a "
                f"ThresholdTunedClassifier draws without them, and then with the costs "
                f"and weights that it was fitted with."
            )
        else:
            scores, response_method = positive_scores(
                estimator, X, y, pos_label, response_method
            )
            rows = read_scored_rows(
                y, scores, pos_label, sample_weight, costs, priced_X, sample_cost
            )
            display = cls._from_rows(rows, None, metrics, name)

        display.default_threshold = _DEFAULT_THRESHOLDS[response_method]
        if is_tuner:
            display.best_threshold = decider.best_threshold_
            display.threshold_interval = decider.threshold_interval_
        return display.plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: Data,
        y_score: Data,
        cost_matrix: CostSpec = None,
        *,
        metrics: Metrics = None,
        X: Data = None,
        sample_cost: Data = None,
        thresholds: Data = None,
        pos_label: Label = None,
        sample_weight: Data = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> ThresholdCurveDisplay:
        """Draw the curves of scores. If all lie in [0, 1], the default cut-off is 0.5.

        Parameters
        ----------
        y_true, y_score, cost_matrix, X, sample_cost, thresholds, pos_label, \
sample_weight
            As for :func:`~adacost.metrics.threshold_curve`.
        metrics : str or list of str, default=None
            What to draw; see the class. The best cut-off is that of the first of
            ``"savings"``, ``"cost"`` or ``"f1"`` in the list. Without one of them, it
            is the cheapest where there are costs, and otherwise the best for F1.
        name : str, default=None
            The model's name, for the legend.
        ax, **kwargs
            As for :meth:`plot`.

        Returns
        -------
        ThresholdCurveDisplay
            The display.
        """
        rows = read_scored_rows(
            y_true, y_score, pos_label, sample_weight, cost_matrix, X, sample_cost
        )
        display = cls._from_rows(rows, check_thresholds(thresholds), metrics, name)
        if rows.scores.min() >= 0 and rows.scores.max() <= 1:
            display.default_threshold = _DEFAULT_THRESHOLDS["predict_proba"]
        return display.plot(ax, **kwargs)

    @classmethod
    def _from_rows(
        cls, rows: ScoredRows, cuts: Array | None, metrics: Metrics, name: str | None
    ) -> ThresholdCurveDisplay:
        curve = sweep(rows, cuts)
        wanted = [*_read_metrics(metrics, curve), "cost" if "cost" in curve else "f1"]
        objective = next(_OBJECTIVES[key] for key in wanted if key in _OBJECTIVES)
        # The tuner's own search, so that both settle ties alike.
        searched, best = find_best_cut(rows, objective, Constraints(cuts, {}, None))
        best_threshold = float(searched["threshold"][best])
        return cls(curve, metrics=metrics, best_threshold=best_threshold, name=name)


def _read_metrics(metrics: Metrics, curve: Mapping[str, Array]) -> list[str]:
    """Return the columns to draw."""
    known = [
        name
        for name in (*_TITLES, "objective")
        if name in curve and not np.isnan(curve[name]).all()
    ]
    if metrics is None:
        money = [name for name in known if name in ("savings", "cost")]
        return money[:1] or [n for n in known if n in ("f1", "precision", "recall")]
    names: list[Any] = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
    if not names or not all(isinstance(name, str) and name in known for name in names):
        raise ValueError(
            f"metrics must name some of {known}; got {metrics!r}. 'cost' needs "
            f"cost_matrix or sample_cost, and 'savings' also needs the cheapest "
            f"constant prediction to cost more than nothing."
        )
    if "cost" in names and len(names) > 1:
        raise ValueError(
            f"'cost' is in money and cannot share an axis with rates; got "
            f"metrics={metrics!r}. Use 'savings', or draw it on another ax."
        )
    return names


def _tuners_method(tuner: Estimator, pos_label: Label, response_method: str) -> str:
    """Return what scores the tuner's rows; its cut-off fits no other scores."""
    agreed_pos_label(
        tuner.classes_, {"the tuner's": tuner.pos_label_, "the one given": pos_label}
    )
    if response_method not in ("auto", tuner.response_method_):
        raise ValueError(
            f"This tuner's cut-off is on its estimator's {tuner.response_method_}; got "
            f"response_method={response_method!r}. Leave it as 'auto'."
        )
    return str(tuner.response_method_)


def _objective_name(tuner: Estimator) -> str:
    scoring = tuner.scoring
    if isinstance(scoring, CostScorer):
        return scoring.metric
    if scoring == "auto":
        return "neg_cost" if "cost" in tuner.curve_ else "f1"
    return (
        scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "Score")
    )


def _tuners_metrics(tuner: Estimator) -> list[str]:
    """List what the tuner maximised, and then what it was limited by."""
    objective = _objective_name(tuner)
    if objective in ("neg_cost", "savings"):
        shown = _read_metrics(None, tuner.curve_)
    else:
        is_column = isinstance(tuner.scoring, str) and objective in _TITLES
        shown = [objective if is_column else "objective"]
    if shown == ["cost"]:
        return shown
    shown += [
        limit.partition("_")[2]
        for limit in LIMIT_NAMES
        if getattr(tuner, limit) is not None
    ]
    if shown == ["f1"]:
        shown += ["precision", "recall"]
    return list(dict.fromkeys(shown))
