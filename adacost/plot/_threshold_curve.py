"""Metrics or money against the cut-off."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier

from adacost._decision.costs import depends_on_x, pos_label_of
from adacost._decision.sweep import ScoredRows, check_thresholds, sweep
from adacost._fit.threshold.search import Constraints, find_best_cut
from adacost._input.labels import agreed_pos_label
from adacost._model.record import DecisionRecord, read_record
from adacost._model.wrapped import find_response_method
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Label, Self
from adacost._utils.validation import check_weights
from adacost.metrics import CostScorer
from adacost.metrics._scored_rows import positive_scores, read_scored_rows
from adacost.plot._drawing import (
    Axes,
    CurveDisplay,
    costs_to_show,
    fitted_record,
    literal,
    mistake_regrets,
    once,
)

Metrics: TypeAlias = str | Sequence[str] | None

_DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}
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


@dataclass(eq=False, repr=False)
class ThresholdCurveDisplay(CurveDisplay):
    """Metrics or money against the cut-off, with the model's rule and the best marked.

    For a :class:`~adacost.ThresholdTunedClassifier` it also shades the interval of the
    tuned cut-off, draws its limits, and hatches the cut-offs that break one. A model
    that has no single cut-off, as with costs per row, is drawn as a level line.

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
    default_name : str, default="Default cut-off"
        What the legend calls ``default_threshold``.
    own_scores : dict of float, default=None
        Each metric's value for the model's own decisions, to draw as a level line.
    limits : dict of float, default=None
        The limits to draw, such as ``{"min_precision": 0.8}``.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        Each metric's curve.
    best_line_, default_line_ : matplotlib Line2D or None
        The marks of the two cut-offs.
    own_lines_, limit_lines_ : dict of matplotlib Line2D
        The level lines of the drawn metrics, keyed as ``own_scores`` and ``limits``.
    interval_ : matplotlib Patch or None
        The shaded interval.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from adacost.plot import ThresholdCurveDisplay
    >>> y_true, y_score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.9]
    >>> display = ThresholdCurveDisplay.from_predictions(y_true, y_score)
    >>> list(display.lines_), display.best_threshold
    (['f1', 'precision', 'recall'], 0.25)
    """

    curve: Mapping[str, Array]
    _: KW_ONLY
    metrics: Metrics = None
    best_threshold: float | None = None
    default_threshold: float | None = None
    threshold_interval: tuple[float, float] | None = None
    objective_name: str = "Objective"
    name: str | None = None
    default_name: str = "Default cut-off"
    own_scores: Mapping[str, float] | None = None
    limits: Mapping[str, float] | None = None
    # The distinct scores, where the curve has every cut-off: it steps at each of them.
    _steps: Array | None = field(default=None, init=False)

    def _check(self) -> None:
        _read_metrics(self.metrics, self.curve)

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        metrics = _read_metrics(self.metrics, self.curve)
        self.default_line_ = None
        if (cut := self.default_threshold) is not None:
            label = f"{literal(self.default_name)}: {cut:.3g}"
            self.default_line_ = once(ax.axvline(cut, c="gray", ls=":", label=label))
        titles = _TITLES | {"objective": literal(self.objective_name)}
        prefix = "" if self.name is None else f"{literal(self.name)}: "
        steps = "steps-mid" if self._steps is None else "steps-post"
        self.lines_ = {}
        for metric in metrics:
            own = {"drawstyle": steps, "label": prefix + titles[metric]} | style
            (self.lines_[metric],) = ax.plot(self._cuts(), self.curve[metric], **own)
        self._mark_levels(titles)
        self._mark_best(self.lines_[metrics[0]].get_color())
        self._hatch_forbidden()
        if metrics[0] == "cost" or "savings" in metrics:
            self._zoom_on_money("cost" if metrics[0] == "cost" else "savings")
        ylabel = titles[metrics[0]] if len(metrics) == 1 else "Score"
        ax.set(xlabel="Cut-off on the positive class's score", ylabel=ylabel)
        ax.legend(loc="best", fontsize="small", framealpha=0.95)

    def _cuts(self) -> Array:
        cuts = np.asarray(self.curve["threshold"])
        return cuts if self._steps is None else np.r_[cuts[0], self._steps]

    def _find_steps(self, rows: ScoredRows) -> None:
        scores = np.unique(rows.scores)
        n_below = np.searchsorted(scores, self.curve["threshold"], side="right")
        if np.array_equal(n_below, np.arange(len(scores) + 1)):
            self._steps = scores

    def _mark_levels(self, titles: dict[str, str]) -> None:
        def level(metric: str, value: float, label: str, style: str) -> Any:
            color = self.lines_[metric].get_color()
            return self.ax_.axhline(value, color=color, ls=style, lw=1, label=label)

        self.own_lines_ = {}
        for metric, value in (self.own_scores or {}).items():
            if metric in self.lines_ and np.isfinite(value):
                label = f"{titles[metric]} of its own decisions: {value:.3g}"
                self.own_lines_[metric] = level(metric, value, label, ":")
        self.limit_lines_ = {
            name: level(_limited_metric(name), limit, f"{name}={limit:g}", "-.")
            for name, limit in (self.limits or {}).items()
            if _limited_metric(name) in self.lines_
        }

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
                *interval, facecolor=color, alpha=0.15, label="Its 95% interval"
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
        money = np.asarray(self.curve[metric])
        marks = [
            c for c in (self.best_threshold, self.default_threshold) if c is not None
        ]
        places = np.searchsorted(self._cuts(), marks, side="right") - 1
        levels = [*self.own_lines_.values(), *self.limit_lines_.values()]
        marked = np.r_[money[places.clip(0)], [line.get_ydata()[0] for line in levels]]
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
    ) -> Self:
        """Draw the curves of a fitted binary classifier. Nothing is refitted.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier, pipeline or search.
        X, y : array-like, default=None
            Held-out rows, and their true labels. Given none, a
            :class:`~adacost.ThresholdTunedClassifier` draws its ``curve_``.
        cost_matrix : costs, default=None
            In any form of :ref:`costs`. None means the model's own.
        pos_label : int, float, bool or str, default=None
            The positive class. None means the one that the model or the costs name, or
            else the greater number or the rarer text.
        response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
            What scores the rows; ``"auto"`` prefers probabilities.
        metrics, sample_cost, sample_weight, name, ax, **kwargs
            As for :meth:`from_predictions`.
        """
        record = fitted_record(estimator)
        decider, tuned = record.model, record.cut_off
        costs, priced_X = costs_to_show(record, X, cost_matrix, sample_cost)
        stated = pos_label, pos_label_of(costs), record.rule.pos_label
        pos_label = next((label for label in stated if label is not None), None)
        if tuned:
            response_method = _tuner_method(record, pos_label, response_method)
            estimator = decider.estimator_
            X = None if X is None else record.received(X)

        of_rows = (X, y, cost_matrix, sample_cost, sample_weight)
        if tuned and all(part is None for part in of_rows):
            objective, usual = _tuner_goal(decider, tuned.limits)
            metrics = usual if metrics is None else metrics
            display = cls(
                decider.curve_, metrics=metrics, objective_name=objective, name=name
            )
            if decider.thresholds is None:
                display._find_steps(tuned.held_out)
        elif X is None or y is None:
            raise ValueError(
                f"Drawing this {type(decider).__name__} needs both X and y. Only a "
                f"ThresholdTunedClassifier draws without them, and then with the costs "
                f"and weights that it was fitted with."
            )
        else:
            response_method = find_response_method(estimator, response_method)
            scores, pos_label = positive_scores(
                estimator, X, y, sample_weight, pos_label, response_method
            )
            rows = read_scored_rows(
                y, scores, pos_label, sample_weight, costs, priced_X, sample_cost
            )
            display = cls._from_rows(rows, None, metrics, name)

        cut = _own_threshold(read_record(estimator), pos_label, response_method)
        if not (tuned or record.rule.lacks_costs(None, sample_cost)):
            flags = np.asarray(record.predict(estimator, X, sample_cost)) == pos_label
            weights = check_weights(sample_weight, len(flags), reports_totals=False)
            cut = display._compare_rule(rows, flags[weights > 0], cut)
        display.default_threshold = cut
        if cut != _DEFAULT_THRESHOLDS[response_method]:
            display.default_name = "Model's own cut-off"
        if tuned:
            display.best_threshold, display.limits = tuned.threshold, dict(tuned.limits)
            display.threshold_interval = decider.threshold_interval_
        return display.plot(ax, **kwargs)

    def _compare_rule(
        self, rows: ScoredRows, flags: Array, cut: float | None
    ) -> float | None:
        """Return ``cut`` if it gives the model's flags; else keep what those score."""
        if cut is not None:
            differs = flags != (rows.scores > cut)
            if np.allclose(rows.scores[differs], cut, rtol=1e-6):  # Ties go either way.
                return cut
        own = sweep(rows._replace(scores=flags.astype(np.float64)), np.array([0.5]))
        self.own_scores = {name: float(own[name][0]) for name in _TITLES if name in own}
        return None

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
    ) -> Self:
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
        name, ax, **kwargs
            As for the class, and for :meth:`plot`.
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
    ) -> Self:
        curve = sweep(rows, cuts)
        wanted = [*_read_metrics(metrics, curve), "cost" if "cost" in curve else "f1"]
        objective = next(_OBJECTIVES[key] for key in wanted if key in _OBJECTIVES)
        # The tuner's own search, so that both break ties alike.
        searched, best = find_best_cut(rows, objective, Constraints(cuts, {}, None))
        best_threshold = float(searched["threshold"][best])
        display = cls(curve, metrics=metrics, best_threshold=best_threshold, name=name)
        if cuts is None:
            display._find_steps(rows)
        return display


