"""What more room for one action would save."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from adacost._decision.actions import find_action
from adacost._decision.capacity import capacity_curve, read_shares
from adacost._estimators.policy import DecisionPolicy
from adacost._utils.classifiers import class_scores
from adacost._utils.formatting import format_amount, format_share
from adacost._utils.typing import Array, Data, Estimator, Label, Self
from adacost._utils.validation import check_number
from adacost.metrics._priced_rows import read_priced_rows
from adacost.plot._drawing import Axes, Display, line_style, literal
from adacost.plot._models import fitted_record


@dataclass(eq=False, repr=False)
class CapacityCurveDisplay(Display):
    """The money saved against one action's capacity, whose slope is the shadow price.

    More capacity pays for as long as the slope is above what a slot costs, beyond the
    action's own stated cost. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_points,)
        ``"capacity"``, a rising share of the rows; ``"expected"`` and ``"realised"``,
        the money saved per row over never taking the action, by the model's
        probabilities and by the labels; and ``"shadow_price"``.
    action : int, float, bool or str
        The action.
    limit : float, default=None
        The capacity to mark, with the tangent there.
    name : str, default=None
        The policy's name, for the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The realised savings.
    expected_line_ : matplotlib Line2D
        The expected savings.
    tangent_ : matplotlib Line2D or None
        The shadow price at ``limit``; None without one.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from adacost import ActionCosts, DecisionPolicy
    >>> from adacost.plot import CapacityCurveDisplay
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> costs = ActionCosts({"approve": {1: 100}, "review": 4})
    >>> policy = DecisionPolicy(
    ...     LogisticRegression(), cost_matrix=costs, capacity={"review": 0.05}
    ... ).fit(X[:1000], y[:1000])
    >>> display = CapacityCurveDisplay.from_estimator(policy, X[1000:], y[1000:])
    >>> display.action, display.limit
    ('review', 0.05)
    """

    curve: dict[str, Array]
    _: KW_ONLY
    action: Label
    limit: float | None = None
    name: str | None = None

    def plot(self, ax: Axes = None, **kwargs: Any) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for the realised savings.
        """
        ax = self._use_axes(ax)
        capacity = self.curve["capacity"]
        prefix = "" if self.name is None else f"{literal(self.name)}: "
        style = line_style({"label": f"{prefix}realised"}, kwargs)
        (self.line_,) = ax.plot(capacity, self.curve["realised"], **style)
        (self.expected_line_,) = ax.plot(
            capacity,
            self.curve["expected"],
            color=self.line_.get_color(),
            linestyle="--",
            label=f"{prefix}expected",
        )
        self.tangent_ = None if self.limit is None else self._draw_tangent(self.limit)
        ax.xaxis.set_major_formatter(_percent)
        ax.set(
            xlabel=f"Capacity of {literal(self.action)}, as a share of the rows",
            ylabel="Money saved per row",
        )
        ax.legend(loc="lower right")
        return self

    def _draw_tangent(self, limit: float) -> Any:
        capacity = self.curve["capacity"]
        saved, price = (
            float(np.interp(limit, capacity, self.curve[column]))
            for column in ("expected", "shadow_price")
        )
        steps = np.array([-1, 0, 1]) * (min(limit, capacity[-1] / 4) or capacity[1])
        steps[0] = max(steps[0], -limit)
        return self.ax_.plot(
            limit + steps,
            saved + price * steps,
            color="black",
            linewidth=1,
            marker="o",
            markevery=[1],
            label=f"at {format_share(limit)}, a slot is worth {format_amount(price)}",
        )[0]

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: Data,
        action: Label = None,
        *,
        max_capacity: float | None = None,
        sample_weight: Data = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Draw what a fitted policy would save at each capacity of one action.

        Each point sets the surcharges anew on the given rows, and keeps the policy's
        limits on the other actions.

        Parameters
        ----------
        estimator : DecisionPolicy
            A fitted policy, or a pipeline or search that ends in one.
        X : array-like or data frame of shape (n_samples, n_features)
            Held-out rows.
        y : array-like of shape (n_samples,)
            Their true labels.
        action : int, float, bool or str, default=None
            The action to vary. None means the only one in the policy's ``capacity``.
        max_capacity : float, default=None
            Where the curve ends. None means where more capacity would go unused.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each one stands for; an undersampled extract needs them.
        name : str, default=None
            The policy's name, for the legend.
        ax, **kwargs
            As for :meth:`plot`.
        """
        record = fitted_record(estimator)
        policy, rule, capacity = record.model, record.rule, record.largest_shares
        if rule is None or not isinstance(policy, DecisionPolicy):
            raise TypeError(
                f"This curve needs a DecisionPolicy; got {type(policy).__name__}. "
                f"Fit DecisionPolicy(FrozenEstimator(model), cost_matrix=costs)."
            )
        if action is None:
            if len(capacity) != 1:
                raise ValueError(
                    f"Name the action to vary, as action=...; the policy limits "
                    f"{list(capacity)}, of the actions {rule.actions.tolist()}."
                )
            (action,) = capacity
        place = find_action(action, rule.actions, "action")
        if max_capacity is not None:
            check_number("max_capacity", max_capacity, 0, 1, above_low=True)
        X = record.received(X)
        proba = class_scores(policy.estimator_, X, "predict_proba", rule.classes)
        costs = rule.expected_regrets(proba, X)
        rows, _ = read_priced_rows(
            y,
            {"the rows of X": np.full(len(costs), action)},
            rule.cost_spec,
            X=X,
            sample_cost=None,
            labels=rule.classes,
            sample_weight=sample_weight,
        )
        shares = read_shares(capacity, rule.actions)
        curve = capacity_curve(
            costs, rows.options, rows.weights, shares, place, max_capacity
        )
        limit = capacity.get(action) if shares[place] in curve["capacity"] else None
        return cls(curve, action=action, limit=limit, name=name).plot(ax, **kwargs)


def _percent(share: float, position: int | None = None) -> str:
    return f"{100 * share:g}%"
