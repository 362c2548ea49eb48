"""Deciding by least expected cost (Elkan 2001), for every estimator that does."""

import math
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.costs import depends_on_x, resolve_costs
from adacost._decision.limits import Limit, read_uses
from adacost._decision.pricing import PricedLimit
from adacost._input.labels import find_label
from adacost._saving.records import saved_as
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import check_number, describe_labels


@saved_as("least cost rule")
class Rule(NamedTuple):
    """A model's classes, actions, costs and constraints.

    Costs are indexed ``[class, action]``. A classifier's actions are its classes. Of
    equally cheap actions the first is taken, or with ``ties_to_likelier`` the likelier
    class, so that the order of a classifier's labels plays no part.
    """

    classes: Array
    actions: Array
    cost_spec: CostSpec = None  # as the user stated it
    mean_costs: Floats | None = None  # over the training rows; None for another library
    pos_label: Label = None  # only if the costs or the tuning name one
    needs_sample_cost: bool = False
    ties_to_likelier: bool = False
    prior_factors: Floats | None = None  # by class; they multiply the probabilities
    constraints: dict[str, PricedLimit] = {}  # noqa: RUF012

    @property
    def limits(self) -> dict[str, PricedLimit]:
        """The constraints that hold for each period, which a pacer keeps."""
        return {name: each for name, each in self.constraints.items() if each.demand}

    @property
    def stated_limits(self) -> dict[str, Limit]:
        """The limits per period, as the user stated them."""
        return {name: priced.limit for name, priced in self.limits.items()}

    @property
    def capacity(self) -> dict[Label, float]:
        """Each action's largest share of the rows, as the user stated it."""
        return {
            self.actions.item(each.largest_shares.argmin()): each.limit.amount
            for each in self.constraints.values()
            if not each.demand
        }

    @property
    def feasible_shares(self) -> dict[Label, float]:
        """About the largest share of the rows that the constraints leave an action."""
        shares = np.ones(len(self.actions))
        for each in self.constraints.values():
            shares = np.minimum(shares, each.largest_shares)
        return dict(zip(self.actions.tolist(), shares.tolist(), strict=True))

    def probabilities(self, proba: Floats) -> Floats:
        """Correct a model's probabilities to the true class shares, by Bayes' rule."""
        if self.prior_factors is None:
            return proba
        scaled = proba * self.prior_factors
        return scaled / scaled.sum(axis=1, keepdims=True)

    def lacks_costs(self, cost_matrix: CostSpec, sample_cost: Data) -> bool:
        """Tell whether a model fitted with ``sample_cost`` has none to be priced by."""
        return self.needs_sample_cost and cost_matrix is None and sample_cost is None

    def costs(self, X: Data, sample_cost: Data = None) -> Floats:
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
            assert self.mean_costs is not None
            return self.mean_costs
        return resolve_costs(
            self.cost_spec,
            self.classes,
            n_rows=len(X),
            X=X,
            sample_cost=sample_cost,
            allow_actions=True,
        )

    def choose(self, proba: Floats, costs: Floats, X: Data) -> Indices:
        """Return the position of each row's cheapest action, prices included."""
        regrets = expected_regrets(proba, costs)
        for name, each in self.constraints.items():
            if each.fixed_charges is None:
                uses = read_uses(name, each.limit, self.actions, X, len(proba))
                regrets += each.charges(uses)
            else:
                regrets = above_cheapest(regrets) + each.fixed_charges
        if not self.ties_to_likelier:
            return regrets.argmin(axis=1)
        if len(self.actions) == 2:  # An argmax along rows this short is slow.
            first, second = regrets.T
            wins_tie = (second == first) & (proba[:, 1] > proba[:, 0])
            return ((second < first) | wins_tie).view(np.int8)
        is_cheapest = regrets == regrets.min(axis=1, keepdims=True)
        return np.where(is_cheapest, proba, -1).argmax(axis=1)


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


def expected_regrets(proba: Floats, costs: Floats) -> Floats:
    """Return the expected costs, less an amount that no action can avoid.

    That amount is subtracted first, as a large one would round away the differences
    between the actions.
    """
    return expected_costs(proba, above_cheapest(costs))


def shift_log_odds(log_odds: Floats, matrix: Floats) -> Floats:
    """Shift two classes' log-odds, to be positive where the second is the cheaper."""
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    if false_alarm > 0 and miss > 0:
        return log_odds - np.log(false_alarm / miss)
    # One answer is always the cheaper. Softplus keeps the ranking, with that sign.
    side = 1 if miss > 0 else -1
    return side * np.logaddexp(0, side * log_odds)


def prior_factors(class_prior: Any, classes: Array, class_weights: Floats) -> Floats:
    """Return each class's true share, divided by its share of the given rows."""
    if not hasattr(class_prior, "items"):
        raise ValueError(
            f"class_prior must be a dict of true shares by label, as in "
            f"{{'fraud': 0.002, 'ok': 0.998}}; got {class_prior!r:.80}."
        )
    prior = np.zeros(len(classes))
    for label, share in class_prior.items():
        check_number(f"class_prior[{label!r}]", share, 0, 1, above_low=True)
        prior[find_label(label, classes, "class_prior")] = share
    if not (prior.all() and math.isclose(prior.sum(), 1, abs_tol=1e-6)):
        raise ValueError(
            f"class_prior must give each of the classes {describe_labels(classes)} a "
            f"share, and the shares must sum to 1; got {dict(class_prior)!r:.200}, "
            f"which sums to {prior.sum():.7g}."
        )
    if not class_weights.all():
        raise ValueError(
            f"class_prior is compared with the shares of the rows given to fit, which "
            f"lack {describe_labels(classes[class_weights == 0])}. Pass rows that were "
            f"sampled as the model's training rows were."
        )
    return prior / (class_weights / class_weights.sum())