def _own_threshold(
    record: DecisionRecord, pos_label: Label, method: str
) -> float | None:
    """Return the cut-off that a model should be deciding by; None if it has none."""
    if not record.is_least_cost or not is_classifier(record.model):
        return _DEFAULT_THRESHOLDS[method]
    if record.rule.needs_sample_cost or depends_on_x(record.rule.cost_spec):
        return None
    if method == "decision_function":  # The costs are already in its scores.
        return _DEFAULT_THRESHOLDS[method]
    false_alarm, miss = mistake_regrets(record, pos_label)
    return false_alarm / (false_alarm + miss)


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


def _tuner_method(
    record: DecisionRecord, pos_label: Label, response_method: str
) -> str:
    """Return the tuner's response method, the only one that its cut-off is for."""
    stated = {"the tuner's": record.rule.pos_label, "the one given": pos_label}
    agreed_pos_label(record.classes, stated)
    method = str(record.model.response_method_)
    if response_method not in ("auto", method):
        raise ValueError(
            f"This tuner's cut-off is on its estimator's {method}; got "
            f"response_method={response_method!r}. Leave it as 'auto'."
        )
    return method


def _tuner_goal(tuner: Estimator, limits: Iterable[str]) -> tuple[str, list[str]]:
    """Name what a tuner maximised. List its metric, and then those that limited it."""
    name = scoring = tuner.scoring
    if isinstance(scoring, CostScorer):
        name = scoring.metric
    elif scoring == "auto":
        name = "neg_cost" if "cost" in tuner.curve_ else "f1"
    elif not isinstance(scoring, str):
        name = getattr(scoring, "__name__", "Score")
    shown = [name if isinstance(scoring, str) and name in _TITLES else "objective"]
    if name in ("neg_cost", "savings"):
        shown = _read_metrics(None, tuner.curve_)
    if shown != ["cost"]:  # Money shares no axis with rates.
        shown += map(_limited_metric, limits)
    return name, [*dict.fromkeys(shown)] + ["precision", "recall"] * (shown == ["f1"])


def _limited_metric(limit: str) -> str:
    """Return the metric that a limit is on: ``"precision"`` for ``"min_precision"``."""
    return limit.partition("_")[2]
