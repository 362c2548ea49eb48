"""Least-cost actions around any classifier, within limits on each action."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit

from adacost._decision.allocation import allocate
from adacost._decision.cells import reads_x
from adacost._decision.limits import (
    Constraints,
    Limit,
    Usage,
    check_limits,
    read_capacity,
    read_counts,
    read_usages,
)
from adacost._decision.pricing import as_constraints, price_constraints
from adacost._decision.rule import Rule, expected_costs, expected_regrets, prior_factors
from adacost._estimators.base import BaseCostEstimator, LeastCostMixin
from adacost._estimators.wrapping import (
    WrapperMixin,
    inherited_costs,
    warn_if_costs_ignored,
)
from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.training_costs import read_training_costs, refuse_scaled_columns
from adacost._fit.training_data import TrainingData
from adacost._input.rows import HeldOut, held_out_weights
from adacost._input.table import as_table
from adacost._model.record import DecisionRecord, Scored
from adacost._model.wrapped import find_response_method
from adacost._utils import warn
from adacost._utils.typing import (
    Array,
    CostSpec,
    Data,
    Estimator,
    Floats,
    Indices,
    Label,
    Self,
)
from adacost._utils.validation import as_row_counts
from adacost.metrics import CostScorer

_EDGES = expit(np.arange(-7.0, 8.0))
# A band of probabilities is off if its odds are wrong by this factor, and by this many
# standard errors. The bands that are off must misplace this share of a class.
_FACTOR, _STANDARD_ERRORS, _SHARE = 2, 4, 0.1


class DecisionPolicy(WrapperMixin, BaseCostEstimator):
    """Take the action of least expected cost on each row, within limits on each.

    The actions need not be the classes: a payment is fraud or not, and is approved,
    reviewed or declined. A limit becomes a price on its actions, so a row gets the same
    answer alone and in a batch, and the limit is met on average. :meth:`allocate` and
    :class:`Pacer` never exceed one. See :ref:`decisions` and :ref:`limits`.

    Parameters
    ----------
    estimator : classifier, default=None
        Has a calibrated ``predict_proba``; ``fit`` warns where it plainly is not. None
        means ``AdaCostClassifier(random_state=0)``. A
        :class:`~sklearn.frozen.FrozenEstimator` is never refitted, so new prices,
        limits or priors cost one pass of prediction. Put a whole pipeline here, so that
        costs are read from the raw X. A frozen model gets all of X, so keep a column
        for new prices in its ``exclude_features``.
    cost_matrix : ActionCosts, DataFrame or any form in :ref:`costs`, default=None
        A frame has the true labels as its index and the actions as its columns. With
        the forms that classifiers take, the actions are the classes. None takes the
        estimator's own costs; if it has none, every mistake costs 1.
    capacity : dict, default=None
        The largest share of the rows, from 0 to 1, for each limited action. At 0 the
        action is never taken.
    class_prior : dict, default=None
        The true share of each class, where the rows given to ``fit``, and those that a
        frozen model was fitted on, have other shares. Probabilities are corrected by
        Bayes' rule, and ``capacity`` refers to the true population.
    cv : int, splitter or list of (train, test) pairs, default=5
        The splits whose held-out probabilities set the surcharges and are checked for
        calibration. An integer is stratified, shuffled, and keeps ``groups``
        together. The default estimator is fitted once, with these as its own folds.
        Without ``capacity`` or ``limits``, this package's calibrated classifiers are
        fitted once on their own folds, as is the default one if ``cv`` is an integer.
    n_jobs : int, default=None
        How many fits run at once, through joblib.
    time : str or int, default=None
        The column of each row's time, as in :class:`MinimumCostClassifier`.
    limits : dict of Limit, default=None
        Budgets or slots by name, each with a ``per``. The rows given to ``fit`` must be
        all those of their periods, or have weights that make up for the others.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
        The actions, in the order of the costs. A tie goes to the first.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    shadow_prices_ : dict
        The surcharge on each action in ``capacity``: what one more slot would save. It
        is 0 where the limit does not bind.
    limit_prices_ : dict
        What one more unit of each of the ``limits`` is worth, or 0.
    estimator_ : classifier
        The estimator, fitted on all rows.
    response_method_ : str
        Always ``"predict_proba"``.
    n_features_in_, feature_names_in_, format_version_
        As in :class:`MinimumCostClassifier`.

    See Also
    --------
    MinimumCostClassifier : Calibrates any classifier, and predicts the cheapest class.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from adacost import ActionCosts, DecisionPolicy
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> costs = ActionCosts({"approve": {1: 100}, "review": 4, "decline": {0: 20}})
    >>> policy = DecisionPolicy(
    ...     LogisticRegression(), cost_matrix=costs, capacity={"review": 0.05}
    ... ).fit(X, y)
    >>> 0.04 < float((policy.predict(X) == "review").mean()) < 0.06
    True
    >>> int((policy.allocate(X, {"review": 30}) == "review").sum())
    30
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        cost_matrix: CostSpec = None,
        capacity: dict[Label, float] | None = None,
        class_prior: dict[Label, float] | None = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        time: str | int | None = None,
        limits: dict[str, Limit] | None = None,
    ) -> None:
        self.estimator = estimator
        self.cost_matrix = cost_matrix
        self.capacity = capacity
        self.class_prior = class_prior
        self.cv = cv
        self.n_jobs = n_jobs
        self.time = time
        self.limits = limits

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        groups: Data = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator, and price the limited actions on held-out rows.

        Parameters
        ----------
        X, y, sample_weight, groups, **params
            As for :meth:`MinimumCostClassifier.fit`. The weights also count in the
            shares of ``capacity``.
        """
        return super().fit(X, y, sample_weight, groups=groups, **params)

    def _fit(self, fitter: CrossFitter, sample_cost: Data) -> None:
        if sample_cost is not None:
            raise TypeError(
                "DecisionPolicy takes no sample_cost. Put the amounts in columns "
                "of X, and name them in cost_matrix."
            )
        fitter = fitter._replace(response_method="predict_proba")
        find_response_method(fitter.estimator, "predict_proba")
        rule = self._read_rule(fitter.estimator, fitter.data)
        capacity = {} if self.capacity is None else self.capacity
        limits = self._read_limits(
            rule, read_capacity(capacity, rule.actions, 1), fitter
        )
        has_splits = fitter.is_default and not isinstance(self.cv, Integral | None)
        if capacity or limits or has_splits or not _calibrates_itself(fitter.estimator):
            model, held_out = fitter.fit_with_held_out()
            rule = _price_rule(rule, capacity, limits, model, fitter, held_out)
        else:
            model = fitter.fit_in_place()
        self._keep_fitted(model, fitter)
        if rule.cost_spec is None:
            warn_if_costs_ignored(self)
        self.limit_prices_ = {n: p.price for n, p in rule.limits.items()}
        prices = (each.price for each in rule.constraints.values() if not each.demand)
        self.shadow_prices_ = dict(zip(capacity, prices, strict=True))
        self._rule_, self.actions_ = rule, rule.actions

    def _read_rule(self, estimator: Estimator, data: TrainingData) -> Rule:
        X, classes, *_ = data
        class_weights, factors = data.class_weights, None
        if self.class_prior is not None:
            factors = prior_factors(self.class_prior, classes, class_weights)
            class_weights = class_weights * factors
        spec = self.cost_matrix
        if spec is None:
            spec = inherited_costs(estimator)
        rule, _ = read_training_costs(
            spec, X, data, class_weights=class_weights, allow_actions=True
        )
        return rule._replace(prior_factors=factors)

    def _read_limits(
        self, rule: Rule, shares: Floats, fitter: CrossFitter
    ) -> dict[str, Limit]:
        """Refuse what is wrong with the limits before anything is fitted."""
        if not (limits := check_limits(self.limits)):
            return limits
        if timeless := [name for name, limit in limits.items() if limit.per is None]:
            raise ValueError(
                f"A policy's own limits need per, such as per='1D'; {timeless[0]!r} "
                f"has none. For one batch, pass it to allocate(X, limits=...)."
            )
        if self.class_prior is not None:
            raise ValueError(
                "limits count rows, and class_prior does not say how many were left "
                "out. Weight the rows by sample_weight instead."
            )
        X, n_rows = fitter.data.X, len(fitter.data.y)
        for limit in limits.values():
            refuse_scaled_columns(filter(reads_x, limit.uses.values()), X)
        usages = read_usages(limits, rule.actions, X, n_rows, fitter.time)
        Constraints(shares, usages).cheapest_free(np.zeros((n_rows, len(shares))))
        return limits

    def _rule(self) -> Rule:
        self._check_is_fitted()
        return self._rule_

    def _decision_record(self) -> DecisionRecord:
        return DecisionRecord(self, self._rule_, True, lambda X: Scored(self._proba(X)))

    def _proba(self, X: Data) -> Floats:
        return self._rule().probabilities(self._scores(X))

    def predict(self, X: Data) -> Array:
        """Take the action of least expected cost plus the limits' prices, row by row.

        Returns
        -------
        ndarray of shape (n_samples,)
            The actions.
        """
        rule, X = self._rule(), as_table(X)
        return rule.actions[rule.choose(self._proba(X), rule.costs(X), X)]

    def predict_proba(self, X: Data) -> Floats:
        """Predict the probability of each class, corrected to ``class_prior``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return self._proba(X)

    def predict_cost(self, X: Data) -> Floats:
        """Predict what each action would cost on average, without its surcharge.

        Returns
        -------
        ndarray of shape (n_samples, n_actions)
            Expected costs, in the order of ``actions_``.
        """
        X = as_table(X)
        return expected_costs(self._proba(X), self._rule().costs(X))

    def allocate(
        self,
        X: Data,
        counts: dict[Label, int] | None = None,
        *,
        limits: dict[str, Limit] | None = None,
    ) -> Array:
        """Assign actions to a batch, at the least expected cost within exact limits.

        Unlike with :meth:`predict`, a row's action depends on the other rows. Counts
        alone are solved exactly. With limits, the expected gain is within one row's, or
        under ``once_per`` one id's, of the best, for each limit and period.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The batch. It gets the whole amount of each period that it touches.
        counts : dict, default=None
            The most rows that each limited action may take. They replace ``capacity``:
            an action that is left out has no limit. None takes its shares of the batch.
        limits : dict of Limit, default=None
            Budgets or slots by name. They replace the policy's own; None takes those.

        Returns
        -------
        ndarray of shape (n_samples,)
            The actions.
        """
        rule, X = self._rule(), as_table(X)
        if limits is None and counts is None and not rule.constraints:
            raise TypeError(
                "allocate needs counts or limits, as in counts={'review': 200}; got "
                "neither, and the policy has no limits of its own."
            )
        limits = rule.stated_limits if limits is None else check_limits(limits)
        most_rows = read_counts(counts, rule.capacity, rule.actions, len(X))
        if not len(X):
            return rule.actions[:0]
        rows = X, len(X), self._time_, self._clock_
        taken = allocate(
            expected_regrets(self._proba(X), rule.costs(X)),
            Constraints(most_rows, read_usages(limits, rule.actions, *rows)),
        )
        return rule.actions[taken]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return minus the mean cost of the actions that :meth:`predict` takes.

        Parameters
        ----------
        X, y
            As for :meth:`fit`, with no label missing.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. ``class_prior`` does not reweight these rows, so weight those
            of an undersampled extract here.

        Returns
        -------
        float
            Higher is better.
        """
        scorer = CostScorer(self._rule().cost_spec, metric="neg_cost")
        return scorer(self, X, y, sample_weight=sample_weight)


def _calibrates_itself(estimator: Estimator) -> bool:
    return (
        isinstance(estimator, LeastCostMixin)
        and estimator.calibration is not None
        and estimator._is_calibrated()
    )


def _price_rule(
    rule: Rule,
    capacity: dict[Label, float],
    limits: dict[str, Limit],
    model: Estimator,
    fitter: CrossFitter,
    held_out: HeldOut,
) -> Rule:
    """Check the held-out probabilities, and return the rule with its prices."""
    data, (rows, proba) = fitter.data, held_out
    y, weights = data.y[rows], held_out_weights(as_row_counts(data.weights), rows)
    _warn_if_miscalibrated(type(model).__name__, proba, y, weights, data.classes)
    if not (capacity or limits):
        return rule
    if rule.prior_factors is not None:
        weights = weights * rule.prior_factors[y]
    X = data.X.take(rows)
    costs = expected_regrets(rule.probabilities(proba), rule.costs(X))
    if usages := read_usages(limits, rule.actions, X, len(rows), fitter.time):
        weights = _weights_of_whole_periods(
            usages, data.order, data.given_weights, rows
        )
    most_rows = read_capacity(capacity, rule.actions, weights.sum())
    priced, surcharges = price_constraints(
        costs, weights, Constraints(most_rows, usages)
    )
    constraints = as_constraints(rule.actions, capacity, surcharges, priced)
    return rule._replace(constraints=constraints)


def _weights_of_whole_periods(
    usages: dict[str, Usage], times: Floats, weights: Floats, rows: Indices
) -> Floats:
    """Weight each period's held-out rows up to all its rows, in the time they span.

    A limit counts rows, and a splitter may hold out only some of a period's.
    """
    calendar = max(usages.values(), key=lambda usage: np.ptp(usage.periods)).calendar
    assert calendar is not None
    periods = np.unique(calendar.numbers(times), return_inverse=True)[1]
    is_spanned = (times >= times[rows].min()) & (times <= times[rows].max())
    held, own = held_out_weights(weights, rows), periods[rows]
    totals = np.bincount(periods, weights * is_spanned)[own]
    return held * totals / np.maximum(np.bincount(own, held)[own], np.finfo(float).tiny)


def _warn_if_miscalibrated(
    name: str, proba: Floats, y: Indices, weights: Floats, classes: Array
) -> None:
    """Compare held-out probabilities with the labels, overall and in bands."""
    weights = weights / weights.max()
    for code in np.argsort(np.bincount(y, weights, len(classes))):
        column, is_class = proba[:, code], y == code
        for band in (np.zeros(len(y), np.intp), np.searchsorted(_EDGES, column)):
            if (worst := _worst_band(band, column, is_class, weights)) is None:
                continue
            warn.of_fit(
                f"The probabilities of {name} are not calibrated, so decisions by "
                f"expected cost will be poor: on held-out rows where it gives "
                f"{classes.tolist()[code]!r} {worst[0]:.2%} on average, {worst[1]:.2%} "
                f"have that label. Wrap it as MinimumCostClassifier(estimator), which "
                f"calibrates it. Resampling, class weights and overfitting are the "
                f"usual causes."
            )
            return


def _worst_band(
    band: Indices, proba: Floats, is_class: Array, weights: Floats
) -> tuple[float, float] | None:
    """Return the predicted and the observed share where they plainly differ most."""
    total = np.bincount(band, weights)
    expected, observed = (np.bincount(band, weights * v) for v in (proba, is_class))
    # The larger of two estimates, as a model that predicts 0 claims no variance at all.
    variance = np.maximum(
        np.bincount(band, weights**2 * proba * (1 - proba)),
        np.bincount(band, (weights * (is_class - proba)) ** 2),
    )
    gap = np.abs(observed - expected)
    low, high = np.minimum(expected, observed), np.maximum(expected, observed)
    gap *= high * (total - low) > _FACTOR * low * (total - high)
    gap *= gap > _STANDARD_ERRORS * np.sqrt(variance)
    if gap.sum() <= _SHARE * min(observed.sum(), total.sum() - observed.sum()):
        return None
    worst = gap.argmax()
    return expected[worst] / total[worst], observed[worst] / total[worst]
