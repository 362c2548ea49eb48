"""Deciding by least expected cost (Elkan 2001), for every estimator that does."""

from typing import NamedTuple

import numpy as np

from adacost._decision.costs import depends_on_x, resolve_costs
from adacost._decision.limits import read_uses
from adacost._decision.pricing import PricedLimit
from adacost._utils.pickling import saved_as
from adacost._utils.typing import Array, CostSpec, Data, Floats


@saved_as("least cost rule")
class LeastCostRule(NamedTuple):
    """Turns a model's class probabilities into the action of least expected cost.

    Costs are indexed ``[class, action]``. A classifier's actions are its classes. Of
    equally cheap actions the first is taken, or with ``ties_to_likelier`` the likelier
    class, so that the order of a classifier's labels plays no part.
    """

    classes: Array
    actions: Array
    cost_spec: CostSpec  # as the user stated it
    mean_costs: Floats  # over the training rows
    needs_sample_cost: bool = False
    ties_to_likelier: bool = False
    prior_factors: Floats | None = None  # by class; they multiply the probabilities
    surcharges: Floats | None = None  # by action; they enforce the capacity
    limits: dict[str, PricedLimit] | None = None

    def probabilities(self, proba: Floats) -> Floats:
        """Correct a model's probabilities to the true class shares, by Bayes' rule."""
        if self.prior_factors is None:
            return proba
        scaled = proba * self.prior_factors
        return scaled / scaled.sum(axis=1, keepdims=True)

    def costs(self, X: Data, n_rows: int, sample_cost: Data = None) -> Floats:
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
            self.cost_spec,
            self.classes,
            n_rows=n_rows,
            X=X,
            sample_cost=sample_cost,
            allow_actions=True,
        )

    def expected_costs(
        self, proba: Floats, X: Data, sample_cost: Data = None
    ) -> Floats:
        """Return the expected cost of each action, shape ``(n_rows, n_actions)``."""
        costs = self.costs(X, len(proba), sample_cost)
        return expected_costs(self.probabilities(proba), costs)

    def expected_regrets(
        self, proba: Floats, X: Data, sample_cost: Data = None
    ) -> Floats:
        """Return the expected costs, less an amount that no action can avoid.

        That amount is taken off before weighing, as a large one would round the
        differences between the actions away.
        """
        costs = self.costs(X, len(proba), sample_cost)
        return expected_costs(self.probabilities(proba), above_cheapest(costs))

    def surcharged(self, regrets: Floats) -> Floats:
        """Add what enforces the capacity."""
        if self.surcharges is None:
            return regrets
        return above_cheapest(regrets) + self.surcharges

    def decide(self, proba: Floats, X: Data, sample_cost: Data = None) -> Array:
        """Return each row's cheapest action, surcharges and prices included."""
        regrets = self.surcharged(self.expected_regrets(proba, X, sample_cost))
        for name, priced in (self.limits or {}).items():
            uses = read_uses(name, priced.limit, self.actions, X, len(proba))
            regrets = regrets + priced.charge * uses
        if not self.ties_to_likelier:
            return self.actions[regrets.argmin(axis=1)]
        if len(self.actions) == 2:  # An argmax along rows this short is slow.
            first, second = regrets.T
            wins_tie = (second == first) & (proba[:, 1] > proba[:, 0])
            return self.actions.take((second < first) | wins_tie)
        is_cheapest = regrets == regrets.min(axis=1, keepdims=True)
        return self.actions[np.where(is_cheapest, proba, -1).argmax(axis=1)]


def above_cheapest(costs: Floats) -> Floats:
    """Subtract the cheapest action's cost from every action's."""
    if costs.shape[-1] == 2:  # A minimum along rows this short is slow.
        return costs - np.minimum(costs[..., :1], costs[..., 1:])
    return costs - costs.min(axis=-1, keepdims=True)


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
