"""What more capacity for one action, or a larger budget, would save."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from adacost._decision.costs import find_action
from adacost._decision.limits import (
    Constraints,
    Limit,
    check_limits,
    read_capacity,
    read_usages,
)
from adacost._decision.pricing import budget_curve, capacity_curve
from adacost._decision.rule import expected_regrets
from adacost._estimators.policy import DecisionPolicy
from adacost._evaluation.decisions import decide
from adacost._input.labels import check_labels
from adacost._input.rows import warn_if_misaligned
from adacost._utils.formatting import format_amount, format_share
from adacost._utils.typing import Array, Data, Estimator, Label, Self
from adacost._utils.validation import check_number, check_weights
from adacost.metrics._decisions import read_true
from adacost.plot._drawing import Axes, CurveDisplay, fitted_record, literal


@dataclass(eq=False, repr=False)
class CapacityCurveDisplay(CurveDisplay):
    """The money saved against a capacity or a budget, whose slope is the shadow price.

    More capacity pays for as long as the slope is above what a slot costs, beyond the
    action's own stated cost. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_points,)
        ``"capacity"``, a rising share of the rows; ``"expected"`` and ``"realised"``,
        the money saved per row over never taking the action, by the model's
        probabilities and by the labels; and ``"shadow_price"``. For a budget they are
        its amounts, and the money saved in all.
    action : int, float, bool or str
        The action, or the budget's name.
    limit : float, default=None
        The capacity to mark, with the tangent there.
    name : str, default=None
        The policy's name, for the legend.
    span : str, default=None
        What a budget lasts for, in words, such as ``"per 1D"``. None for a capacity.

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
    span: str | None = None

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        from matplotlib.ticker import PercentFormatter

        capacity = self.curve["capacity"]
        prefix = "" if self.name is None else f"{literal(self.name)}: "
        style = {"label": f"{prefix}realised"} | style
        (self.line_,) = ax.plot(capacity, self.curve["realised"], **style)
        dashed = {"c": self.line_.get_color(), "ls": "--", "label": f"{prefix}expected"}
        (self.expected_line_,) = ax.plot(capacity, self.curve["expected"], **dashed)
        self.tangent_ = None if self.limit is None else self._draw_tangent(self.limit)
        if self.span is None:
            ax.xaxis.set_major_formatter(PercentFormatter(1))
            ax.set_xlabel(f"Capacity of {literal(self.action)}, as a share of the rows")
        else:
            ax.set_xlabel(f"Amount of {literal(self.action)}, {literal(self.span)}")
        ax.set_ylabel(f"Money saved {literal(self.span or 'per row')}")
        ax.legend(loc="lower right")

    def _draw_tangent(self, limit: float) -> Any:
        capacity = self.curve["capacity"]
        saved, price = (
            float(np.interp(limit, capacity, self.curve[column]))
            for column in ("expected", "shadow_price")
        )
        steps = np.array([-1, 0, 1]) * (min(limit, capacity[-1] / 4) or capacity[1])
        steps[0] = max(steps[0], -limit)
        place = f"{format_share(limit)}, a slot"
        if self.span is not None:
            place = f"{format_amount(limit)}, one more"
        label = f"at {place} is worth {format_amount(price)}"
        x, y = limit + steps, saved + price * steps
        return self.ax_.plot(x, y, "o-", c="black", lw=1, markevery=[1], label=label)[0]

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
        budget: str | Limit | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw what a fitted policy would save at each capacity, or with each budget.

        Each point sets the prices anew on the given rows, and keeps the policy's other
        limits.

        Parameters
        ----------
        estimator : DecisionPolicy
            A fitted policy, or a pipeline or search that ends in one.
        X, y : array-like
            Held-out rows, and their true labels.
        action : int, float, bool or str, default=None
            The action to vary. None means the only one in the policy's ``capacity``.
        max_capacity : float, default=None
            Where the curve ends. None means where more capacity would go unused, and
            for a budget at most about four times its amount.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each one stands for; an undersampled extract needs them.
        budget : str or Limit, default=None
            A limit to vary in place of an action: the name of one of the policy's, or
            one for these rows. None means the policy's only one, if it has no capacity.
        name, ax, **kwargs
            As for the class, and for :meth:`plot`.
        """
        record = fitted_record(estimator)
        policy, rule, capacity = record.model, record.rule, record.rule.capacity
        if not isinstance(policy, DecisionPolicy):
            raise TypeError(
                f"This curve needs a DecisionPolicy; got {type(policy).__name__}. "
                f"Fit DecisionPolicy(FrozenEstimator(model), cost_matrix=costs)."
            )
        if action is None and budget is None and len(rule.limits) == 1 and not capacity:
            (budget,) = rule.limits
        if action is None and budget is None and len(capacity) == 1:
            (action,) = capacity
        if (action is None) == (budget is None):
            raise ValueError(
                f"Name the action to vary, as action=..., or else a budget; the policy "
                f"limits {list(capacity)}, of the actions {rule.actions.tolist()}, and "
                f"has the budgets {list(rule.limits)}."
            )
        place = 0 if action is None else find_action(action, rule.actions, "action")
        if max_capacity is not None:
            most = 1 if budget is None else np.inf
            check_number("max_capacity", max_capacity, 0, most, above_low=True)
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
        X = record.received(X)
        true = read_true(check_labels(y), rule.classes, len(X))
        weights = check_weights(sample_weight, len(X))
        rows = decide(record, X).with_labels(true, weights)
        costs = expected_regrets(np.asarray(rows.proba), rows.costs)
        if budget is None:
            for title, usage in record.usages(X).items():
                costs = costs + rule.limits[title].charges(usage.uses)
            shares = read_capacity(capacity, rule.actions, 1)
            curve = capacity_curve(
                costs, rows.options, weights, shares, place, max_capacity
            )
            varied, own, span = action, capacity.get(action), None
        else:
            varied, limits = _read_budget(budget, rule.stated_limits)
            constraints = Constraints(
                read_capacity(capacity, rule.actions, weights.sum()),
                read_usages(limits, rule.actions, X, len(X), record.time, record.clock),
            )
            curve = budget_curve(
                costs, rows.options, weights, constraints, varied, max_capacity
            )
            own, per = limits[varied].amount, limits[varied].per
            span = "for these rows" if per is None else f"per {per}"
        marked = own if own in curve["capacity"] else None
        display = cls(curve, action=varied, limit=marked, name=name, span=span)
        return display.plot(ax, **kwargs)


def _read_budget(budget: Any, own: dict[str, Limit]) -> tuple[str, dict[str, Limit]]:
    """Return the name of the limit to vary, and all the limits."""
    if isinstance(budget, Limit):
        return "the budget", check_limits(own | {"the budget": budget})
    if budget not in list(own):
        raise ValueError(
            f"budget must be a Limit, or the name of one of the policy's, {list(own)}; "
            f"got {budget!r:.60}."
        )
    return budget, own
