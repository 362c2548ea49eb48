"""Deciding by least expected cost (Elkan 2001), for every estimator that does."""

from typing import NamedTuple

import numpy as np

from adacost._decision.costs import depends_on_x, resolve_costs
from adacost._utils.typing import Array, CostSpec, Data, Floats


class LeastCostRule(NamedTuple):
    """Turns class probabilities into the action of least expected cost.

    Costs are indexed ``[class, action]``. A classifier's actions are its classes.
    """

    classes: Array
    actions: Array
    cost_spec: CostSpec  # as the user stated it
    mean_costs: Floats  # over the training rows
    needs_sample_cost: bool

    def costs(self, X: Data, n_rows: int, sample_cost: Data) -> Floats:
        """Return one cost matrix, or one for each row."""
        if sample_cost is None and self.needs_sample_cost:
            raise ValueError(
                "This model was fitted with sample_cost, so deciding needs the "
                "sample_cost of these rows too; got None. After a GridSearchCV, call "
                "search.best_estimator_.predict(X, sample_cost=...). During one, score "
                "with make_cost_scorer() and switch routing on: "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        if sample_cost is None and not depends_on_x(self.cost_spec):
            return self.mean_costs
        return resolve_costs(
            self.cost_spec, self.classes, n_rows=n_rows, X=X, sample_cost=sample_cost
        )

    def expected_costs(self, proba: Floats, X: Data, sample_cost: Data) -> Floats:
        """Return the expected cost of each action, shape ``(n_rows, n_actions)``."""
        return expected_costs(proba, self.costs(X, len(proba), sample_cost))

    def decide(self, proba: Floats, X: Data, sample_cost: Data) -> Array:
        """Return each row's cheapest action."""
        expected = self.expected_costs(proba, X, sample_cost)
        is_cheapest = expected == expected.min(axis=1, keepdims=True)
        # A tie goes to the likelier class, so that the labels' order plays no part.
        preference = proba if self.actions is self.classes else 0
        return self.actions[np.where(is_cheapest, preference, -1).argmax(axis=1)]


def expected_costs(proba: Floats, costs: Floats) -> Floats:
    """Weigh one cost matrix, or one for each row, by the rows' probabilities."""
    # Column-major order makes the minimum along each short row far faster.
    expected = np.zeros((len(proba), costs.shape[-1]), order="F")
    for true in range(proba.shape[1]):
        expected += proba[:, true, None] * costs[..., true, :]
    return expected


def shift_log_odds(log_odds: Floats, matrix: Floats) -> Floats:
    """Shift two classes' log-odds, to be positive where the second is the cheaper."""
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    if false_alarm > 0 and miss > 0:
        return log_odds - np.log(false_alarm / miss)
    # One answer is always the cheaper. Softplus keeps the ranking, with that sign.
    side = 1 if miss > 0 else -1
    return side * np.logaddexp(0, side * log_odds)
